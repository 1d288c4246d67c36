"""`stresscast worker` and `stresscast scheduler`: Celery nodes under a supervisor that also makes the rounds."""

import signal
import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from stresscast_store.database import Database, require_current_schema
from stresscast_store.ledger import QUEUES, Queue
from stresscast_store.notifier import CeleryNotifier
from stresscast_store.settings import Settings
from stresscast_worker.catalogue import Announcer
from stresscast_worker.runtime.scheduler import make_rounds, notify_waiting_jobs
from stresscast_worker.runtime.supervisor import Supervised, stop_all


def default_queues() -> list[Queue]:
    """Without torch a worker leaves the `gpu` queue to one that has it."""
    return [queue for queue in QUEUES if queue != "gpu" or find_spec("torch")]


def run_workers(settings: Settings, queues: list[Queue], concurrency: int) -> None:
    """Scoring gets a node of its own, so that it never waits behind a long job."""
    require_current_schema(Database(settings.database_url))
    long_queues = [queue for queue in queues if queue != "score"]
    node = partial(Supervised, "stresscast_worker.runtime.celery_worker", environment={})
    nodes = [node([str(concurrency), *long_queues])] if long_queues else []
    if "score" in queues:
        nodes.append(node([str(concurrency), "score"]))
    try:
        run_scheduler(settings, Announcer(queues))
    finally:
        stop_all(nodes, grace_seconds=10)


def run_scheduler(settings: Settings, *extra_steps: Callable[[Database], None]) -> None:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    make_rounds(settings, stop, partial(notify_waiting_jobs, CeleryNotifier(settings.redis_url)), *extra_steps)
