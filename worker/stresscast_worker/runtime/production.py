"""`stresscast worker` and `stresscast scheduler`: Celery nodes under a supervisor that also runs the schedule."""

import signal
import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from stresscast_domain.views import Queue
from stresscast_store.database import Database, require_current_schema
from stresscast_store.ledger import QUEUES, lanes_of, processes_for
from stresscast_store.notifier import CeleryNotifier
from stresscast_store.settings import Settings
from stresscast_worker.catalogue import Announcer
from stresscast_worker.runtime.scheduler import notify_waiting_jobs, run_schedule
from stresscast_worker.runtime.supervisor import Supervised, stop_all


def default_queues() -> list[Queue]:
    """All queues, less `gpu` if torch is not installed."""
    return [queue for queue in QUEUES if queue != "gpu" or find_spec("torch")]


def run_workers(settings: Settings, queues: list[Queue], concurrency: int) -> None:
    """Run a Celery node for each lane of these queues, and the scheduler, until SIGTERM or SIGINT."""
    require_current_schema(Database(settings.database_url))
    module = "stresscast_worker.runtime.celery_worker"
    nodes = [Supervised(module, [str(processes_for(lane, concurrency)), *lane], {}) for lane in lanes_of(queues)]
    try:
        run_scheduler(settings, Announcer(queues))
    finally:
        stop_all(nodes, grace_seconds=10)


def run_scheduler(settings: Settings, *extra_steps: Callable[[Database], None]) -> None:
    """Run the schedule, and notify workers of waiting jobs, until SIGTERM or SIGINT."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    run_schedule(
        settings, stop, partial(notify_waiting_jobs, settings, CeleryNotifier(settings.redis_url)), *extra_steps
    )
