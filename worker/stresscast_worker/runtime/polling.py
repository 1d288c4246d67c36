"""An embedded worker: `python -m stresscast_worker.runtime.polling QUEUE ...`, started by `stresscast serve`."""

import os
import sys
import threading

from stresscast_domain.views import Queue
from stresscast_store.ledger import LANES, QUEUES
from stresscast_store.logs import configure_logging
from stresscast_store.settings import Settings
from stresscast_worker.catalogue import Announcer
from stresscast_worker.runtime.executor import Executor
from stresscast_worker.runtime.scheduler import run_schedule
from stresscast_worker.runtime.supervisor import listen_to_parent, yield_if_studying

_POLL_SECONDS = 0.25


def main(queues: list[Queue]) -> None:
    """Run the jobs of one lane until the parent says to stop."""
    configure_logging()
    yield_if_studying(queues)
    executor = Executor(Settings.from_environment())
    woken = threading.Event()

    def stop() -> None:
        executor.hand_back()
        os._exit(0)

    listen_to_parent(on_notice=woken.set, on_stop=stop)
    if "cpu" in queues:
        announce = Announcer(list(QUEUES))
        announce(executor.database)
        threading.Thread(
            target=run_schedule, args=(executor.settings, threading.Event(), announce), daemon=True
        ).start()
    while True:
        woken.clear()
        if not executor.run_next(queues):
            woken.wait(_POLL_SECONDS)


if __name__ == "__main__":
    main([queue for lane in LANES for queue in lane if queue in sys.argv[1:]])
