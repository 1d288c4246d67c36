"""A Celery worker. `stresscast worker` runs this module with the arguments CONCURRENCY QUEUE ..."""

import os
import signal
import socket
import sys
import time

from celery import signals

from stresscast_domain.views import Queue
from stresscast_store.logs import configure_logging
from stresscast_store.notifier import WORK_TASK, celery_app
from stresscast_store.settings import Settings
from stresscast_worker.runtime.supervisor import listen_to_parent, yield_if_studying

SHUTDOWN_GRACE_SECONDS = 8


def work(queue: Queue) -> None:
    """Answer a notice. Only a process that gets one loads the jobs' code, which its node and idle lanes never need."""
    from stresscast_worker.runtime.notices import answer_notice

    answer_notice(queue)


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
