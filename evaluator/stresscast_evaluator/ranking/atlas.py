"""Every model at once, mostly from lead means alone: the paper's Figures 2, 3 and 10."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.leaderboard import FAILURE_WORDS, Ranking
from stresscast_evaluator.scope import EVERYTHING, Part, Scope, normalised, resolve
from stresscast_evaluator.scoring.metrics import CHANGE_PREFIX, Measure, distance_name, find_measure
from stresscast_evaluator.stats.significance import spearman
from stresscast_evaluator.weights import long_leads, short_leads

# In the order of the fields of `Changes`.
_METRICS = ("mse", "oracle_distance", "smse")


@dataclass(frozen=True)
class Changes:
    delta_mse: float
    delta_oracle_distance: float
    delta_smse: float


@dataclass(frozen=True)
class AtlasPanel:
    """One mechanism. Its tuples follow the atlas's models; `early` and `late` are the ends of the selected leads."""

    name: str
    horizon: int
    distance_name: str
    leads: tuple[int, ...]
    early_leads: tuple[int, int]
    late_leads: tuple[int, int]
    profiles: tuple[tuple[float, ...], ...]  # [model][lead]: the change in oracle distance
    overall: tuple[Changes, ...]
    early: tuple[Changes, ...]
    late: tuple[Changes, ...]
    # If asked for: by field of `overall`, 1 or -1 where a model's 95% interval lies above or below zero, and else 0.
    # The intervals are not corrected for one another.
    signs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    reliable: bool = True  # whether they are
    # The places of the models that failed this gap. Their figures only stand in for forecasts.
    failed: tuple[int, ...] = ()


@dataclass(frozen=True)
class AtlasModel:
    id: str
    model: str
    protocol: str
    ranked: bool = True
    levels: tuple[float, ...] = ()


@dataclass(frozen=True)
class Atlas:
    models: tuple[AtlasModel, ...]
    mechanisms: tuple[AtlasPanel, ...]


@dataclass(frozen=True)
class Move:
    id: str
    model: str
    protocol: str
    short_value: float
    long_value: float
    short_rank: int
    long_rank: int


@dataclass(frozen=True)
class Reordering:
    metric: str
    formula: str
    short_leads: tuple[int, int]
    long_leads: tuple[int, int]
    spearman: float | None
    rows: tuple[Move, ...]  # best at short leads first
    failed: tuple[str, ...] = ()  # the models that rank last because they failed a gap


def build_atlas(
    ranking: Ranking, selection: Selection = EVERYTHING, *, protocols: Collection[str] = (), signs: bool = False
) -> Atlas:
    """A panel for each selected mechanism and horizon, which defaults to the longest.

    `signs` read every replicate of every model.
    """
    scope = resolve(ranking.layout, selection, longest=True)
    ranking = ranking.comparable(find_measure("oracle_distance", ranking.layout, selection.loss))
    parts, positions = scope.parts, ranking.positions(protocols)
    profiles: list[list[tuple[float, ...]]] = [[] for _ in parts]
    means = np.empty((len(parts), len(_METRICS), 3, len(positions)))  # overall, early and late
    for column, metric in enumerate(_METRICS):
        for number, rows, changes in _changes_by_lead(ranking, scope.metrics[metric].stored[0], parts, positions):
            _, width = short_leads(changes.shape[1])
            spans = changes, changes[:, :width], changes[:, -width:]
            means[number, column, :, rows] = [span.mean(axis=1) for span in spans]
            if metric == "oracle_distance":
                profiles[number] += map(tuple, changes.tolist())
    entries = (ranking.entries[position] for position in positions)
    models = tuple(AtlasModel(one.id, one.model, one.protocol, one.unranked is None, one.levels) for one in entries)
    failed = (ranking.failed(replace(scope, parts=(part,)))[positions] for part in parts)
    panels = list(map(_panel, parts, profiles, means, failed))
    if signs:
        panels = _with_signs(panels, ranking, scope, positions)
    return Atlas(models, tuple(panels))


def reordering(
    ranking: Ranking,
    selection: Selection = EVERYTHING,
    metric: str = "delta_oracle_distance",
    *,
    protocols: Collection[str] = (),
) -> Reordering:
    """How the order of all entries changes from the first eighth of the horizon to its second half.

    The selection's own leads play no part.
    """
    measure = find_measure(metric, ranking.layout, selection.loss)
    ranking = ranking.comparable(measure)
    whole = resolve(ranking.layout, replace(selection, leads=None), longest=True)
    formula = whole.formula(measure).replace("all leads", "short leads against long")
    formula = f"{formula} {measure.ranked_by_words}".rstrip()
    horizon = min(part.horizon for part in whole.parts)
    if horizon < 2:
        raise InvalidInputError("Short and long leads need a horizon of at least 2; got 1.")
    blocks = short_leads(horizon), long_leads(horizon)
    positions = ranking.positions(protocols)
    short, long = (
        ranking.order(resolve(ranking.layout, replace(selection, leads=block)), measure, positions) for block in blocks
    )
    short_ranks, long_ranks = short.places(), long.places()
    entries = (ranking.entries[position] for position in positions)
    columns = (array.tolist() for array in (short.values, long.values, short_ranks, long_ranks))
    rows = [
        Move(entry.id, entry.model, entry.protocol, *figures) for entry, *figures in zip(entries, *columns, strict=True)
    ]
    correlation = spearman(short_ranks.astype(np.float64), long_ranks.astype(np.float64))
    rows.sort(key=lambda row: row.short_rank)
    failed = ranking.names_of_failed(long, positions)
    return Reordering(metric, formula + FAILURE_WORDS * bool(failed), *blocks, correlation, tuple(rows), failed)


def _with_signs(panels: list[AtlasPanel], ranking: Ranking, scope: Scope, positions: Integers) -> list[AtlasPanel]:
    scopes = [replace(scope, parts=normalised([part])) for part in scope.parts]
    signs = {
        CHANGE_PREFIX + name: ranking.signs(scopes, Measure(scope.metrics[name], is_change=True), positions)
        for name in _METRICS
    }
    return [
        replace(
            panel,
            signs={name: tuple(found[number].tolist()) for name, found in signs.items()},
            reliable=own.is_reliable(scope.metrics["mse"]),
        )
        for number, (panel, own) in enumerate(zip(panels, scopes, strict=True))
    ]


def _changes_by_lead(
    ranking: Ranking, metric: str, parts: Sequence[Part], positions: Integers
) -> Iterator[tuple[int, slice, Floats]]:
    """For each chunk and part: the part's number, a slice of `positions`, and their changes `[entry, lead]`."""
    start = 0
    for chunk in ranking.chunks:
        rows = slice(*np.searchsorted(positions, [start, start + len(chunk.ids)]))
        if len(wanted := positions[rows] - start):
            read = chunk.reader(metric)
            for number, part in enumerate(parts):
                levels = part.by_lead(read(part.cell))
                yield number, rows, levels[wanted, 1] - levels[wanted, 0]
        start += len(chunk.ids)


def _panel(part: Part, profiles: list[tuple[float, ...]], means: Floats, failed: NDArray[np.bool_]) -> AtlasPanel:
    """`means` are `[metric, span, entry]`."""
    overall, early, late = (tuple(map(Changes, *span.tolist())) for span in means.swapaxes(0, 1))
    leads = part.leads
    _, width = short_leads(len(leads))
    return AtlasPanel(
        name=part.mechanism.name,
        horizon=part.horizon,
        distance_name=distance_name(part.mechanism.has_oracle),
        leads=leads,
        early_leads=(leads[0], leads[width - 1]),
        late_leads=(leads[-width], leads[-1]),
        profiles=tuple(profiles),
        overall=overall,
        early=early,
        late=late,
        failed=tuple(np.flatnonzero(failed).tolist()),
    )
