"""Running one job from the ledger. Celery and the embedded worker share this."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from stresscast_domain.errors import StresscastError
from stresscast_domain.views import Queue
from stresscast_store import ledger, logs
from stresscast_store.database import OUTAGES, Database, is_disk_full
from stresscast_store.ledger import Job
from stresscast_store.quota import DISK_FULL
from stresscast_store.settings import Settings
from stresscast_worker.context import JobContext, NotYet
from stresscast_worker.jobs import JOBS

_NOT_YET_SECONDS = 0.2
_PAUSE_AFTER_FAULT_SECONDS = 1
_PAUSE_FOR_DISK_SECONDS = 3


class Executor:
    """Claims jobs and runs them, one at a time."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url, vault=True)
        self._held: Job | None = None

    def run_next(self, queues: Sequence[Queue]) -> Job | None:
        """Claim a job and run it. Returns None if there is none, or if the database is away."""
        try:
            with self.database.write() if ledger.are_studies(queues) else self.database.read() as connection:
                job = ledger.claim(connection, queues, self.settings.lease_seconds, self.settings.max_running_studies)
        except OUTAGES as error:
            logs.log("disk full" if is_disk_full(error) else "claim failed", failed=True)
            return None
        if job:
            self.run(job)
        return job

    def run(self, job: Job) -> None:
        """Run a claimed job, and record how it ended."""
        self._held = job
        logs.request_id.set(job.request_id)
        start = time.perf_counter()
        try:
            state = self._attempt(JobContext(job, self.database, self.settings))
        except Exception as error:
            if is_disk_full(error):
                state = "postponed"
                self._wait_for_disk(job)
            else:
                state = "broken"
                logs.log("job broke off", failed=True, job=job.id, kind=job.kind)
                with suppress(*OUTAGES), self.database.write() as connection:
                    ledger.abandon(connection, job, _PAUSE_AFTER_FAULT_SECONDS)
        if state != "postponed":
            seconds = round(time.perf_counter() - start, 4)
            logs.log("job", job=job.id, kind=job.kind, attempt=job.attempt, state=state, seconds=seconds)
        logs.request_id.set(None)
        self._held = None

    def hand_back(self) -> None:
        """Let another worker take the present job at once, before a shutdown."""
        if job := self._held:
            with suppress(*OUTAGES), self.database.write() as connection:
                ledger.postpone(connection, job)

    def _attempt(self, context: JobContext) -> str:
        job = context.job
        try:
            with self._renewing_lease(context):
                outcome = JOBS[job.kind](context)
            with self.database.write() as connection:
                if not ledger.finish(connection, job, outcome.result):
                    return "superseded"
                outcome.effects(connection)
        except NotYet as wait:
            with self.database.write() as connection:
                ledger.postpone(connection, job, _NOT_YET_SECONDS, wait.queue)
            return "postponed"
        except StresscastError as error:
            with self.database.write() as connection:
                ledger.fail(connection, job, str(error))
            return "failed"
        return "done"

    def _wait_for_disk(self, job: Job) -> None:
        """Hand the job back with the cause, as soon as there is room to write even that. It is no loss of the job's."""
        logs.log("disk full", failed=True, job=job.id, kind=job.kind)
        while True:
            with suppress(*OUTAGES):
                with self.database.write() as connection:
                    ledger.postpone(connection, job, _PAUSE_FOR_DISK_SECONDS, reason=DISK_FULL)
                return
            time.sleep(_PAUSE_AFTER_FAULT_SECONDS)

    @contextmanager
    def _renewing_lease(self, context: JobContext) -> Iterator[None]:
        finished = threading.Event()
        threading.Thread(target=self._renew_until, args=(finished, context), daemon=True).start()
        try:
            yield
        finally:
            finished.set()

    def _renew_until(self, finished: threading.Event, context: JobContext) -> None:
        job, limit = context.job, self.settings.max_job_seconds
        deadline = time.monotonic() + limit
        while not finished.wait(min(1, self.settings.lease_seconds / 4)):
            with suppress(*OUTAGES):
                with self.database.write() as connection:
                    if time.monotonic() > deadline:
                        ledger.fail(connection, job, f"The job ran past the limit of {limit:g} seconds.")
                    held = ledger.renew(connection, job, self.settings.lease_seconds, context.progress)
                if not held and not finished.is_set():
                    # Native code cannot be interrupted, so the process ends and its supervisor starts another.
                    logs.log("job withdrawn", job=job.id, kind=job.kind)
                    os._exit(1)
