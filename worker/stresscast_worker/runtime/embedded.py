"""The workers of `stresscast serve`, seen from the API's process, which must import no generator."""

import os
import subprocess
import sys

from stresscast_domain.errors import UnavailableError
from stresscast_domain.views import Queue
from stresscast_store.ledger import LANES, processes_for
from stresscast_worker.runtime.supervisor import Supervised, stop_all


def migrate_in_child(database_url: str) -> None:
    """Migrate in another process, since that opens the vault, which the API's process never does."""
    command = [sys.executable, "-P", "-m", "stresscast_migrations"]
    if subprocess.run(command, env={**os.environ, "STRESSCAST_DATABASE_URL": database_url}, check=False).returncode:
        raise UnavailableError("The database could not be brought up to date, and was left as it was.")


class EmbeddedWorkers:
    """The workers of each lane. To the API they are its notifier."""

    def __init__(self, database_url: str) -> None:
        environment = {"STRESSCAST_DATABASE_URL": database_url}
        self._workers = {
            Supervised("stresscast_worker.runtime.polling", lane, environment): lane
            for lane in LANES
            for _ in range(processes_for(lane, 1))
        }

    def notify(self, queue: Queue) -> None:
        """Wake the workers of this queue."""
        for worker, lane in self._workers.items():
            if queue in lane:
                worker.notify()

    def works(self) -> bool:
        """Always true: a pipe needs no server."""
        return True

    def stop(self) -> None:
        """End the workers, which hand back their jobs."""
        stop_all(list(self._workers), grace_seconds=10)
