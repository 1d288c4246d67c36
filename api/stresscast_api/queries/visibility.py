"""Whose results a caller may see on a batch, which of them are ranked, and what each is called."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from stresscast_api.queries.arrays import BatchArrays, StoredScores, require_scores, result_id
from stresscast_api.queries.viewer import Viewer
from stresscast_domain.errors import NotFoundError
from stresscast_domain.layout import Layout
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_evaluator.ranking.entries import UNDECLARED, UNRANKED_SOURCES, Entry
from stresscast_evaluator.ranking.leaderboard import Ranking
from stresscast_evaluator.ranking.published import PAPER_SUITE
from stresscast_evaluator.scoring.metrics import LEVEL_PINBALL
from stresscast_evaluator.scoring.shocks import FAILED
from stresscast_evaluator.scoring.storage import has_laws
from stresscast_store.batches import Batch
from stresscast_store.submissions import IS_COUNTED, Submission, find_submissions
from stresscast_store.tables import results, submissions


def is_public(submission: Submission) -> bool:
    """Whether anyone may see it: it is a reference forecaster's, or its batch published it at closing."""
    return submission.account == REFERENCE_ACCOUNT or submission.counted


def why_unranked(submission: Submission, batch: Batch) -> str | None:
    """The reason why a submission has no rank, if there is one."""
    if submission.source in UNRANKED_SOURCES:
        return UNRANKED_SOURCES[submission.source]
    if submission.is_late(batch):
        return "It came after the batch closed."
    if batch.kind == "sealed" and submission.account == batch.suite_author:
        return "Its account wrote the suite."
    return None


@dataclass(frozen=True)
class VisibleResults:
    """The results that one account, or the public, sees on one batch: each model's last, in the order they came."""

    batch: Batch
    layout: Layout
    account: str | None
    submissions: list[Submission]
    source: StoredScores

    @cached_property
    def ranking(self) -> Ranking:
        """All of them."""
        return self.rank(self.submissions, lambda one: one.model)

    @cached_property
    def forecasters(self) -> list[Submission]:
        """The models that could be deployed, which leaves out the oracle and the informed forecaster."""
        return [one for one in self.submissions if one.source not in UNRANKED_SOURCES]

    @cached_property
    def trusted(self) -> list[Submission]:
        """What a joint test covers unless models are named: the references that came in time, and the caller's own.

        Another entrant's forecasts would move every figure in such a test.
        """
        return [one for one in self.forecasters if one.account == self.account or self._is_timely_reference(one)]

    def rank(self, chosen: Sequence[Submission], name_of: Callable[[Submission], str]) -> Ranking:
        """A ranking of some of the results."""
        entered = Counter(one.account for one in self.forecasters if not one.is_late(self.batch))
        entries = [
            Entry(
                id=result_id(one),
                submission=one.id,
                model=name_of(one),
                account=one.account,
                protocol=one.protocol or UNDECLARED,
                point=one.point,
                reduction=one.reduction,
                unranked=why_unranked(one, self.batch),
                models_entered=entered[one.account],
                levels=tuple(one.levels or ()),
                with_laws=has_laws(one.metrics or ()),
                has_failures=FAILED in (one.metrics or ()),
                by_level=LEVEL_PINBALL.name in (one.metrics or ()),
            )
            for one in chosen
        ]
        is_papers = self.batch.suite == PAPER_SUITE
        return Ranking(self.layout, entries, self.source, batch=self.batch.name, is_papers_suite=is_papers)

    def lookup(self, name: str) -> Submission | None:
        """By model name (the caller's own, then a reference), by id or `account/model`, or by a name that is unique."""
        named = self._by_model.get(name, [])
        preferred = (one for account in (self.account, REFERENCE_ACCOUNT) for one in named if one.account == account)
        return next(preferred, None) or self._by_full_name.get(name) or (named[0] if len(named) == 1 else None)

    def find(self, name: str) -> Submission:
        """`lookup`, or a refusal that lists the choices."""
        if found := self.lookup(name):
            return found
        choices = ", ".join(map(self.label, self.submissions[:30]))
        raise NotFoundError(f"No scored model that you may see on this batch is named {name!r}. There are: {choices}.")

    def timely(self, name: str) -> Submission | None:
        """A reference forecaster by its name, or `account/model`. No other account or late entry can stand in."""
        found = self._by_full_name.get(name) or self._by_full_name.get(f"{REFERENCE_ACCOUNT}/{name}")
        return None if found is None or found.is_late(self.batch) else found

    def label(self, submission: Submission) -> str:
        """The shortest name that `lookup` resolves to this submission."""
        spellings = (submission.model, f"{submission.account}/{submission.model}")
        return next((name for name in spellings if self.lookup(name) is submission), submission.id)

    @cached_property
    def _by_model(self) -> dict[str, list[Submission]]:
        by_model: dict[str, list[Submission]] = {}
        for one in self._timely_first:
            by_model.setdefault(one.model, []).append(one)
        return by_model

    @cached_property
    def _by_full_name(self) -> dict[str, Submission]:
        return {name: one for one in reversed(self._timely_first) for name in (one.id, f"{one.account}/{one.model}")}

    @property
    def _timely_first(self) -> list[Submission]:
        return sorted(self.submissions, key=lambda one: one.is_late(self.batch))

    def _is_timely_reference(self, submission: Submission) -> bool:
        return submission.account == REFERENCE_ACCOUNT and not submission.is_late(self.batch)


def visible_results(viewer: Viewer, batch: Batch, *, public: bool = False) -> VisibleResults:
    """What the caller sees on a batch that shows scores or, with `public`, what anyone does."""
    account, arrays = None if public else viewer.name, BatchArrays(viewer, require_scores(batch))

    def read() -> VisibleResults:
        visible = IS_COUNTED | submissions.c.account.in_([REFERENCE_ACCOUNT, account or REFERENCE_ACCOUNT])
        with viewer.database.read() as connection:
            found = find_submissions(
                connection, submissions.c.batch == batch.name, results.c.submission.is_not(None), visible
            )
        # On a sealed batch, a submission that was replaced never stands in for the one that counts.
        shown = (one for one in found if not (one.replaced and batch.kind == "sealed"))
        last = {(one.is_late(batch), one.account, one.model): one for one in shown}
        source = StoredScores(viewer.database, viewer.cache, batch.identity)
        return VisibleResults(
            batch, arrays.layout(), account, sorted(last.values(), key=lambda one: one.number), source
        )

    visible = viewer.cache.remember((batch.identity, "results", batch.revision, account), read)
    arrays.reserve_for_scores()
    return visible
