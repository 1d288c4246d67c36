"""Serving the application over HTTP."""

import signal
import socket
import sys
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from stresscast_domain.errors import UnavailableError

_SHUTDOWN_GRACE_SECONDS = 8


def listen(host: str, port: int) -> socket.socket:
    """Take the port before anything slow, so that a clash is reported at once. Port 0 picks a free one."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UnavailableError(f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port.") from None


def serve(app: FastAPI, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Answer requests until SIGINT or SIGTERM, then finish those under way and return."""
    host, port = listener.getsockname()[:2]
    if sys.platform == "linux":
        # Otherwise the socket of a download that was cut off stays open until its reader takes what is buffered.
        stall_milliseconds = 1000 * app.state.service.settings.stall_seconds
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, min(int(2 * stall_milliseconds), 2**31 - 1))
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=_SHUTDOWN_GRACE_SECONDS
    )
    server = uvicorn.Server(config)
    # A transfer needs the interpreter briefly but very often, and would wait 5 ms for it each time.
    sys.setswitchinterval(0.0005)
    # Uvicorn raises the signal again once it has stopped, which would skip the caller's own tidying.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    on_ready(f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}")
    server.run([listener])
