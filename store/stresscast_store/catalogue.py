"""What the workers can do. They publish it, since the API may import neither generators nor forecasters."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from stresscast_domain.forecaster_names import parse_forecaster_name
from stresscast_domain.views import Queue
from stresscast_store.clock import now
from stresscast_store.tables import workers

HEARTBEAT_SECONDS = 5
_ALIVE_FOR = timedelta(seconds=6 * HEARTBEAT_SECONDS)


@dataclass(frozen=True)
class Catalogue:
    """The built-in suites and reference forecasters, by name."""

    suites: dict[str, dict[str, Any]]
    # A forecaster's `unavailable` is None if any worker can run it, else the cause and its cure.
    forecasters: dict[str, dict[str, Any]]
    # The queues that a live worker serves.
    served: set[Queue]

    def named(self, name: str) -> dict[str, Any]:
        """The forecaster behind a name, which may carry settings after `@`."""
        return self.forecasters[parse_forecaster_name(name, self.forecasters).stem]


def announce(connection: Connection, worker: str, queues: list[Queue], offer: dict[str, Any]) -> None:
    """Record that a worker is alive, and what it can do."""
    connection.execute(delete(workers).where((workers.c.name == worker) | (workers.c.seen_at < now() - _ALIVE_FOR)))
    connection.execute(insert(workers), {"name": worker, "queues": queues, "catalogue": offer, "seen_at": now()})


def read_catalogue(connection: Connection) -> Catalogue:
    """What the workers have announced. While all are down their last word stands, so batches can still be asked for."""
    catalogue = Catalogue({}, {}, set())
    for worker in connection.execute(select(workers).order_by(workers.c.seen_at)):
        if worker.seen_at > now() - _ALIVE_FOR:
            catalogue.served.update(worker.queues)
        catalogue.suites.update({suite["name"]: suite for suite in worker.catalogue["suites"]})
        for forecaster in worker.catalogue["forecasters"]:
            known = catalogue.forecasters.get(forecaster["name"])
            if known is None or known["unavailable"]:
                catalogue.forecasters[forecaster["name"]] = forecaster
    return catalogue
