"""Rankings of all the models that a caller may see on a batch."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from stresscast_api.queries.arrays import BatchArrays, require_built, reserve_for_curves
from stresscast_api.queries.twins import likeness_of
from stresscast_api.queries.viewer import Paging, Viewer
from stresscast_api.queries.visibility import visible_results
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import BatchKind
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.atlas import Atlas, Reordering, build_atlas, reordering
from stresscast_evaluator.ranking.leaderboard import Leaderboard, Ranking
from stresscast_evaluator.ranking.weightings import Weightings, compare_weightings
from stresscast_evaluator.reports.sweeps import SweepsByModel
from stresscast_evaluator.weights import parse_weights

MOST_SWEPT_MODELS = 14
_BEST = 7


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
    batch = require_built(viewer.batch(name))
    caveat = caveat_of(batch.suite, batch.kind)
    if not batch.shows_scores:
        return Leaderboard(name, metric, withheld=True, caveat=caveat)
    visible = visible_results(viewer, batch)
    board = visible.ranking.leaderboard(
        selection,
        metric,
        weights=parse_weights(weights, visible.layout) if weights else None,
        protocols=protocols,
        offset=paging.offset,
        limit=paging.limit,
    )
    likeness = likeness_of(viewer, batch)
    return replace(board, caveat=likeness.sentence if likeness and likeness.is_poor else caveat)


def caveat_of(suite: str, kind: BatchKind) -> str | None:
    """What a reader should know about the rankings of such a batch."""
    if (suite, kind) != ("discovery", "sealed"):
        return None
    return (
        "The best forecaster for the suite discovery is public: informed_forecast ships with Stresscast, and anyone "
        "can enter its forecasts. For a ranking that cannot be won that way, seal the suite wild."
    )


def show_atlas(
    viewer: Viewer, name: str, selection: Selection, protocols: Collection[str] = (), *, signs: bool = False
) -> Atlas:
    """Each forecaster's change in oracle distance, by mechanism and lead."""
    visible = visible_results(viewer, viewer.batch(name))
    reserve_for_curves(viewer, visible.layout, selection, len(visible.forecasters))
    return build_atlas(visible.rank(visible.forecasters, visible.label), selection, protocols=protocols, signs=signs)


def show_reordering(
    viewer: Viewer, name: str, selection: Selection, metric: str, protocols: Collection[str] = ()
) -> Reordering:
    """How the order of the forecasters that came in time changes from short to long leads."""
    return reordering(_timely(viewer, name), selection, metric, protocols=protocols)


def show_weightings(
    viewer: Viewer, name: str, selection: Selection, metric: str, protocols: Collection[str] = ()
) -> Weightings:
    """The order of the forecasters that came in time, under each preset weighting."""
    return compare_weightings(_timely(viewer, name), selection, metric, protocols=protocols)


def _timely(viewer: Viewer, name: str) -> Ranking:
    visible = visible_results(viewer, viewer.batch(name))
    return visible.rank([one for one in visible.forecasters if not one.is_late(visible.batch)], visible.label)


def compare_sweeps(
    viewer: Viewer, name: str, selection: Selection, models: Sequence[str] = (), protocols: Collection[str] = ()
) -> SweepsByModel:
    """The sweeps of the named models, or else of the batch's best."""
    if len(models) > MOST_SWEPT_MODELS:
        raise InvalidInputError(f"Name at most {MOST_SWEPT_MODELS} models; got {len(models)}.")
    visible = visible_results(viewer, viewer.batch(name))
    if not models:
        ranking = visible.rank(visible.forecasters, visible.label)
        models = [row.submission for row in ranking.leaderboard(selection, protocols=protocols, limit=_BEST).rows]
    arrays = BatchArrays(viewer, visible.batch)
    return SweepsByModel({visible.label(one): arrays.sweeps(one, selection) for one in map(visible.find, models)})


def list_forecasters_on(viewer: Viewer, name: str) -> dict[str, str]:
    """The labels of the forecasters that the caller may see on a batch, by submission id, in alphabetical order."""
    visible = visible_results(viewer, viewer.batch(name))
    labels = {one.id: visible.label(one) for one in visible.forecasters}
    return dict(sorted(labels.items(), key=lambda pair: pair[1].casefold()))
