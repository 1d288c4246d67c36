"""A Celery worker. `stresscast worker` runs this module with the arguments CONCURRENCY QUEUE ..."""

import os
import signal
import socket
import sys
import time
from functools import cache

from celery import signals

from stresscast_domain.views import Queue
from stresscast_store.logs import configure_logging
from stresscast_store.notifier import WORK_TASK, CeleryNotifier, celery_app
from stresscast_store.settings import Settings
from stresscast_worker.runtime.executor import Executor
from stresscast_worker.runtime.scheduler import notify_waiting_jobs
from stresscast_worker.runtime.supervisor import listen_to_parent, yield_if_studying

# Short jobs run back to back for this long, which saves a trip through Redis for each.
_SPELL_SECONDS = 1
SHUTDOWN_GRACE_SECONDS = 8


@cache
def _equipment() -> tuple[Executor, CeleryNotifier]:
    settings = Settings.from_environment()
    return Executor(settings), CeleryNotifier(settings.redis_url)


def work(queue: Queue) -> None:
    """Answer a notice: run the jobs that the ledger has for this queue."""
    executor, notifier = _equipment()
    end = time.monotonic() + _SPELL_SECONDS
    while time.monotonic() < end and (job := executor.run_next([queue])):
        if job.kind != "score":
            notify_waiting_jobs(notifier, executor.database)


def _set_up_logging(**_: object) -> None:
    configure_logging()


app = celery_app(Settings.from_environment().redis_url)
app.task(name=WORK_TASK, shared=False)(work)
signals.setup_logging.connect(_set_up_logging)


def _stop() -> None:
    """Let a short job finish. A long one is cut off with the whole pool, and its lease brings it back."""
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SHUTDOWN_GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(concurrency: str, *queues: str) -> None:
    """Serve the queues of one lane until the parent says to stop."""
    yield_if_studying(queues)
    listen_to_parent(on_notice=lambda: None, on_stop=_stop)
    name = f"{'-'.join(queues)}-{os.getpid()}@{socket.gethostname()}"
    options = ["--concurrency", concurrency, "--queues", ",".join(queues), "--hostname", name]
    quiet_peers = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.start(["--quiet", "--app", "stresscast_worker.runtime.celery_worker", "worker", *options, *quiet_peers])


if __name__ == "__main__":
    main(*sys.argv[1:])
