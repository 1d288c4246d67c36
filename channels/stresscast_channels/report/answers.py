"""The kept sources set against what a model relies on, and both in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from stresscast_domain.arrays import Floats
from stresscast_domain.study import Finding, HorizonStudy, Keep, KeptSource, Mismatch
from stresscast_domain.study_fit import list_names

# A model that used a source well would have an importance of about twice its worth. This share of it is no use.
_UNUSED_SHARE = 0.1
_RELIED_ON = 1.0  # percent of the model's MSE
_LISTED_TARGETS = 10


def with_mismatches(
    keep: Mapping[str, Keep],
    importances: Mapping[str, Floats],
    targets: Sequence[str],
    sources: Sequence[str],
    *,
    horizon: int,
    known_ahead: Sequence[str],
) -> dict[str, Keep]:
    """Add to the shown `targets` how each model's `importances[target, source]` depart from what is kept."""
    result = dict(keep)
    for row, target in enumerate(targets):
        by_model = {model: dict(zip(sources, rises[row], strict=True)) for model, rises in importances.items()}
        # A model is given no future, so it cannot match a worth that comes from reading one.
        usable = [one for one in keep[target].sources if one.name not in known_ahead or (one.lag or 0) >= horizon]
        mismatches = tuple(_mismatch(model, target, keep[target], usable, rises) for model, rises in by_model.items())
        result[target] = replace(keep[target], mismatches=mismatches)
    return result


def _mismatch(
    model: str, target: str, keep: Keep, usable: Sequence[KeptSource], rises: Mapping[str, float]
) -> Mismatch:
    """A near-copy counts as its source. Nothing is said of a source whose importance was not measured."""
    groups = {source: (source.name, *source.near_copies) for source in keep.sources}
    unused = (
        source.name
        for source in usable
        if source.name in rises and sum(rises.get(one, 0) for one in groups[source]) < _UNUSED_SHARE * source.worth
    )
    needed = {target}.union(*groups.values())
    needless = (name for name in sorted(rises, key=lambda name: -rises[name]) if rises[name] >= _RELIED_ON)
    return Mismatch(model, tuple(unused), tuple(name for name in needless if name not in needed))


def keep_findings(keep: Mapping[str, Keep]) -> Iterator[Finding]:
    """A sentence for each of the first targets that have sources, one for those without, and the models' departures."""
    helped = [(target, one) for target, one in keep.items() if one.sources]
    texts = [_kept(target, one) for target, one in helped[:_LISTED_TARGETS]]
    if rest := [target for target, _ in helped[_LISTED_TARGETS:]]:
        texts.append(f"Sources are also kept for {list_names(rest)}.")
    if alone := [target for target, one in keep.items() if not one.sources]:
        texts.append(f"For {list_names(alone)}, keep none: no channel clearly improves on own history and season.")
    departures = [f"For {target}, {text}." for target, one in keep.items() for text in one.departures]
    return (Finding("keep", text) for text in (*texts, *departures[:_LISTED_TARGETS]))


def keep_summary(horizons: Sequence[HorizonStudy]) -> Finding:
    """For which targets anything is worth keeping."""
    targets = horizons[0].keep
    helped = [target for target in targets if any(study.keep[target].sources for study in horizons)]
    if not helped:
        return Finding("keep", "No other channel is worth keeping, for any target or horizon.")
    share = f"{len(helped):,} of {len(targets):,} targets: " * (len(targets) > 1)
    doubted = [target for target in helped if all(study.keep[target].gain.low <= 0 for study in horizons)]
    doubt = f" The test rows do not confirm it for {list_names(doubted)}." if doubted else ""
    return Finding("keep", f"Other channels are worth keeping for {share}{list_names(helped)}.{doubt}")


def _kept(target: str, keep: Keep) -> str:
    gain, sources = keep.gain, ", then ".join(map(str, keep.sources))
    every = "" if keep.all_mse is None else f" and {keep.all_mse:.3g} with all channels"
    doubt = "" if gain.low > 0 else ", so the test rows do not confirm it"
    return (
        f"For {target}, keep {sources}. Test MSE is {keep.mse:.3g}, against {keep.own_mse:.3g} from own history"
        f"{every}: a gain of {gain.value:z.1f}% (95% interval {gain.low:z.1f}% to {gain.high:z.1f}%){doubt}."
    )
