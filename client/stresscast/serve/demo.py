"""A service that lasts as long as the demonstration, and the model and series that are shown."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import NormalDist
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stresscast.data_folder import URL_FILE
from stresscast.http.client import Client
from stresscast_domain.arrays import Floats
from stresscast_domain.errors import UnavailableError
from stresscast_domain.forecast import DECILES, Forecast

_START_SECONDS = 300
_STOP_SECONDS = 20


def straight_line(contexts: Floats, horizon: int) -> Forecast:
    """Extend the least-squares line through each context, with Gaussian quantiles from its residuals."""
    steps = contexts.shape[1]
    slope, intercept = np.polyfit(np.arange(steps), contexts.T, 1)
    fitted, point = np.split(intercept[:, None] + slope[:, None] * np.arange(steps + horizon), [steps], axis=1)
    spread = (contexts - fitted).std(axis=1, keepdims=True)
    return Forecast(point, {level: point + NormalDist().inv_cdf(level) * spread for level in DECILES})


def co2() -> Any:
    """Keeling and Whorf's weekly readings of CO2 at Mauna Loa, 1958 to 2001, as a frame."""
    from statsmodels.datasets import co2

    return co2.load_pandas().data


@contextmanager
def temporary_service() -> Iterator[Client]:
    """Run `stresscast serve` on a free loopback port in a temporary folder, and yield its admin's client."""
    token = secrets.token_urlsafe(32)
    # Settings meant for another service must not reach this one.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("STRESSCAST_")}
    with TemporaryDirectory(prefix="stresscast-demo-") as name, (log := Path(name, "log")).open("wb") as output:
        folder = Path(name, "data")
        command = [sys.executable, "-P", "-m", "stresscast", "serve", "--port", "0", "--data-dir", str(folder)]
        service = subprocess.Popen(
            command, env=environment | {"STRESSCAST_ADMIN_TOKEN": token}, stdout=output, stderr=output
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not (folder / URL_FILE).exists():
                if service.poll() is not None or time.monotonic() > deadline:
                    raise UnavailableError(f"The service did not start. Its log ends:\n{log.read_text()[-2000:]}")
                time.sleep(0.05)
            with Client((folder / URL_FILE).read_text(), token) as admin:
                yield admin
        finally:
            service.terminate()
            try:
                service.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                service.kill()
                service.wait()
