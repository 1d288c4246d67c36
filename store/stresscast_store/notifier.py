"""Telling workers that a queue has work.

A ring carries no job, only "look at the ledger", so one that is lost or repeated does no harm.
"""

import threading
import time
from typing import Any, Protocol

from stresscast_store.ledger import Queue
from stresscast_store.logs import log

WORK_TASK = "stresscast.work"
_QUIET_SECONDS_AFTER_FAILURE = 3


class Notifier(Protocol):
    def notify(self, queue: Queue) -> None:
        """Wake one worker, if that can be done promptly. Never raises."""

    def works(self) -> bool: ...


def celery_app(redis_url: str) -> Any:
    from celery import Celery

    app = Celery("stresscast", broker=redis_url, set_as_current=False)
    app.conf.update(
        # The ledger redelivers, so acks can be early. Late acks can leave a live worker taking no jobs.
        task_acks_late=False,
        task_ignore_result=True,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=0,
        # Without these, publishing to a frozen Redis hangs for minutes.
        task_publish_retry=False,
        broker_transport_options={"socket_timeout": 2, "socket_connect_timeout": 2, "max_retries": 0},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # Thread pools and CUDA do not survive a fork.
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=120,
        worker_hijack_root_logger=False,
    )
    return app


class CeleryNotifier:
    def __init__(self, redis_url: str) -> None:
        from redis import Redis

        self._app = celery_app(redis_url)
        self._redis = Redis.from_url(redis_url, socket_timeout=1, socket_connect_timeout=1, retry=None)
        self._quiet_until = 0.0
        self._ringing = threading.Lock()

    def notify(self, queue: Queue) -> None:
        # While Redis is down, one caller at a time waits for it and the scheduler rings for the rest later.
        if time.monotonic() < self._quiet_until or not self._ringing.acquire(timeout=0.1):
            return
        try:
            self._app.send_task(WORK_TASK, args=[queue], queue=queue)
        except Exception:
            log("ring failed", failed=True)
            self._quiet_until = time.monotonic() + _QUIET_SECONDS_AFTER_FAILURE
        finally:
            self._ringing.release()

    def unanswered(self, queue: Queue) -> int | None:
        """How many rings wait in Redis, or None if it does not answer."""
        from redis import RedisError

        try:
            return int(self._redis.llen(queue))
        except RedisError:
            return None

    def works(self) -> bool:
        return self.unanswered("score") is not None
