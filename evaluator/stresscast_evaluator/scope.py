"""Turning a selection into the cells that it names, and reading scores there."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats, Integers, MetricScores, Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import ARMS, UNSTRESSED, Cell, Layout, MechanismLayout
from stresscast_domain.selection import DEFAULT_LOSS, Selection
from stresscast_domain.wording import listed
from stresscast_evaluator.scoring.losses import Loss, find_loss
from stresscast_evaluator.scoring.metrics import METRICS_BY_LOSS, Measure, Metric
from stresscast_evaluator.scoring.shocks import failed_mechanisms

EVERYTHING = Selection()
_MOST_NAMED = 16


class LeadBlock(NamedTuple):
    """Leads `start + 1` to `stop`, and the weight of each."""

    start: int
    stop: int
    weight: float


@dataclass(frozen=True, eq=False)
class Part:
    """One selected mechanism and horizon. The weights of all parts' leads add up to 1."""

    mechanism: MechanismLayout
    horizon: int
    origins: tuple[int, ...]  # positions in the mechanism's origins
    blocks: tuple[LeadBlock, ...]

    @cached_property
    def cell(self) -> Cell:
        """Its mechanism and horizon."""
        return Cell(self.mechanism.name, self.horizon)

    @property
    def weight(self) -> float:
        """The sum of its leads' weights."""
        return sum((stop - start) * weight for start, stop, weight in self.blocks)

    @property
    def leads(self) -> tuple[int, ...]:
        """Every lead from the first selected to the last, counted from 1."""
        return tuple(range(self.blocks[0].start + 1, self.blocks[-1].stop + 1))

    def by_lead(self, values: Floats) -> Floats:
        """`values[..., origin, lead]` at `leads`, averaged over the selected origins."""
        selected = values[..., self.blocks[0].start : self.blocks[-1].stop]
        if len(self.origins) == 1:
            return selected[..., self.origins[0], :]
        means: Floats = selected[..., self.origins, :].mean(axis=-2)
        return means

    def weighted_sum(self, values: Floats) -> Floats:
        """This part's share of a figure: `values[..., origin, lead]` with the last two axes summed away."""
        starts, lead_weights, origin_weights = self._spans
        # Only selected leads are added, and nothing is subtracted: an absurd forecast at one lead spoils no other.
        sums = np.add.reduceat(values[..., : self.blocks[-1].stop], starts, axis=-1)
        share: Floats = np.einsum("...os,s,o->...", sums, lead_weights, origin_weights)
        return share

    @cached_property
    def _spans(self) -> tuple[Integers, Floats, Floats]:
        """Where each block, and each gap between blocks, starts; its leads' weight; and each origin's weight."""
        weights = {block.stop: 0.0 for block in self.blocks[:-1]} | {block.start: block.weight for block in self.blocks}
        starts = sorted(weights)
        origin_weights = [(origin in self.origins) / len(self.origins) for origin in range(len(self.mechanism.origins))]
        return np.array(starts), np.array([weights[start] for start in starts]), np.array(origin_weights)


@dataclass(frozen=True, eq=False)
class Scope:
    """A selection, checked against a layout."""

    parts: tuple[Part, ...]
    arms: tuple[int, ...]  # positions in ARMS
    words: str
    loss: Loss

    @property
    def metrics(self) -> Mapping[str, Metric]:
        """Every metric by name, under the selected loss."""
        return METRICS_BY_LOSS[self.loss]

    def read(self, scores: Scores, name: str, owner: str = "This model") -> MetricScores:
        """The scores of a metric that is no sum, or an `InvalidInputError` that says why `owner` has none."""
        self.require(self.metrics[name], scores, owner)
        return scores[self.metrics[name].stored[0]]

    def require(self, metric: Metric, scores: Scores, owner: str) -> None:
        """Refuse a model that lacks the metric, or that failed some of these mechanisms."""
        metric.require(scores, owner)
        if failed := sorted(failed_mechanisms(scores).intersection(self.names)):
            raise InvalidInputError(f"{owner} failed {listed(failed)}, and has no figure there. Select other sweeps.")

    @cached_property
    def parts_by_mechanism(self) -> dict[str, tuple[Part, ...]]:
        """Each selected mechanism's parts, by its name."""
        return {name: tuple(parts) for name, parts in groupby(self.parts, lambda part: part.mechanism.name)}

    @cached_property
    def key(self) -> bytes:
        """A digest of the cells and weights, under which figures that keep both arms can be remembered."""
        parts = [(*part.cell, part.origins, *map(tuple, part.blocks)) for part in self.parts]
        return hashlib.sha256(repr(parts).encode()).digest()

    @property
    def mechanisms(self) -> list[MechanismLayout]:
        """The selected mechanisms."""
        return [parts[0].mechanism for parts in self.parts_by_mechanism.values()]

    @property
    def names(self) -> list[str]:
        return list(self.parts_by_mechanism)

    @property
    def has_oracle(self) -> bool:
        return all(part.mechanism.has_oracle for part in self.parts)

    def is_reliable(self, metric: Metric) -> bool:
        return metric.is_reliable(sum(part.weight for part in self.parts if not part.mechanism.finite_fourth_moment))

    def only(self, mechanism: str) -> "Scope":
        """The same selection within one mechanism."""
        return replace(self, parts=normalised(self.parts_by_mechanism[mechanism]))

    def weight_of(self, mechanism: str) -> float:
        """One mechanism's share of the weight."""
        return sum(part.weight for part in self.parts_by_mechanism[mechanism])

    def arm_weights(self, is_change: bool) -> Floats:
        """The vector that turns `[arm]` into Shift minus Base, or into the mean of the selected arms."""
        if is_change:
            return np.array([-1.0, 1.0])
        return np.array([(arm in self.arms) / len(self.arms) for arm in range(len(ARMS))])

    def check_both_arms(self) -> None:
        """Refuse a selection of one arm, which has no change."""
        if len(self.arms) == 1:
            raise InvalidInputError(f"A change is Shift minus Base, so it takes no arm; got {ARMS[self.arms[0]]!r}.")

    def check(self, measure: Measure) -> None:
        """Refuse a measure that means nothing on this selection."""
        if measure.is_change:
            self.check_both_arms()
        if measure.metric.needs_oracle and not self.has_oracle:
            known = listed(mechanism.name for mechanism in self.mechanisms if mechanism.has_oracle)
            raise InvalidInputError(f"Real noise has no {measure.metric.label}. Mechanisms that have it: {known}.")

    def formula(self, measure: Measure) -> str:
        """Check the measure, and say in words how its figure is made."""
        self.check(measure)
        arms = "Shift minus Base" if measure.is_change else self.arm_words
        return f"Mean {measure.label(self.has_oracle)} ({arms}) over {self.words}."

    def shares(self, cells: MetricScores) -> dict[str, Floats]:
        """Each mechanism's share `[arm, replicate]` of a stored metric's level."""
        return {
            name: _total(part.weighted_sum(cells[part.cell]) for part in parts)
            for name, parts in self.parts_by_mechanism.items()
        }

    def read_shares(self, scores: Scores, metric: Metric) -> dict[str, Floats]:
        """The `shares` of a stored or derived metric. Each stored one is taken from `scores` once."""
        terms = [self.shares(scores[name]) for name in metric.stored]
        return {name: _total(term[name] for term in terms) for name in self.parts_by_mechanism}

    @property
    def arm_words(self) -> str:
        """The selected arms, in words."""
        return " and ".join(ARMS[arm].title() for arm in self.arms)


def without_stress(layout: Layout, selection: Selection) -> Selection | None:
    """The unstressed twin, where the selection holds it among stresses. Models are chosen by their error on it."""
    is_selected = not (selection.sweeps or selection.strengths) and UNSTRESSED in (selection.mechanisms or [UNSTRESSED])
    if is_selected and any(one.twin_of and one.name == UNSTRESSED for one in layout.mechanisms):
        return replace(selection, mechanisms=(UNSTRESSED,))
    return None


def resolve(layout: Layout, selection: Selection, *, longest: bool = False, failed: Collection[str] = ()) -> Scope:
    """Find the selected cells. With `longest`, as with named leads, the horizon defaults to the longest.

    A mechanism that lacks the selected origins, horizons or leads is left out, unless it was named.
    So are those that a model has `failed`.
    """
    _check("arm", selection.arms, ARMS)
    _check("mechanism", selection.mechanisms, [mechanism.name for mechanism in layout.mechanisms])
    named = set(selection.mechanisms)
    mechanisms = [mechanism for mechanism in layout.mechanisms if not named or mechanism.name in named]
    if selection.sweeps or selection.strengths:
        mechanisms = _swept(layout, selection, mechanisms)
    if all(mechanism.name in failed for mechanism in mechanisms):
        raise InvalidInputError(
            f"The model failed {listed(mechanism.name for mechanism in mechanisms)}: it raised an error or gave no "
            "finite forecast after a gap. So this selection has no figures."
        )
    mechanisms = [mechanism for mechanism in mechanisms if mechanism.name not in failed]
    _check("origin", selection.origins, (origin for mechanism in mechanisms for origin in mechanism.origins))
    _check("horizon", selection.horizons, (horizon for mechanism in mechanisms for horizon in mechanism.horizons))
    if selection.leads:
        limit = min(selection.horizons or [max(max(mechanism.horizons) for mechanism in mechanisms)])
        first, last = selection.leads
        if not 1 <= first <= last <= limit:
            raise InvalidInputError(f"Leads must rise from 1 to at most the horizon, {limit}; got {first}-{last}.")

    parts: list[Part] = []
    for mechanism in mechanisms:
        found = _parts(mechanism, selection, longest or selection.leads is not None)
        if not found and (named or (not parts and mechanism is mechanisms[-1])):
            raise InvalidInputError(
                f"Mechanism {mechanism.name!r} has nothing at the selected origins, horizons and leads. "
                f"Its origins are {listed(mechanism.origins)} and its horizons {listed(mechanism.horizons)}."
            )
        parts += found
    arms = tuple(position for position, arm in enumerate(ARMS) if not selection.arms or arm in selection.arms)
    return Scope(
        normalised(parts), arms, _describe(parts, selection, len(layout.mechanisms)), find_loss(selection.loss)
    )


def normalised(parts: Sequence[Part]) -> tuple[Part, ...]:
    """The parts, with weights that sum to one."""
    total = sum(part.weight for part in parts)
    return tuple(
        Part(
            part.mechanism,
            part.horizon,
            part.origins,
            tuple([LeadBlock(start, stop, weight / total) for start, stop, weight in part.blocks]),
        )
        for part in parts
    )


def lead_words(first: int, last: int) -> str:
    """A run of leads, in words."""
    return f"lead {first}" if first == last else f"leads {first}–{last}"


def narrowing_words(selection: Selection, *, of_mechanisms: bool = True) -> list[str]:
    """A phrase for each way in which a selection is narrowed, apart from its arms."""
    named = [listed(names) for names in (selection.mechanisms, selection.sweeps) if names and of_mechanisms]
    counted = {"strength": selection.strengths, "origin": selection.origins, "horizon": selection.horizons}
    return [
        *named,
        *(_counted(noun, set(numbers)) for noun, numbers in counted.items() if numbers),
        *([lead_words(*selection.leads)] if selection.leads else []),
        *([] if selection.loss == DEFAULT_LOSS else [f"{selection.loss} loss"]),
    ]


def _total(arrays: Iterable[Floats]) -> Floats:
    return reduce(np.add, arrays)


def _check(noun: str, chosen: Sequence[object], choices: Iterable[object]) -> None:
    known = dict.fromkeys(choices) if chosen else {}
    for choice in chosen:
        if choice not in known:
            raise InvalidInputError(f"There is no {noun} {repr(choice)[:60]} to select. Choose from {listed(known)}.")


def _swept(layout: Layout, selection: Selection, mechanisms: Sequence[MechanismLayout]) -> list[MechanismLayout]:
    """Those of the mechanisms that have a selected sweep and strength."""
    sweeps = layout.sweeps
    _check("sweep", selection.sweeps, sweeps)
    points = [point for name in selection.sweeps or sweeps for point in sweeps[name].items()]
    _check("strength", selection.strengths, sorted(strength for strength, _ in points))
    names = {one.name for at, point in points if not selection.strengths or at in selection.strengths for one in point}
    if not (kept := [mechanism for mechanism in mechanisms if mechanism.name in names]):
        raise InvalidInputError("None of the selected mechanisms has a selected sweep and strength.")
    return kept


def _parts(mechanism: MechanismLayout, selection: Selection, longest: bool) -> list[Part]:
    origins = tuple(
        position
        for position, origin in enumerate(mechanism.origins)
        if not selection.origins or origin in selection.origins
    )
    wanted = selection.horizons or ((max(mechanism.horizons),) if longest else mechanism.horizons)
    parts = []
    for horizon in mechanism.horizons:
        first, last = selection.leads or (1, horizon)
        if origins and horizon in wanted and last <= horizon:
            parts.append(Part(mechanism, horizon, origins, (LeadBlock(first - 1, last, 1 / (last - first + 1)),)))
    return parts


def _describe(parts: Sequence[Part], selection: Selection, mechanism_count: int) -> str:
    names = dict.fromkeys(part.mechanism.name for part in parts)
    return "; ".join(
        (
            _mechanism_words(list(names), selection, mechanism_count),
            _counted("horizon", {part.horizon for part in parts}),
            lead_words(*selection.leads) if selection.leads else "all leads",
            _counted("origin", set(selection.origins)) if selection.origins else "all origins",
            *([] if selection.loss == DEFAULT_LOSS else [f"{selection.loss} loss"]),
        )
    )


def _mechanism_words(names: Sequence[str], selection: Selection, count: int) -> str:
    if selection.sweeps and not selection.mechanisms:
        strengths = listed(f"{strength:g}" for strength in selection.strengths)
        return f"{listed(selection.sweeps)} at " + (f"strength {strengths}" if selection.strengths else "all strengths")
    if 1 < len(names) == count:
        return f"all {count} mechanisms"
    return listed(names) if len(names) <= _MOST_NAMED else f"{len(names)} of the {count} mechanisms"


def _counted(noun: str, numbers: Collection[float]) -> str:
    return f"{noun}{'s' if len(numbers) > 1 else ''} {listed(sorted(numbers))}"
