"""Readiness and metrics, for whatever watches the service. These never wait in a caller's turn."""

from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from stresscast_api.http.errors import Problem
from stresscast_api.http.responses import answer
from stresscast_api.service import TheService
from stresscast_store.catalogue import read_catalogue
from stresscast_store.database import OUTAGES
from stresscast_store.ledger import neglected_queues
from stresscast_store.quota import RESERVED_DISK_BYTES, free_disk_bytes

router = APIRouter(tags=["operation"])

# A worker that sends heartbeats but has started nothing for this long, with jobs waiting, is stuck.
_NEGLECT_SECONDS = 60
_OVERLOAD_SECONDS = 10


@dataclass(frozen=True)
class Health:
    """`queues` are those that a live worker serves."""

    status: str
    queues: list[str]


@router.get("/health", response_model=Health)
def check_readiness(service: TheService) -> Response:
    """200 if work gets done. Otherwise 503, with `down` naming each part that is missing, stuck or full."""
    down, served = [], set()
    try:
        with service.database.read() as connection:
            served = read_catalogue(connection).served
            stuck = {queue.removesuffix("-study") for queue in neglected_queues(connection, _NEGLECT_SECONDS)}
            free = free_disk_bytes(connection, service.settings)
        down += [f"worker for the {queue} queue" for queue in sorted({"score", "cpu"} - served | stuck)]
        if free is not None and free < RESERVED_DISK_BYTES:
            down.append("disk space")
    except OUTAGES:
        down.append("database")
    if not service.notifier.works():
        down.append("redis")
    if service.capacity.longest_wait() > _OVERLOAD_SECONDS:
        down.append("room for requests")
    if down:
        return Problem(503, f"Down: {', '.join(down)}.", down=down).response()
    return answer(Health("ready", sorted(served)))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def export_metrics(service: TheService) -> Response:
    """Metrics for Prometheus."""
    return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)


@router.get("/ping", status_code=204)
async def ping() -> None:
    """Alive, whatever else is down. It touches nothing."""
