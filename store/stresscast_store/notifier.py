"""Telling workers that a queue has work.

A notice names a queue and carries no job. Workers take jobs from the ledger, so a lost or repeated one does no harm.
"""

import threading
import time
from typing import Any, Protocol
from urllib.parse import parse_qsl, urlencode

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.views import Queue
from stresscast_store.logs import log

WORK_TASK = "stresscast.work"
_QUIET_SECONDS_AFTER_FAILURE = 3
# Left to itself, Celery checks nothing about a TLS server.
_TLS_DEFAULTS = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
_TLS_OPTIONS = (*_TLS_DEFAULTS, "ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password")
_CERTIFICATE_CHECKS = ("required", "optional", "none")


class Notifier(Protocol):
    def notify(self, queue: Queue) -> None:
        """Wake one worker, if that can be done promptly. Never raises."""

    def works(self) -> bool:
        """Whether a notice would get through now."""


def _broker_url(redis_url: str) -> str:
    """The URL with its TLS checks spelt out. Refusals never quote it whole, since it holds a password."""
    address, _, query = redis_url.partition("?")
    if not address.startswith(("redis://", "rediss://")):
        raise InvalidInputError("STRESSCAST_REDIS_URL must start with redis://, or with rediss:// for TLS.")
    uses_tls = address.startswith("rediss://")
    options = (_TLS_DEFAULTS if uses_tls else {}) | dict(parse_qsl(query))
    if unknown := [name for name in options if not (uses_tls and name in _TLS_OPTIONS)]:
        raise InvalidInputError(
            f"STRESSCAST_REDIS_URL has the option {unknown[0]!r}, which would not be applied. Give the database as in "
            f"redis://host:6379/0. Only rediss:// takes options: {', '.join(_TLS_OPTIONS)}."
        )
    if not uses_tls:
        return address
    check = options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    if check not in _CERTIFICATE_CHECKS:
        raise InvalidInputError(f"ssl_cert_reqs must be one of {', '.join(_CERTIFICATE_CHECKS)}; got {check!r}.")
    return f"{address}?{urlencode(options)}"


def celery_app(redis_url: str) -> Any:
    """The Celery application, which is the only client of Redis. With rediss:// it checks the certificate and host."""
    from celery import Celery

    url = _broker_url(redis_url)
    app = Celery("stresscast", broker=url, set_as_current=False)
    app.conf.update(
        # These outrank a CELERY_BROKER_URL that was meant for another program.
        broker_read_url=url,
        broker_write_url=url,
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
    """Sends notices to Celery workers through Redis."""

    def __init__(self, redis_url: str) -> None:
        self._app = celery_app(redis_url)
        self._quiet_until = 0.0
        self._sending = threading.Lock()

    def notify(self, queue: Queue) -> None:
        """Wake one worker on this queue, if that can be done promptly. Never raises."""
        # While Redis is down, one caller at a time waits for it, and the scheduler sends the others' notices later.
        if time.monotonic() < self._quiet_until or not self._sending.acquire(timeout=0.1):
            return
        try:
            self._app.send_task(WORK_TASK, args=[queue], queue=queue)
        except Exception:
            log("notice failed", failed=True)
            self._quiet_until = time.monotonic() + _QUIET_SECONDS_AFTER_FAILURE
        finally:
            self._sending.release()

    def unanswered(self, queue: Queue) -> int | None:
        """How many notices wait in Redis, or None if it does not answer."""
        from kombu.exceptions import OperationalError

        # Not from the pool, so that callers who wait for a frozen Redis cannot keep a connection from `notify`.
        with self._app.connection_for_write() as connection:
            try:
                return int(connection.default_channel.queue_declare(queue).message_count)
            except (OperationalError, *connection.connection_errors, *connection.channel_errors):
                return None

    def works(self) -> bool:
        """Whether Redis answers."""
        return self.unanswered("score") is not None
