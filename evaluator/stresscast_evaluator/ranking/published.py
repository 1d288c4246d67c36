"""The stress-test paper's Table 14: its figures for the 24 reference forecasters on `discovery`."""

from typing import NamedTuple

from stresscast_domain.layout import ARMS, Layout, ModelProtocol, PointKind
from stresscast_evaluator.scope import EVERYTHING, Scope, resolve
from stresscast_evaluator.scoring.losses import SQUARED
from stresscast_evaluator.scoring.metrics import Measure

PAPER_SUITE = "discovery"
AS_PUBLISHED = "as published"

_PAPER_SEEDS = set(range(1101, 1111))


class Published(NamedTuple):
    """One row of the table. Its SMSE is left out, since it divides by another variance than ours."""

    model: str
    protocol: ModelProtocol
    mse: float
    oracle_distance: float
    point: PointKind = "mean"
    has_run_on_real_weights: bool = True

    @property
    def remark(self) -> str:
        """What a leaderboard says of it."""
        return AS_PUBLISHED + "; ours has never run on real weights" * (not self.has_run_on_real_weights)


TABLE_14 = (
    Published("ar", "statistical", 0.2700, 0.0159),
    Published("ets", "statistical", 0.3339, 0.0912),
    Published("naive", "statistical", 0.4464, 0.2185),
    Published("seasonal-naive", "statistical", 0.5994, 0.3509),
    Published("segrnn", "trained", 0.2672, 0.0063),
    Published("nonstationary-transformer", "trained", 0.2877, 0.0207),
    Published("timekan", "trained", 0.3036, 0.0266),
    Published("autoformer", "trained", 0.2847, 0.0335),
    Published("koopa", "trained", 0.3086, 0.0451),
    Published("timemixer", "trained", 0.3113, 0.0488),
    Published("timesnet", "trained", 0.3265, 0.0569),
    Published("texfilter", "trained", 0.3309, 0.0709),
    Published("dlinear", "trained", 0.3459, 0.0765),
    Published("itransformer", "trained", 0.3383, 0.0772),
    Published("paifilter", "trained", 0.3427, 0.0845),
    Published("san-dlinear", "trained", 0.3580, 0.0873),
    Published("patchtst", "trained", 0.3777, 0.1088),
    Published("fan-dlinear", "trained", 0.3914, 0.1272),
    Published("tsmixer", "trained", 0.5662, 0.3035),
    Published("chronos-2", "frozen", 0.2917, 0.0476, "median"),
    Published("timesfm", "frozen", 0.2963, 0.0531, "median"),
    Published("moirai", "frozen", 0.3161, 0.0723, "median", has_run_on_real_weights=False),
    Published("ttm", "frozen", 0.3366, 0.0827),
    Published("time-moe", "frozen", 0.3356, 0.0861, has_run_on_real_weights=False),
)


def published_values(layout: Layout, scope: Scope, measure: Measure) -> dict[Published, float]:
    """The table's values of a measure on a batch of the paper's suite, or none if they would mean something else."""
    column = "+".join(measure.metric.stored)
    if column not in ("mse", "oracle_distance") or measure.is_change or scope.loss is not SQUARED:
        return {}
    if len(scope.arms) < len(ARMS) or scope.key != resolve(layout, EVERYTHING).key:
        return {}
    if layout.kind != "open" or any(set(mechanism.replicates) != _PAPER_SEEDS for mechanism in layout.mechanisms):
        return {}
    return {row: getattr(row, column) for row in TABLE_14}
