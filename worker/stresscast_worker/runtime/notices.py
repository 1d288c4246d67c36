"""What a process of a Celery worker does when it gets a notice."""

import time
from functools import cache

from stresscast_domain.views import Queue
from stresscast_store.notifier import CeleryNotifier
from stresscast_store.settings import Settings
from stresscast_worker.runtime.executor import Executor
from stresscast_worker.runtime.scheduler import notify_waiting_jobs

# Short jobs run back to back for this long, which saves a trip through Redis for each.
_SPELL_SECONDS = 1


@cache
def _equipment() -> tuple[Executor, CeleryNotifier]:
    settings = Settings.from_environment()
    return Executor(settings), CeleryNotifier(settings.redis_url)


def answer_notice(queue: Queue) -> None:
    """Run the jobs that the ledger has for this queue."""
    executor, notifier = _equipment()
    end = time.monotonic() + _SPELL_SECONDS
    while time.monotonic() < end and (job := executor.run_next([queue])):
        if job.kind != "score":
            notify_waiting_jobs(executor.settings, notifier, executor.database)
