"""What a ranking knows of each submission, and where it finds the scores."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from stresscast_domain.arrays import Floats, MetricScores, Scores
from stresscast_domain.layout import PointKind
from stresscast_evaluator.scoring.scorer import LeadMeans, lead_means

UNDECLARED = "undeclared"
# Why the rows from these sources have no rank. Nobody could deploy them.
UNRANKED_SOURCES: Mapping[str, str] = {"oracle": "It is the oracle.", "informed": "It knows the suite's processes."}


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A scored submission. Arrays are remembered under its `id`, which must always stand for the same scores."""

    id: str
    submission: str = ""  # its id on a server
    model: str
    account: str = ""
    protocol: str = UNDECLARED
    point: PointKind = "mean"
    reduction: str | None = None
    unranked: str | None = None  # the reason, if it has no rank
    models_entered: int = 1  # by its account
    levels: tuple[float, ...] = ()  # of the quantiles that it sent
    with_laws: bool = True  # False if it was scored against the oracle's mean and variance alone
    has_failures: bool = False  # whether it left some task with a gap unanswered
    by_level: bool = True  # False if its quantiles were scored without keeping their levels apart


class ScoreSource(Protocol):
    """The scores of one batch's entries. A `metric` here is always a stored one."""

    def means(self, ids: Sequence[str], metric: str) -> Iterable[LeadMeans]:
        """Load these entries' lead means together, in this order. They need no cache."""

    def scores(self, id: str, metric: str) -> MetricScores:
        """Load one entry's scores, or find them in a cache."""

    def remember(self, key: Hashable, make: Callable[[], Floats]) -> Floats:
        """Return the array kept under `key`, or else `make()`. Anything may be forgotten at any time.

        Keys are small, and unique within the batch. Arrays own their memory and are never written to.
        `make` may call `means`, `scores` and `remember` with another key.
        """


@dataclass(frozen=True, eq=False)
class ScoresInMemory:
    """The score source of a run in this process."""

    by_id: Mapping[str, Scores]

    def means(self, ids: Sequence[str], metric: str) -> Iterable[LeadMeans]:
        """Average these entries' scores over replicates."""
        return [lead_means({metric: self.scores(id, metric)})[metric] for id in ids]

    def scores(self, id: str, metric: str) -> MetricScores:
        """Look up one entry's scores."""
        return self.by_id[id][metric]

    def remember(self, key: Hashable, make: Callable[[], Floats]) -> Floats:
        """Make the array every time, since there is no database to spare."""
        return make()
