"""Rankings of all the models that a caller may see on a batch."""

from collections.abc import Collection

from stresscast_api.queries.arrays import require_built, reserve_for_curves
from stresscast_api.queries.viewer import Paging, Viewer
from stresscast_api.queries.visibility import visible_results
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.atlas import Atlas, Reordering, build_atlas, reordering
from stresscast_evaluator.ranking.leaderboard import Leaderboard
from stresscast_evaluator.weights import parse_weights


def show_leaderboard(
    viewer: Viewer,
    name: str,
    selection: Selection,
    metric: str,
    paging: Paging,
    weights: str | None = None,
    protocols: Collection[str] = (),
) -> Leaderboard:
    """A page of a batch's ranking, which is empty and `withheld` while a sealed batch accepts."""
    if not (batch := require_built(viewer.batch(name))).shows_scores:
        return Leaderboard(name, metric, withheld=True)
    visible = visible_results(viewer, batch)
    return visible.ranking.leaderboard(
        selection,
        metric,
        weights=parse_weights(weights, visible.layout) if weights else None,
        protocols=protocols,
        offset=paging.offset,
        limit=paging.limit,
    )


def show_atlas(viewer: Viewer, name: str, selection: Selection, protocols: Collection[str] = ()) -> Atlas:
    """Each forecaster's change in oracle distance, by mechanism and lead."""
    visible = visible_results(viewer, viewer.batch(name))
    reserve_for_curves(viewer, visible.layout, selection, len(visible.forecasters))
    return build_atlas(visible.rank(visible.forecasters, visible.label), selection, protocols=protocols)


def show_reordering(
    viewer: Viewer, name: str, selection: Selection, metric: str, protocols: Collection[str] = ()
) -> Reordering:
    """How the order of the forecasters that came in time changes from short to long leads."""
    visible = visible_results(viewer, viewer.batch(name))
    timely = [one for one in visible.forecasters if not one.is_late(visible.batch)]
    return reordering(visible.rank(timely, visible.label), selection, metric, protocols=protocols)


def list_forecasters_on(viewer: Viewer, name: str) -> dict[str, str]:
    """The labels of the forecasters that the caller may see on a batch, by submission id, in alphabetical order."""
    visible = visible_results(viewer, viewer.batch(name))
    labels = {one.id: visible.label(one) for one in visible.forecasters}
    return dict(sorted(labels.items(), key=lambda pair: pair[1].casefold()))
