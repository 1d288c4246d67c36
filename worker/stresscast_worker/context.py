"""What a job's function is given, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from stresscast_domain.views import Queue
from stresscast_store.batches import Batch, get_batch
from stresscast_store.database import Database
from stresscast_store.ledger import Job
from stresscast_store.settings import Settings
from stresscast_store.submissions import Submission, get_submission


@dataclass
class JobContext:
    """A claimed job, with the database and settings of its worker."""

    job: Job
    database: Database
    settings: Settings
    progress: float = 0.0

    def batch(self) -> Batch:
        """The job's batch, as it stands now."""
        with self.database.read() as connection:
            return get_batch(connection, str(self.job.batch))

    def submission(self) -> Submission:
        """The job's submission, as it stands now."""
        with self.database.read() as connection:
            return get_submission(connection, str(self.job.submission))

    def report_progress(self, done: float, total: float) -> None:
        """Note how far the job has got. Users see it when the lease is next renewed."""
        self.progress = done / total


@dataclass(frozen=True)
class Outcome:
    """A job computes first and writes last: `effects` run in the transaction that marks it done, so exactly once."""

    effects: Callable[[Connection], None] = lambda connection: None
    result: object = None


class NotYet(Exception):
    """The job waits for something else, and should be run again shortly, from `queue` if one is given."""

    def __init__(self, queue: Queue | None = None) -> None:
        self.queue = queue
