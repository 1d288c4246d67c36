"""An embedded worker: `python -m stresscast_worker.runtime.polling QUEUE ...`, started by `stresscast serve`."""

import os
import sys
import threading

from stresscast_store.ledger import QUEUES, Queue
from stresscast_store.logs import configure_logging
from stresscast_store.settings import Settings
from stresscast_worker.catalogue import Announcer
from stresscast_worker.runtime.executor import Executor
from stresscast_worker.runtime.scheduler import make_rounds
from stresscast_worker.runtime.supervisor import listen_to_parent

_POLL_SECONDS = 0.25


def main(queues: list[Queue]) -> None:
    configure_logging()
    executor = Executor(Settings.from_environment())
    rung = threading.Event()

    def stop() -> None:
        executor.hand_back()
        os._exit(0)

    listen_to_parent(on_notice=rung.set, on_stop=stop)
    if "cpu" in queues:
        announce = Announcer(queues)
        announce(executor.database)
        threading.Thread(target=make_rounds, args=(executor.settings, threading.Event(), announce), daemon=True).start()
    while True:
        rung.clear()
        if not executor.run_next(queues):
            rung.wait(_POLL_SECONDS)


if __name__ == "__main__":
    main([queue for queue in QUEUES if queue in sys.argv[1:]])
