"""A plan: contrasts, directions and test families, hashed before the batches that it names are built."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, StrictBool

from stresscast_domain.declarations import MAX_SEEDS, Seed, expand_seeds, load_declaration
from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.layout import DEFAULT_PAIRS, NAME_PATTERN, BatchKind
from stresscast_domain.selection import DEFAULT_LOSS, parse_leads
from stresscast_domain.validation import Between, Declaration, Entries, Must, matches, read, refuse_repeats
from stresscast_domain.wording import refuse_unknown, show

Direction = Literal["positive", "negative", "two-sided"]

SHIPPED_PLANS = ("paper",)
MAX_PLAN_BYTES = 256 * 1024
MAX_BATCHES = 16
MAX_PAIRS = 10_000
# Of contrasts in a plan, terms in a contrast, and models in a term or a batch.
MAX_ITEMS = 100


def _text(longest: int) -> Must:
    """NUL and lone surrogates, which JSON can escape, fit neither a database nor UTF-8."""
    wanted = f"text of at most {longest:,} characters, in valid Unicode without NUL"
    return matches(f"[^\0\ud800-\udfff]{{0,{longest}}}", wanted)


def _expand_leads(leads: object) -> object:
    return leads if isinstance(leads, list) else parse_leads(leads if isinstance(leads, str) else show(leads))


_Name = Annotated[
    str,
    matches(NAME_PATTERN, "at most 64 letters, digits, dots, hyphens and underscores, led by a letter or digit"),
]
_Description = Annotated[str, _text(2_000), AfterValidator(str.strip)]
_Label = Annotated[str, _text(200), AfterValidator(str.strip)]
_Model = Annotated[_Label, Must("a model's name", bool)]
_Step = Annotated[int, Between(1, 2**32 - 1)]
_Leads = Annotated[
    tuple[_Step, _Step],
    Must("a first and a last lead, counted from 1, such as [169, 192]", lambda leads: leads[0] <= leads[1]),
    BeforeValidator(_expand_leads),
]


class _PlanPart(Declaration):
    """A table in which a null key takes its default."""

    @classmethod
    def _arguments(cls, data: object) -> dict[str, Any]:
        if isinstance(data, Mapping):
            data = {key: value for key, value in data.items() if value is not None or key not in cls.__annotations__}
        return super()._arguments(data)


@dataclass(frozen=True, kw_only=True)
class PlanBatch(_PlanPart):
    """A batch that is built once the plan is locked."""

    name: _Name
    suite: _Name
    kind: BatchKind = "sealed"
    seeds: Annotated[tuple[Seed, ...], Entries(2, MAX_SEEDS), BeforeValidator(expand_seeds)] | None = None  # if open
    pairs: Annotated[int, Between(2, MAX_PAIRS)] | None = None  # if sealed
    forecasters: Annotated[tuple[_Model, ...], Entries(0, MAX_ITEMS)] | None = None  # None lets the service choose
    histories: StrictBool = False  # an open batch always has them

    def __post_init__(self) -> None:
        refuse_repeats(self.forecasters or (), "forecaster")
        is_open = self.kind == "open"
        if getattr(self, stray := "pairs" if is_open else "seeds") is not None:
            raise InvalidInputError(f'It is {self.kind}, so it takes no {stray}: "open" takes seeds, "sealed" pairs.')
        if is_open and self.seeds is None:
            raise InvalidInputError("seeds is missing. Give a list, or a range such as { first = 1, last = 10 }.")
        vars(self).update({"histories": True} if is_open else {"pairs": self.pairs or DEFAULT_PAIRS})


@dataclass(frozen=True, kw_only=True)
class Term(_PlanPart):
    """`weight` times the mean, over `models` and `leads`, of Shift minus Base at one mechanism and horizon."""

    weight: Annotated[float, Between(-1e6, 1e6)] = 1.0
    models: Annotated[tuple[_Model, ...], Entries(1, MAX_ITEMS)]
    mechanism: _Label
    leads: _Leads | None = None  # None is all of them
    horizon: _Step | None = None  # None is the longest
    origin: Annotated[int, Between(0, 2**32 - 1)] | None = None  # None is all of them

    def __post_init__(self) -> None:
        refuse_repeats(self.models, "model")
        if self.weight == 0:
            raise InvalidInputError("The weight cannot be 0. Leave the term out.")


@dataclass(frozen=True, kw_only=True)
class Contrast(_PlanPart):
    """A sum of terms. Holm's correction runs over the contrasts of one family."""

    name: _Name
    description: _Description = ""
    direction: Direction
    family: _Name = "primary"
    metric: _Name = "oracle_distance"
    loss: _Name = DEFAULT_LOSS
    terms: Annotated[tuple[Term, ...], Entries(1, MAX_ITEMS)]

    @property
    def models(self) -> tuple[str, ...]:
        """Every model that a term names, once each."""
        return tuple(dict.fromkeys(model for term in self.terms for model in term.models))


@dataclass(frozen=True, kw_only=True)
class Plan(_PlanPart):
    """Batches, and the contrasts that are tested on them at the level `alpha`."""

    name: _Name
    description: _Description = ""
    alpha: Annotated[float, Between(1e-6, 0.5)] = 0.05
    batches: Annotated[tuple[PlanBatch, ...], Entries(1, MAX_BATCHES)]
    contrasts: Annotated[tuple[Contrast, ...], Entries(1, MAX_ITEMS)]

    def __post_init__(self) -> None:
        refuse_repeats((batch.name for batch in self.batches), "batch")
        refuse_repeats((contrast.name for contrast in self.contrasts), "contrast")
        # A seed in two batches would be the same data counted twice in the pool.
        refuse_repeats((seed for batch in self.batches for seed in batch.seeds or ()), "seed")

    @property
    def definition(self) -> str:
        """Canonical JSON, with every default but the loss written out. Comments and layout do not change it."""
        plan = asdict(self)
        for contrast in plan["contrasts"]:
            # Plans that were locked before there were other losses keep their hashes.
            if contrast["loss"] == DEFAULT_LOSS:
                del contrast["loss"]
        return json.dumps(plan, sort_keys=True, separators=(",", ":"))

    @property
    def sha256(self) -> str:
        """The hash of the definition, which is published when the plan is locked."""
        return hashlib.sha256(self.definition.encode()).hexdigest()


def shipped_plan(name: str) -> Plan:
    """A plan that comes with Stresscast, by its name in `SHIPPED_PLANS`."""
    refuse_unknown(name, SHIPPED_PLANS, "shipped plan")
    return parse_plan(files("stresscast_domain").joinpath("plans", f"{name}.toml").read_bytes())


def parse_plan(text: str | bytes) -> Plan:
    """Read a plan in TOML or JSON. The format is described in docs/plans.md."""
    _refuse_large(len(text))
    if not (table := load_declaration(text, "plan", max_values=MAX_PLAN_BYTES)):
        raise InvalidInputError("The plan is empty. It needs a name, batches and contrasts.")
    plan: Plan = read(Plan, table, "plan")
    # So that every plan's definition can be read back.
    _refuse_large(len(plan.definition))
    return plan


def _refuse_large(size: int) -> None:
    if size > MAX_PLAN_BYTES:
        raise TooLargeError(
            f"A plan may have {MAX_PLAN_BYTES:,} bytes, as a file and written out in full; got {size:,}."
        )
