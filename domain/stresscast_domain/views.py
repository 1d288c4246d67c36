"""What the service says about its batches, submissions, jobs and accounts. Routes, pages and the client share these."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

import msgspec

from stresscast_domain.layout import BatchKind, Layout, ModelProtocol, PointKind
from stresscast_domain.likeness import Likeness
from stresscast_domain.reading import Reading
from stresscast_domain.study import Study

BatchState = Literal["building", "accepting", "held", "closed", "failed"]
SubmissionState = Literal["queued", "scoring", "withheld", "replaced", "scored", "failed"]
Source = Literal["forecasts", "onnx", "forecaster", "shipped", "informed", "oracle"]
SuiteState = Literal["checking", "ready", "refused"]
TwinState = Literal["fitting", "ready", "refused", "deleting"]
JobState = Literal["queued", "running", "done", "failed", "cancelled"]
Queue = Literal["score", "cpu", "gpu", "cpu-study", "gpu-study"]

Item = TypeVar("Item")


class Record(Mapping[str, Any]):
    """A dataclass that also reads as its JSON document: `batch.closed_at` is a time, and `batch["closed_at"]` text."""

    def __getitem__(self, name: str) -> Any:
        if name not in iter(self):
            raise KeyError(name)
        return msgspec.json.decode(msgspec.json.encode(getattr(self, name)))

    def __iter__(self) -> Iterator[str]:
        return (one.name for one in fields(self))  # type: ignore[arg-type]

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True)
class Page(Generic[Item]):
    """A part of a list that has `total` items."""

    items: list[Item]
    total: int
    offset: int


@dataclass(frozen=True)
class BatchSummary(Record):
    """`closing` is true from the moment submissions are refused until the results are published.

    `waiting_for` names what holds up a close. A sealed batch is `held` in a copy of the service that drew it.
    A `private` one is a twin's, and exists only for its account.
    """

    name: str
    suite: str
    kind: BatchKind
    state: BatchState
    closing: bool
    waiting_for: str | None
    error: str | None
    commitment: str | None
    jobs_pending: int
    jobs_failed: int
    jobs_done: int
    task_count: int | None
    horizons: list[int] | None
    seeds: list[int] | None
    pairs: int | None
    histories: bool
    secret_suite: bool
    plan: str | None
    created_at: datetime
    closes_at: datetime | None
    closed_at: datetime | None
    private: bool = field(default=False, kw_only=True)

    @property
    def pending(self) -> bool:
        """Whether any of its jobs has yet to end."""
        return self.jobs_pending > 0

    @property
    def shows_scores(self) -> bool:
        """Whether the batch has a leaderboard yet."""
        return self.state == "closed" or (self.state == "accepting" and self.kind == "open")


@dataclass(frozen=True)
class ReferenceRun:
    """How far a reference forecaster has got on a batch."""

    name: str
    submission: str
    state: SubmissionState
    progress: float
    error: str | None


@dataclass(frozen=True)
class BatchView(BatchSummary):
    """`layout`, `metrics` and `weights` are absent until the batch is built, and while its suite is secret."""

    forecasters: list[ReferenceRun]
    layout: Layout | None
    metrics: dict[str, str]
    weights: dict[str, str]


@dataclass(frozen=True)
class Disclosure:
    """All that is needed to draw a closed batch again. `key` is hexadecimal, and null for an open batch."""

    name: str
    kind: BatchKind
    commitment: str | None
    key: str | None
    generators_version: str | None
    definition: dict[str, Any]
    seeds: list[int] | None
    pairs: int | None
    histories: bool
    layout: Layout


@dataclass(frozen=True, kw_only=True)
class SubmissionView:
    """`withheld` means stored until the batch closes, and `replaced` that a later one of its model counts instead.

    `reading` says how an uploaded file was read.
    """

    id: str
    state: SubmissionState
    progress: float
    error: str | None
    batch: str
    account: str
    model: str
    protocol: ModelProtocol | None
    point: PointKind
    source: Source
    reduction: str | None
    late: bool
    sha256: str | None
    reading: dict[str, Any] | None
    provenance: dict[str, str] | None
    evaluator_version: int | None
    created_at: datetime

    @property
    def pending(self) -> bool:
        """Whether a worker has yet to run or score it."""
        return self.state in ("queued", "scoring")


@dataclass(frozen=True)
class DryRun(Record):
    """The file would be accepted. Nothing was stored."""

    model: str
    reading: dict[str, Any]
    state: str = "checked"


@dataclass(frozen=True)
class JobView(Record):
    """A job. A queued one has an `error` only while something that is not its fault holds it up."""

    id: int
    kind: str
    queue: Queue
    account: str
    batch: str | None
    submission: str | None
    model: str | None
    state: JobState
    attempt: int
    progress: float
    result: Any
    error: str | None
    created_at: datetime
    finished_at: datetime | None

    @property
    def may_be_cancelled(self) -> bool:
        """Whether jobs of its kind may be. Half a close or half a deletion would leave a batch in no known state.

        A twin's fit is what deletes its uploaded series.
        """
        return self.kind not in ("close", "score", "fit_twin") and not self.kind.startswith("delete_")

    @property
    def may_be_retried(self) -> bool:
        """Whether it has stopped and may run again. A deletion must be asked for afresh."""
        return self.state in ("failed", "cancelled") and not self.kind.startswith("delete_")

    @property
    def pending(self) -> bool:
        """Whether it has yet to end."""
        return self.state in ("queued", "running")


@dataclass(frozen=True)
class ModelView:
    """One of an account's models, with the SHA-256 of its ONNX file if it has one."""

    account: str
    name: str
    protocol: ModelProtocol | None
    point: PointKind
    onnx_sha256: str | None
    created_at: datetime


@dataclass(frozen=True)
class DatasetView:
    """An uploaded series. `notes` state every rule that was applied in reading the file."""

    id: str
    name: str
    created_at: datetime
    rows: int
    names: list[str]
    step_seconds: float | None
    notes: list[str]
    reading: Reading | None  # None for a data set that release 0.1.0 stored
    categories: tuple[str, ...] = ()  # of its text columns; a study may keep them as sources


@dataclass(frozen=True)
class StudyView:
    """A channel study, with its results in `study` once it is done."""

    id: str
    dataset: str | None
    system: str | None
    settings: dict[str, Any]
    job: int
    created_at: datetime
    state: JobState
    progress: float
    error: str | None
    study: Study | None = None

    @property
    def pending(self) -> bool:
        """Whether it has yet to end."""
        return self.state in ("queued", "running")


@dataclass(frozen=True)
class SuiteView(Record):
    """A suite. Only its author sees an uploaded one's details, until a batch of it shows scores.

    `notes` say how a donor's file was read, in the answer to its upload.
    """

    name: str
    author: str | None = None
    state: SuiteState = "ready"
    error: str | None = None
    description: str | None = None
    length: int | None = None
    context: int | None = None
    horizons: list[int] | None = None
    origins: list[int] | None = None
    scale_band: float | None = None
    sealable: bool | None = None
    why_not_sealable: str | None = None
    mechanisms: list[dict[str, Any]] | None = None
    notes: list[str] | None = None

    @property
    def pending(self) -> bool:
        """Whether a worker has yet to check it."""
        return self.state == "checking"


@dataclass(frozen=True)
class TwinView(Record):
    """A twin of an account's series. `id` is also the name of its private batch, and `name` the account's label.

    `size` is the bytes that it takes of the quota. `offered_as` names the suites in which admins may seal it.
    The fields from `likeness` on are None until it is ready, and a list of twins leaves out the likeness's portrait.
    """

    id: str
    name: str
    state: TwinState
    error: str | None
    size: int
    created_at: datetime
    offered_as: list[str]
    likeness: Likeness | None = None
    description: str | None = None
    contents: str | None = None
    notes: list[str] | None = None

    @property
    def pending(self) -> bool:
        """Whether a worker has yet to fit or to delete it."""
        return self.state in ("fitting", "deleting")


@dataclass(frozen=True)
class ForecasterView(Record):
    """A reference forecaster. `unavailable` says why it cannot run, and `warning` why it would be slow."""

    name: str
    protocol: ModelProtocol
    point: PointKind
    description: str
    queue: Queue
    needs_histories: bool
    reduction: str | None
    unavailable: str | None
    warning: str | None = None


@dataclass(frozen=True)
class PlanSummary:
    """A locked plan."""

    name: str
    sha256: str
    locked_at: datetime
