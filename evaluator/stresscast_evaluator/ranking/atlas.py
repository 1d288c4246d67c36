"""Every model at once, from lead means alone: the paper's Figures 2, 3 and 10."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.leaderboard import Entry, Roster
from stresscast_evaluator.scope import EVERYTHING, LeadBlock, Part, Scope, resolve
from stresscast_evaluator.scoring.metrics import MEASURES, METRICS, distance_name, find_measure
from stresscast_evaluator.stats.significance import spearman
from stresscast_evaluator.weights import long_leads, short_leads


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


@dataclass(frozen=True)
class Atlas:
    models: tuple[Entry, ...]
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


def build_atlas(roster: Roster, selection: Selection = EVERYTHING, *, protocols: Collection[str] = ()) -> Atlas:
    """A panel for each selected mechanism and horizon, which defaults to the longest."""
    roster = roster.narrow(protocols)
    scope = resolve(roster.layout, selection, longest=True)
    return Atlas(roster.entries, tuple(_panel(roster, scope, part) for part in scope.parts))


def reordering(
    roster: Roster,
    selection: Selection = EVERYTHING,
    metric: str = "delta_oracle_distance",
    *,
    protocols: Collection[str] = (),
) -> Reordering:
    """How the order of all entries changes from the first eighth of the horizon to its second half.

    The selection's own leads play no part.
    """
    measure = find_measure(metric, roster.layout)
    roster = roster.narrow(protocols, measure.metric)
    whole = resolve(roster.layout, replace(selection, leads=None), longest=True)
    formula = whole.formula(measure).replace("all leads", "short leads against long")
    horizon = min(part.horizon for part in whole.parts)
    if horizon < 2:
        raise InvalidInputError("Short and long leads need a horizon of at least 2; got 1.")
    blocks = short_leads(horizon), long_leads(horizon)
    short, long = (
        roster.standing(resolve(roster.layout, replace(selection, leads=block)), measure) for block in blocks
    )
    everyone = np.arange(len(roster.entries))
    short_ranks, long_ranks = short.places(everyone, everyone), long.places(everyone, everyone)
    columns = (array.tolist() for array in (short.values, long.values, short_ranks, long_ranks))
    rows = [
        Move(entry.id, entry.model, entry.protocol, *figures)
        for entry, *figures in zip(roster.entries, *columns, strict=True)
    ]
    correlation = spearman(short_ranks.astype(np.float64), long_ranks.astype(np.float64))
    return Reordering(metric, formula, *blocks, correlation, tuple(sorted(rows, key=lambda row: row.short_rank)))


def _panel(roster: Roster, scope: Scope, part: Part) -> AtlasPanel:
    def changes(first: int, last: int) -> tuple[Changes, ...]:
        block = replace(scope, parts=(part._replace(blocks=(LeadBlock(first - 1, last, 1 / (last - first + 1)),)),))
        measures = (MEASURES[name] for name in ("delta_mse", "delta_oracle_distance", "delta_smse"))
        return tuple(map(Changes, *(roster.standing(block, measure).values.tolist() for measure in measures)))

    first, last = part.leads[0], part.leads[-1]
    _, width = short_leads(len(part.leads))
    early, late = (first, first + width - 1), (last - width + 1, last)
    base, shift = roster.index.means_by_lead(roster.columns, METRICS["oracle_distance"], part)
    return AtlasPanel(
        name=part.mechanism.name,
        horizon=part.horizon,
        distance_name=distance_name(part.mechanism.has_oracle),
        leads=part.leads,
        early_leads=early,
        late_leads=late,
        profiles=tuple(map(tuple, (shift - base).T.tolist())),
        overall=changes(first, last),
        early=changes(*early),
        late=changes(*late),
    )
