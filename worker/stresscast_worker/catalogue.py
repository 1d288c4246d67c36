"""What this worker offers: its part of the catalogue that the API lists."""

import socket
import time
from typing import Any

import msgspec

import stresscast_generators as generators
from stresscast_forecasters import registry
from stresscast_forecasters.interface import Entry
from stresscast_store.catalogue import HEARTBEAT_SECONDS, announce
from stresscast_store.database import Database
from stresscast_store.ledger import Queue


def describe_suite(suite: generators.Suite) -> dict[str, Any]:
    """With the smallest layout of each kind, against which the API checks plans."""
    layouts = {"open": generators.open_layout(suite, [0])}
    if suite.why_not_sealable is None:
        layouts["sealed"] = generators.sealed_layout(suite, 2, False)
    return {**suite.describe(), "layouts": msgspec.to_builtins(layouts)}


class Announcer:
    """Repeats the offer as a heartbeat."""

    def __init__(self, queues: list[Queue]) -> None:
        self._queues = queues
        self._name = f"{socket.gethostname()} {'+'.join(queues)}"
        self._suites = [describe_suite(suite) for suite in generators.builtin_suites()]
        self._next_beat = 0.0

    def __call__(self, database: Database) -> None:
        if time.monotonic() >= self._next_beat:
            offer = {"suites": self._suites, "forecasters": list(map(self._describe, registry.ENTRIES.values()))}
            with database.write() as connection:
                announce(connection, self._name, self._queues, offer)
            self._next_beat = time.monotonic() + HEARTBEAT_SECONDS

    def _describe(self, entry: Entry) -> dict[str, Any]:
        unserved = f"No worker serves the {entry.queue} queue. Start one: stresscast worker --queues {entry.queue}"
        return {
            "name": entry.name,
            "protocol": entry.protocol,
            "point": entry.point,
            "description": entry.description,
            "queue": entry.queue,
            "needs_histories": entry.protocol in ("trained", "adapted"),
            "reduction": entry.reduction({}),
            "unavailable": entry.unavailable() or (None if entry.queue in self._queues else unserved),
        }
