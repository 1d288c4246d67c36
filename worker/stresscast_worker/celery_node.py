"""A Celery worker: `python -m stresscast_worker.celery_node CONCURRENCY QUEUE ...`, started by `stresscast worker`."""

import os
import signal
import socket
import sys
import time
from functools import cache

from celery import signals

from stresscast_store.doorbell import WORK_TASK, CeleryDoorbell, celery_app
from stresscast_store.ledger import Queue
from stresscast_store.logs import configure_logging
from stresscast_store.settings import Settings
from stresscast_worker.execution import Executor
from stresscast_worker.scheduler import ring_for_waiting_jobs
from stresscast_worker.supervision import listen_to_parent

# Short jobs run back to back for this long, which saves a trip through Redis for each.
_SPELL_SECONDS = 1
SHUTDOWN_GRACE_SECONDS = 8


@cache
def _equipment() -> tuple[Executor, CeleryDoorbell]:
    settings = Settings.from_environment()
    return Executor(settings), CeleryDoorbell(settings.redis_url)


def work(queue: Queue) -> None:
    executor, doorbell = _equipment()
    end = time.monotonic() + _SPELL_SECONDS
    while time.monotonic() < end and (job := executor.run_next([queue])):
        if job.kind != "score":
            ring_for_waiting_jobs(doorbell, executor.database)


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
    listen_to_parent(on_ring=lambda: None, on_stop=_stop)
    name = f"{'-'.join(queues)}-{os.getpid()}@{socket.gethostname()}"
    options = ["--concurrency", concurrency, "--queues", ",".join(queues), "--hostname", name]
    quiet_peers = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.start(["--quiet", "--app", "stresscast_worker.celery_node", "worker", *options, *quiet_peers])


if __name__ == "__main__":
    main(*sys.argv[1:])
