"""One horizon's scores side by side, and how far each ranking agrees with each other."""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from stresscast_channels.data.panel import Panel
from stresscast_channels.measures.estimates import as_grid
from stresscast_channels.measures.importance import LOSSES
from stresscast_channels.measures.needed import Need
from stresscast_channels.measures.rankings import compare_rankings
from stresscast_channels.measures.related import Dependency, anchor_offsets
from stresscast_channels.measures.used import Reliance
from stresscast_channels.measures.utility import LeadUtility
from stresscast_domain.arrays import Floats
from stresscast_domain.study import Agreement, HorizonStudy, Loss, Matrix, Measure

_LOSS_NAMES: dict[Loss, str] = {"mse": "MSE", "mae": "MAE", "endpoint": "endpoint MSE"}


def side_by_side(
    horizon: int,
    panel: Panel,
    dependency: Dependency,
    utility: LeadUtility,
    latent: Floats | None,
    reliances: Sequence[Reliance],
    need: Need | None,
) -> tuple[Matrix, ...]:
    """Every matrix of a horizon. Within a loss they run from related to needed, each a reference for those before."""
    matrices = []

    def add(measure: Measure, name: str | None, loss: Loss, title: str, unit: str, values: Floats) -> None:
        key = ":".join(part for part in (measure, name, None if loss == "mse" else loss) if part)
        matrices.append(Matrix(key, measure, loss, title, unit, as_grid(panel.blank_own(values))))

    offsets = anchor_offsets(horizon)
    related = {"mse": offsets, "endpoint": offsets[-1:]}
    useful = {"mse": utility.mse, "mae": utility.mae, "endpoint": utility.at_offset}
    needed = {"mse": need.mse, "endpoint": need.at_offset} if need else {}
    for loss in LOSSES:
        rise = f"% rise in {_LOSS_NAMES[loss]}"
        if chosen := related.get(loss):
            at = f"at offset {chosen[0]}" if len(chosen) == 1 else f"over offsets {', '.join(map(str, chosen))}"
            mean = np.mean([panel.cut(dependency.matrices[offset]) for offset in chosen], axis=0)
            add("related", None, loss, "Related", f"|correlation| {at}", mean)
        add("useful", None, loss, "Useful", f"% of {_LOSS_NAMES[loss]} removed", useful[loss](horizon))
        if latent is not None and loss != "mae":
            add("latent", None, loss, "Latent in itransformer", "|cosine| of final tokens", panel.cut(latent))
        for reliance in reliances:
            model = reliance.used.model
            add("used", model, loss, f"Used by {model}", rise, reliance.matrices[loss])
        if loss in needed:
            add("needed", None, loss, "Truly needed", rise, needed[loss](horizon))
    return tuple(matrices)


def agreements(matrices: Sequence[Matrix], top: int) -> tuple[Agreement, ...]:
    """Compare every two matrices of the same loss."""
    return tuple(
        compare_rankings(scores_of(first), scores_of(second), top=top, names=(first.key, second.key))
        for first, second in combinations(matrices, 2)
        if first.loss == second.loss
    )


def across_horizons(horizons: Sequence[HorizonStudy], top: int) -> tuple[Agreement, ...]:
    """Compare each MSE matrix with its counterpart at the next horizon."""
    return tuple(
        compare_rankings(
            scores_of(first),
            scores_of(second),
            top=top,
            names=(f"{first.key}@{shorter.horizon}", f"{second.key}@{longer.horizon}"),
        )
        for shorter, longer in pairwise(horizons)
        for first, second in zip(shorter.matrices, longer.matrices, strict=True)
        if first.loss == "mse"
    )


def scores_of(matrix: Matrix) -> Floats:
    """A matrix as an array, with NaN where the source is the target."""
    return np.array(matrix.values, dtype=np.float64)


def leading_sources(matrix: Matrix) -> list[int | None]:
    """Each target's first source, or None if none scores above zero or several tie."""
    best = [np.flatnonzero((scores == np.nanmax(scores)) & (scores > 0)) for scores in scores_of(matrix)]
    return [int(sources[0]) if len(sources) == 1 else None for sources in best]
