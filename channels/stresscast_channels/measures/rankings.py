"""Rankings of sources along an array's last axis, and how two of them agree. Larger scores rank first."""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.study import Agreement, ChannelSets

Number = TypeVar("Number", np.float64, np.int64)


def top_sources(scores: Floats, count: int) -> Integers:
    """The `count` best positions, best first. NaN ranks last, and a tie goes to the earlier position."""
    costs = np.where(np.isnan(scores), np.inf, -scores)
    # Sorting only what can reach the top is many times faster than sorting whole rows.
    threshold = np.partition(costs, count - 1, axis=-1)[..., count - 1 : count]
    best = np.argsort(costs > threshold, axis=-1, kind="stable")[..., : (costs <= threshold).sum(axis=-1).max()]
    order = np.argsort(np.take_along_axis(costs, best, axis=-1), axis=-1, kind="stable")
    return np.take_along_axis(best, order[..., :count], axis=-1)


def as_sets(sources: Integers) -> ChannelSets:
    """Positions `[target, place]` as the tuples that a result holds."""
    return tuple(tuple(row) for row in sources.tolist())


def set_overlap(first: Integers, second: Integers) -> Floats:
    """The Jaccard similarity of equally large sets of positions."""
    common = (first[..., :, None] == second[..., None, :]).sum(axis=(-2, -1))
    return np.asarray(common / (2 * first.shape[-1] - common))


def borda_consensus(utility: Floats, count: int) -> Integers:
    """One top `count` for all horizons, from `utility[horizon, target, source]`.

    Each horizon gives `count` points to its best source, down to one. Ties go by frequency, then summed utility.
    """
    points = np.zeros(utility.shape)
    np.put_along_axis(points, top_sources(utility, count), np.arange(count, 0, -1), axis=-1)
    summed = np.where(points > 0, utility, 0).sum(axis=0)
    return np.lexsort((-summed, -(points > 0).sum(axis=0), -points.sum(axis=0)), axis=-1)[:, :count]


def without_own(scores: NDArray[Number], own: Integers) -> NDArray[Number]:
    """`[..., target, source]` with each target's own column, `own[target]`, removed."""
    others = np.arange(scores.shape[-1]) != own[:, None]
    return scores[..., others].reshape(*scores.shape[:-1], -1)


def spearman(first: Floats, second: Floats) -> Floats:
    """Spearman's ρ, NaN where either ranking is one tie."""
    return np.asarray((rank_scores(first) * rank_scores(second)).sum(axis=-1))


def rank_scores(scores: Floats) -> Floats:
    """Average ranks, centred and of unit length, so that ρ is a dot product."""
    count = scores.shape[-1]
    ranks = _place_weights(scores, (count - 1) / 2 - np.arange(count))
    lengths = np.linalg.norm(ranks, axis=-1, keepdims=True)
    return ranks / np.where(lengths > 0, lengths, np.nan)


def defined_median(values: Floats) -> float | None:
    """The median of the values that are not NaN, or None if all are."""
    kept = values[~np.isnan(values)]
    return float(np.median(kept)) if kept.size else None


def highest_spearman(first: Floats, second: Floats) -> float | None:
    """The median ρ of `[target, source]` scores if both were put in one order. Ties keep it below 1."""
    present = ~(np.isnan(first) | np.isnan(second))
    return defined_median(spearman(*(np.sort(scores[present].reshape(len(scores), -1)) for scores in (first, second))))


def compare_rankings(
    first: ArrayLike, second: ArrayLike, *, top: int = 5, names: tuple[str, str] = ("first", "second")
) -> Agreement:
    """How well `first[target, source]` recovers `second`. Each row may leave out equally many sources as NaN or None.

    Tied sources share their places, so the order of channels never matters. NDCG takes `second`, clipped at zero,
    as relevance. A target on which either ranking is one tie is left out.
    """
    ours, theirs = (np.atleast_2d(np.asarray(scores, dtype=np.float64)) for scores in (first, second))
    if ours.shape != theirs.shape or ours.ndim != 2:
        raise InvalidInputError(f"Rankings must share a shape [target, source]; got {ours.shape} and {theirs.shape}.")
    present = ~(np.isnan(ours) | np.isnan(theirs))
    if len(set(present.sum(axis=1).tolist())) != 1 or not present.any():
        raise InvalidInputError("Every target must be ranked over equally many sources, and at least one.")
    ours, theirs = (scores[present].reshape(len(scores), -1) for scores in (ours, theirs))
    top = max(1, min(top, ours.shape[1] - 1))
    ranked = (np.ptp(ours, axis=1) > 0) & (np.ptp(theirs, axis=1) > 0)
    if not ranked.any():
        return Agreement(*names, 0, top, None, None, None, None)
    ours, theirs = ours[ranked], theirs[ranked]

    places = np.arange(ours.shape[1])
    inside = (places < top).astype(np.float64)
    common = np.minimum(_place_weights(ours, inside), _place_weights(theirs, inside)).sum(axis=1)
    relevance = np.maximum(theirs, 0)
    found, ideal = ((_place_weights(s, inside / np.log2(places + 2)) * relevance).sum(axis=1) for s in (ours, theirs))
    ndcg = found[ideal > 0] / ideal[ideal > 0]
    return Agreement(
        *names,
        targets=len(ours),
        top=top,
        spearman=defined_median(spearman(ours, theirs)),
        jaccard=float((common / (2 * top - common)).mean()),
        recall=float(common.mean() / top),
        ndcg=float(ndcg.mean()) if ndcg.size else None,
    )


def _place_weights(scores: Floats, weights: Floats) -> Floats:
    """The weight of each source's place in the ranking. Tied sources get the mean over the places they share."""
    order = np.argsort(-scores, axis=-1)
    ranked = np.take_along_axis(scores, order, axis=-1)
    starts_tie = np.ones(scores.shape, dtype=bool)
    starts_tie[..., 1:] = ranked[..., 1:] != ranked[..., :-1]
    starts = np.flatnonzero(starts_tie)
    sizes = np.diff(starts, append=scores.size)
    means = np.add.reduceat(np.broadcast_to(weights, scores.shape).ravel(), starts) / sizes
    result = np.empty(scores.shape)
    np.put_along_axis(result, order, np.repeat(means, sizes).reshape(scores.shape), axis=-1)
    return result
