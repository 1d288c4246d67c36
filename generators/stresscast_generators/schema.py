"""The types of a suite's keys. A dataclass declares its keys by its annotations, so a new part needs no parsing."""

import dataclasses
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from stresscast_domain.layout import SUITE_NAME_PATTERN
from stresscast_domain.validation import Between, Declaration, adapter, matches
from stresscast_domain.wording import refuse_unknown

Real = Annotated[float, Between(-1e6, 1e6)]
Positive = Annotated[float, Between(1e-6, 1e6)]
NonNegative = Annotated[float, Between(0, 1e6)]
Share = Annotated[float, Between(0, 1)]
Name = Annotated[
    str, matches(SUITE_NAME_PATTERN, "a lower-case letter and then up to 62 lower-case letters, digits, _ or -")
]
Parameter = Annotated[str, matches(r"\w{1,63}(\.\w{1,63}){0,4}", "a key of the process, such as scale.sigma")]
Text = Annotated[
    str,
    AfterValidator(lambda text: text.replace("\r\n", "\n")),
    matches(r"[^\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]{0,1000}", "text of up to 1,000 characters, no control characters"),
]


class Variant(Declaration):
    """One of several dataclasses that can fill a role, such as a process or its scale. A file picks it by `kind`."""

    kind: ClassVar[str]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        if dataclasses.is_dataclass(source):
            return super().__get_pydantic_core_schema__(source, handler)
        return core_schema.with_info_plain_validator_function(cls._read_kind)

    @classmethod
    def _read_kind(cls, data: object, info: ValidationInfo) -> Any:
        """Read `data` as one of this role's classes, which the context lists under `kinds`."""
        context: Any = info.context
        kinds = {variant.kind: variant for variant in context["kinds"][cls]}
        if isinstance(data, cls):
            own: Any = type(data)
            # A user's own class is taken as it is.
            return adapter(own).validate_python(data, context=context) if own in kinds.values() else data
        table = adapter(dict).validate_python(data).copy()
        kind = table.pop("kind", next(iter(kinds)))
        refuse_unknown(kind, kinds, "kind")
        return adapter(kinds[kind]).validate_python(table, context=context)
