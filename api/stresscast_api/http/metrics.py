"""Prometheus metrics: this process's requests, and the ledger as the database has it."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from stresscast_store.catalogue import read_catalogue
from stresscast_store.clock import now
from stresscast_store.database import OUTAGES, Database
from stresscast_store.ledger import QUEUES
from stresscast_store.tables import jobs

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}


class Metrics:
    """The metrics of one API process."""

    def __init__(self, database: Database) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_LedgerCollector(database))
        ProcessCollector(registry=self._registry)
        labels = ["method", "route", "status"]
        self._requests = Histogram("stresscast_request_seconds", "Time to answer", labels, registry=self._registry)

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        """Record one answered request."""
        self._requests.labels(method if method in _METHODS else "other", route, status).observe(seconds)

    def render(self) -> bytes:
        """All metrics, in Prometheus's text format."""
        return generate_latest(self._registry)


class _LedgerCollector(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = GaugeMetricFamily("stresscast_jobs", "Jobs in the ledger", labels=["queue", "state"])
        ages = GaugeMetricFamily("stresscast_oldest_queued_job_seconds", "Age of the oldest", labels=["queue"])
        served = GaugeMetricFamily("stresscast_queue_served", "1 if a live worker serves it", labels=["queue"])
        groups = select(jobs.c.queue, jobs.c.state, func.count(), func.min(jobs.c.created_at))
        database_up = 0
        with suppress(*OUTAGES), self._database.read() as connection:
            for queue, state, count, oldest in connection.execute(groups.group_by(jobs.c.queue, jobs.c.state)):
                counts.add_metric([queue, state], count)
                if state == "queued":
                    ages.add_metric([queue], (now() - oldest).total_seconds())
            live = read_catalogue(connection).served
            for queue in QUEUES:
                served.add_metric([queue], queue in live)
            database_up = 1
        yield GaugeMetricFamily("stresscast_database_up", "1 if the database answers", database_up)
        yield from (counts, ages, served)
