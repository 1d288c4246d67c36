"""What this worker offers: its part of the catalogue that the API lists."""

import socket
import time
from typing import Any

import msgspec

import stresscast_generators as generators
from stresscast_domain.views import Queue
from stresscast_forecasters import registry
from stresscast_forecasters.gpu import gpu_problem
from stresscast_store.catalogue import HEARTBEAT_SECONDS, announce
from stresscast_store.database import Database
from stresscast_store.logs import log


def describe_suite(suite: generators.Suite) -> dict[str, Any]:
    """Describe a suite, with the smallest layout of each kind, against which the API checks plans."""
    layouts = {"open": generators.open_layout(suite, [0])}
    if suite.why_not_sealable is None:
        layouts["sealed"] = generators.sealed_layout(suite, 2, False)
    return {**suite.describe(), "layouts": msgspec.to_builtins(layouts)}


def describe_forecasters(queues: list[Queue]) -> list[dict[str, Any]]:
    """Describe every reference forecaster, with what would stop it or slow it on a worker that serves `queues`."""
    unserved = "No worker serves the {0} queue. Start one: stresscast worker --queues {0}"
    return [
        {
            "name": reference.name,
            "protocol": reference.protocol,
            "point": reference.point,
            "description": reference.description,
            "queue": reference.queue,
            "needs_histories": reference.needs_histories,
            "reduction": reference.reduction({}),
            "unavailable": reference.unavailable()
            or (None if reference.queue in queues else unserved.format(reference.queue)),
            "warning": gpu_problem() if reference.queue == "gpu" and "gpu" in queues else None,
        }
        for reference in registry.REFERENCES.values()
    ]


class Announcer:
    """Publishes this worker's catalogue, and repeats it as a heartbeat."""

    def __init__(self, queues: list[Queue]) -> None:
        self._queues = queues
        self._name = f"{socket.gethostname()} {'+'.join(queues)}"
        self._suites = [describe_suite(suite) for suite in generators.builtin_suites()]
        self._next_beat = 0.0
        if "gpu" in queues and (problem := gpu_problem()):
            log("gpu unusable", cause=problem)

    def __call__(self, database: Database) -> None:
        if time.monotonic() >= self._next_beat:
            offer = {"suites": self._suites, "forecasters": describe_forecasters(self._queues)}
            with database.write() as connection:
                announce(connection, self._name, self._queues, offer)
            self._next_beat = time.monotonic() + HEARTBEAT_SECONDS
