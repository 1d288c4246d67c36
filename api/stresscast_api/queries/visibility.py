"""Whose results a viewer may see on a batch, and which of them are ranked."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from cachetools import LRUCache, cached

from stresscast_api.cache import Stored
from stresscast_domain.arrays import MetricScores
from stresscast_domain.errors import ConflictError, NotFoundError
from stresscast_evaluator.ranking.leaderboard import Entry, Ranker, Roster
from stresscast_store.batches import REFERENCE_ACCOUNT, Batch
from stresscast_store.database import Database
from stresscast_store.submissions import SELECT_SUBMISSIONS, Submission
from stresscast_store.tables import results, submissions

UNDECLARED = "undeclared"


def is_late(submission: Submission, batch: Batch) -> bool:
    return batch.cutoff is not None and submission.number > batch.cutoff


def is_public(submission: Submission, batch: Batch) -> bool:
    """An open batch can be gamed, so only a sealed one makes outside models public, and only when it closes."""
    if submission.account == REFERENCE_ACCOUNT:
        return True
    return batch.kind == "sealed" and batch.closed and not is_late(submission, batch)


def why_unranked(submission: Submission, batch: Batch) -> str | None:
    if submission.source == "oracle":
        return "It is the oracle."
    if submission.source == "informed":
        return "It knows the suite's processes."
    if is_late(submission, batch):
        return "It came after the batch closed."
    if batch.kind == "sealed" and submission.account == batch.suite_author:
        return "Its account wrote the suite."
    return None


def require_built(batch: Batch) -> Batch:
    if not batch.built:
        raise ConflictError(f"Batch {batch.name!r} is not built. Its state is at /v1/batches/{batch.name}.")
    return batch


def require_scores(batch: Batch) -> Batch:
    if not require_built(batch).shows_scores:
        raise ConflictError(f"Batch {batch.name!r} is sealed, and shows no figure until it closes.")
    return batch


def entry_id(submission: Submission) -> str:
    """It changes when the submission is scored again, as the ranker's caches require."""
    return f"{submission.id}/{submission.evaluator_version}"


@dataclass(frozen=True)
class Field:
    """The results that one viewer sees on one batch: each model's last submission."""

    batch: Batch
    viewer: str | None
    entries: dict[str, Submission]
    ranker: Ranker

    @cached_property
    def roster(self) -> Roster:
        return self._roster_of(list(self.entries.values()), lambda entry: entry.model)

    @cached_property
    def forecasters(self) -> list[Submission]:
        """The models that could be deployed, which leaves out the oracle and the informed forecaster."""
        return [entry for entry in self.entries.values() if entry.source not in ("oracle", "informed")]

    @cached_property
    def forecasters_roster(self) -> Roster:
        """Its answers name no account, so models that share a name go by their labels."""
        uses = Counter(entry.model for entry in self.entries.values())
        return self._roster_of(
            self.forecasters, lambda entry: self.label(entry) if uses[entry.model] > 1 else entry.model
        )

    @cached_property
    def models_entered(self) -> Counter[str]:
        return Counter(entry.account for entry in self.forecasters if not is_late(entry, self.batch))

    def lookup(self, name: str) -> Submission | None:
        """By `account/model`, submission id, or model name: the viewer's own first, then a reference, then anyone's."""
        entries = self.entries.values()
        spelled = [entry for entry in entries if name in (entry.id, f"{entry.account}/{entry.model}")]
        named = [entry for entry in entries if entry.model == name]
        own = [entry for entry in named if entry.account == self.viewer]
        reference = [entry for entry in named if entry.account == REFERENCE_ACCOUNT]
        return next(iter(own or reference or spelled or (named if len(named) == 1 else [])), None)

    def counted(self, name: str) -> Submission | None:
        """A reference forecaster's name or `account/model`, which no other account or late entry can stand in for."""
        counted = (entry for entry in self.entries.values() if not is_late(entry, self.batch))
        spellings = (name, f"{REFERENCE_ACCOUNT}/{name}")
        return next((entry for entry in counted if f"{entry.account}/{entry.model}" in spellings), None)

    def find(self, name: str) -> Submission:
        if found := self.lookup(name):
            return found
        choices = ", ".join(self.label(entry) for entry in list(self.entries.values())[:30])
        raise NotFoundError(f"No scored model that you may see on this batch is named {name!r}. There are: {choices}.")

    def label(self, entry: Submission) -> str:
        """The shortest name that `lookup` resolves to this entry."""
        spellings = (entry.model, f"{entry.account}/{entry.model}")
        return next((name for name in spellings if self.lookup(name) is entry), entry.id)

    def _roster_of(self, entries: list[Submission], name_of: Callable[[Submission], str]) -> Roster:
        return self.ranker.roster(
            [
                Entry(
                    entry_id(entry),
                    name_of(entry),
                    entry.protocol or UNDECLARED,
                    ranked=why_unranked(entry, self.batch) is None,
                    levels=tuple(entry.levels or ()),
                )
                for entry in entries
            ]
        )


class Standings:
    def __init__(self, database: Database, stored: Stored) -> None:
        self._database = database
        self._stored = stored
        self._ranker_of = cached(LRUCache(8), condition=threading.Condition())(self._new_ranker)
        self.field = cached(
            LRUCache(256),
            key=lambda batch, viewer: (batch.name, batch.revision, viewer),
            condition=threading.Condition(),
        )(self._read_field)

    def informed(self, batch: Batch) -> Submission | None:
        """The informed forecaster's result, against which a report measures removable distance."""
        its_own = SELECT_SUBMISSIONS.where(submissions.c.batch == batch.name, submissions.c.source == "informed")
        with self._database.read() as connection:
            row = connection.execute(its_own.where(submissions.c.account == REFERENCE_ACCOUNT)).first()
        return Submission(*row) if row and row.evaluator_version is not None else None

    def _read_field(self, batch: Batch, viewer: str | None) -> Field:
        scored = SELECT_SUBMISSIONS.where(submissions.c.batch == batch.name, results.c.submission.is_not(None))
        with self._database.read() as connection:
            rows = connection.execute(scored.order_by(submissions.c.number)).all() if batch.shows_scores else []
        last = {
            (is_late(entry, batch), entry.account, entry.model): entry
            for entry in (Submission(*row) for row in rows)
            if entry.account == viewer or is_public(entry, batch)
        }
        entries = {entry_id(entry): entry for entry in last.values()}
        ranker, known = self._ranker_of(batch.name)
        known.update(entries)
        return Field(batch, viewer, entries, ranker)

    def _new_ranker(self, batch: str) -> tuple[Ranker, dict[str, Submission]]:
        known: dict[str, Submission] = {}

        def load_means(ids: Sequence[str], metric: str) -> list[MetricScores]:
            return self._stored.load("means", [known[name] for name in ids], metric)

        def load_scores(name: str, metric: str) -> MetricScores:
            return self._stored.load("scores", [known[name]], metric)[0]

        return Ranker(self._stored.layout(batch), load_means, load_scores), known
