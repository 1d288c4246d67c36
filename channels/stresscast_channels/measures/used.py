"""Used: one forecaster's reliance on single sources, groups and offsets, and how far it can be trusted."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from stresscast_channels.data.panel import Panel
from stresscast_channels.data.series import SplitSeries
from stresscast_channels.measures.estimates import as_grid
from stresscast_channels.measures.importance import LOSSES, Importance, Interventions, donor_shifts
from stresscast_channels.measures.needed import Need
from stresscast_channels.measures.predictors import Predictor
from stresscast_channels.measures.rankings import compare_rankings, defined_median, spearman, without_own
from stresscast_channels.measures.related import anchor_offsets
from stresscast_channels.measures.useful import SourceSets
from stresscast_channels.measures.utility import LeadUtility
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import GroupReliance, Loss, OffsetReliance, Reliability, Used
from stresscast_domain.study_settings import StudySettings

_SPLITS = 50
_TIME_BLOCKS = 4
_Group = Literal["adaptive", "shared", "random", "all-others", "own"]
_GROUPS: tuple[_Group, ...] = ("adaptive", "shared", "random", "all-others", "own")


@dataclass(frozen=True, eq=False)
class Reliance:
    """One forecaster's result, with its importances `[target, source]` under each loss."""

    used: Used
    matrices: dict[Loss, Floats]  # not the rises behind them, which can take 400 MB for each forecaster


class RelianceStudy:
    """Measures any number of forecasters at one horizon, all on the same windows, donors and groups."""

    def __init__(
        self,
        series: SplitSeries,
        settings: StudySettings,
        panel: Panel,
        sets: SourceSets,
        utility: LeadUtility,
        need: Need | None,
        horizon: int,
    ) -> None:
        self._settings, self._panel, self._utility, self._need = settings, panel, utility, need
        origins = series.test_origins(settings.horizons[-1], settings.windows)
        offsets = sorted({*anchor_offsets(horizon), *(other for other in settings.horizons if other < horizon)})
        shifts = donor_shifts(len(origins), settings.donors, settings.seed)
        self.interventions = Interventions(series, panel, origins, shifts, offsets)
        rng = np.random.default_rng(settings.seed)
        others = without_own(np.tile(np.arange(len(series.names)), (len(panel.targets), 1)), panel.targets)
        self._groups: dict[str, Integers] = {
            "adaptive": sets.adaptive[settings.horizons.index(horizon), panel.rows],
            "shared": sets.shared[panel.rows],
            "random": rng.permuted(others, axis=1)[:, : sets.shared.shape[1]],
        }

    def measure(self, name: str, predictor: Predictor) -> Reliance:
        """Measure how much the forecaster relies on each source and group, and how repeatable that is."""
        importance = self.interventions.single_sources(predictor)
        donors = self._settings.group_donors
        groups = self.interventions.groups(predictor, self._groups, donors) if donors else {}
        reads_others = without_own(importance.by_window, self._panel.own).any() or any(map(np.any, groups.values()))
        rows = np.arange(len(self._panel.targets))
        groups["own"] = np.stack([importance.matrix(loss)[rows, self._panel.own] for loss in LOSSES])
        used = Used(
            name,
            mse=float(importance.base[0].mean()),
            mae=float(importance.base[1].mean()),
            uses_other_channels=bool(reads_others),
            groups=tuple(_group(group, groups[group]) for group in _GROUPS if group in groups),
            offsets=tuple(self._at_offset(name, importance, offset) for offset in importance.offsets),
            reliability=reliability(importance, self._panel.own, self._settings.seed),
            need=self._need.score(importance) if self._need else None,
        )
        return Reliance(used, {loss: importance.matrix(loss) for loss in LOSSES})

    def _at_offset(self, name: str, importance: Importance, offset: int) -> OffsetReliance:
        values = self._panel.blank_own(importance.at_offset(offset))
        top, key = self._settings.top, f"used:{name}"
        return OffsetReliance(
            offset,
            as_grid(values),
            compare_rankings(self._utility.at_offset(offset), values, top=top, names=("useful", key)),
            compare_rankings(values, importance.matrix("endpoint"), top=top, names=(key, f"{key}:endpoint")),
        )


def _group(group: _Group, rises: Floats) -> GroupReliance:
    mse, _, endpoint = rises
    return GroupReliance(group, float(mse.mean()), float(endpoint.mean()), tuple(mse.tolist()))


def reliability(importance: Importance, own: Integers, seed: int) -> tuple[Reliability, ...]:
    """Whether rankings repeat between random halves of the donors, random halves of the windows, and blocks of time.

    A target's loss divides all its rises alike, so the rises rank as the percentages would.
    """
    checks = []
    for index, loss in enumerate(LOSSES):
        rng = np.random.default_rng(seed)
        by_donor, by_window = (without_own(rises[index], own) for rises in (importance.by_donor, importance.by_window))
        blocks = [block.sum(axis=0) for block in np.array_split(by_window, _TIME_BLOCKS)]
        over_time = np.mean([spearman(*pair) for pair in combinations(blocks, 2)], axis=0)
        halves = (defined_median(_split_half(rises, rng)) for rises in (by_donor, by_window))
        checks.append(Reliability(loss, next(halves), next(halves), defined_median(over_time)))
    return tuple(checks)


def _split_half(rises: Floats, rng: np.random.Generator) -> Floats:
    """Each target's median ρ over random halvings of the first axis of `rises[unit, target, source]`."""
    in_first = rng.permuted(np.tile(np.arange(len(rises)) % 2, (_SPLITS, 1)), axis=1).astype(np.float64)
    halves = (np.tensordot(half, rises, axes=1) for half in (in_first, 1 - in_first))
    return np.asarray(np.median(spearman(*halves), axis=0))
