"""Readiness and metrics, for whatever watches the service."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from stresscast_api.http.errors import problem
from stresscast_api.http.responses import answer
from stresscast_api.service import TheService
from stresscast_store.catalogue import read_catalogue
from stresscast_store.database import OUTAGES

router = APIRouter(tags=["operation"])


@dataclass(frozen=True)
class Health:
    status: str
    queues: list[str]


@router.get("/health", response_model=Health)
def check_readiness(service: TheService) -> Response:
    """200 once ready. Otherwise 503, with `down` naming each part that is missing."""
    down, served = [], set()
    try:
        with service.database.read() as connection:
            served = read_catalogue(connection).served
        down += [f"worker for the {queue} queue" for queue in ("score", "cpu") if queue not in served]
    except OUTAGES:
        down.append("database")
    if not service.notifier.works():
        down.append("redis")
    if down:
        return problem(503, f"Down: {', '.join(down)}.", down=down)
    return answer(Health("ready", sorted(served)))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def export_metrics(request: Request) -> Response:
    return Response(request.app.state.metrics.render(), media_type=CONTENT_TYPE_LATEST)


@router.get("/ping", status_code=204)
async def ping() -> None:
    """Alive, whatever else is down. It touches nothing."""
