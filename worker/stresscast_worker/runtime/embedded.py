"""The workers of `stresscast serve`, seen from the API's process, which must import no generator."""

import os
import subprocess
import sys

from stresscast_domain.errors import UnavailableError
from stresscast_store.ledger import QUEUES, Queue
from stresscast_worker.runtime.supervisor import Supervised, stop_all


def migrate_in_child(database_url: str) -> None:
    """Migrating opens the vault, which the API's process never does."""
    command = [sys.executable, "-P", "-m", "stresscast_migrations"]
    if subprocess.run(command, env={**os.environ, "STRESSCAST_DATABASE_URL": database_url}, check=False).returncode:
        raise UnavailableError("The database could not be brought up to date, and was left as it was.")


class EmbeddedWorkers:
    """One worker for everything and one for scoring alone. To the API they are its notifier."""

    def __init__(self, database_url: str) -> None:
        environment = {"STRESSCAST_DATABASE_URL": database_url}
        self._general = Supervised("stresscast_worker.runtime.polling", list(QUEUES), environment)
        self._scorer = Supervised("stresscast_worker.runtime.polling", ["score"], environment)

    def notify(self, queue: Queue) -> None:
        (self._scorer if queue == "score" else self._general).notify()

    def works(self) -> bool:
        return True

    def stop(self) -> None:
        stop_all([self._general, self._scorer], grace_seconds=10)
