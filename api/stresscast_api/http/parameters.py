"""The names, selections and pages that routes accept."""

import re
from collections.abc import Callable
from typing import Annotated, get_args

from fastapi import Depends, Query
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from stresscast_api.queries.viewer import Paging
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import NAME_PATTERN, SUITE_NAME_PATTERN, TWIN_ID_PATTERN, Arm, ModelProtocol
from stresscast_domain.reading import DateOrder, ReadOptions
from stresscast_domain.selection import DEFAULT_LOSS, Selection, parse_leads, parse_strengths
from stresscast_domain.wording import split_commas
from stresscast_evaluator.ranking.entries import UNDECLARED
from stresscast_evaluator.scoring.losses import LOSSES, find_loss

Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$")]
SuiteName = Annotated[str, StringConstraints(pattern=f"^{SUITE_NAME_PATTERN}$")]
Text = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for pending work before answering.")]
WeightsText = Annotated[
    str | None, Query(max_length=2000, description="A preset, or weights such as `switching:3,trend:1,1-24:2`.")
]


class Body(BaseModel):
    """A misspelt field is refused, since ignoring it would silently change what is asked."""

    model_config = ConfigDict(extra="forbid")


def refuse_twin_id(name: str) -> None:
    """Refuse a name that a twin could have, whether or not one does, so that no clash shows a private one."""
    if re.fullmatch(TWIN_ID_PATTERN, name.lower()):
        raise InvalidInputError(f"Names such as {name!r} are kept for twins. Choose another.")


def parse_protocols(values: list[str] | None) -> tuple[str, ...]:
    """The protocols that an option names."""
    protocols, known = tuple(split_commas(values)), (*get_args(ModelProtocol), UNDECLARED)
    if not set(protocols) <= set(known):
        raise InvalidInputError(f"`protocol` is one of {', '.join(known)}; got {','.join(protocols)[:60]!r}.")
    return protocols


def _numbers(name: str, values: list[str] | None) -> tuple[int, ...]:
    try:
        return tuple(map(int, split_commas(values)))
    except ValueError:
        raise InvalidInputError(f"`{name}` takes whole numbers; got {','.join(values or ())[:60]!r}.") from None


Repeatable = Annotated[list[str] | None, Query(max_length=200, description="Repeat it, or separate with commas.")]


async def _selection_parser(
    mechanism: Repeatable = None,
    arm: Repeatable = None,
    origin: Repeatable = None,
    horizon: Repeatable = None,
    leads: Annotated[str | None, Query(examples=["169-192"])] = None,
    loss: Annotated[str | None, Query(description=f"The loss to attribute: {', '.join(LOSSES)}.")] = None,
    sweep: Repeatable = None,
    strength: Repeatable = None,
) -> Callable[[], Selection]:
    def parse() -> Selection:
        named_arms = set(split_commas(arm))
        arms = tuple(name for name in get_args(Arm) if name in named_arms)
        if len(arms) < len(named_arms):
            raise InvalidInputError(f"`arm` is base or shift; got {','.join(arm or ())[:60]!r}.")
        return Selection(
            mechanisms=tuple(split_commas(mechanism)),
            arms=arms,
            origins=_numbers("origin", origin),
            horizons=_numbers("horizon", horizon),
            leads=parse_leads(leads) if leads else None,
            loss=find_loss(loss or DEFAULT_LOSS).name,
            sweeps=tuple(split_commas(sweep)),
            strengths=parse_strengths(split_commas(strength)),
        )

    return parse


# A page parses its selection itself, so that it can show a refusal beside the controls that mend it.
SelectionParser = Annotated[Callable[[], Selection], Depends(_selection_parser)]


async def _selection(parse: SelectionParser) -> Selection:
    return parse()


Selected = Annotated[Selection, Depends(_selection)]


async def _paging(offset: Count = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Paging:
    return Paging(offset, limit)


Paged = Annotated[Paging, Depends(_paging)]


async def _read_options(
    columns: Annotated[list[Text] | None, Query(max_length=2000, description="The only channels to read.")] = None,
    time_column: Annotated[Text | None, Query(description="One column, several with commas, or `none`.")] = None,
    time_format: Annotated[Text | None, Query(examples=["%d/%m/%Y %H:%M"])] = None,
    date_order: DateOrder | None = None,
    keys: Annotated[list[Text] | None, Query(max_length=20, description="What tells series apart, or `none`.")] = None,
    transpose: Annotated[bool | None, Query(description="Whether each row is a series.")] = None,
    missing: Annotated[list[Text] | None, Query(max_length=20, description="Marks of a missing value.")] = None,
    encoding: Annotated[Text | None, Query(examples=["cp1251"])] = None,
    sheet: Text | None = None,
    start: Annotated[Text | None, Query(description="The first date to keep.")] = None,
    end: Annotated[Text | None, Query(description="The last date to keep.")] = None,
    as_is: Annotated[bool, Query(description="Keep the rows' order, repeats, gaps and codes.")] = False,
) -> ReadOptions:
    return ReadOptions(**locals())


SeriesOptions = Annotated[ReadOptions, Depends(_read_options)]
