"""Write a database with a closed and an accepting sealed batch: `python -m tests.service.releases.record_sealed`.

Every later release must verify both batches in each archive under `sealed/`. Never write a released one again.
"""

import json
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import stresscast_formats as formats
from stresscast_domain.arrays import Forecasts
from tests.generators.pins import TWIN
from tests.servers.services import Embedded
from tests.service.forecasting import constant, last_value, submit, tasks_of, upload_suite
from tests.service.releases.record import _forestall_discovery

HERE = Path(__file__).parent


def _enter(service, batch, entrant, rival, folder):
    """Submit to an accepting batch, and keep what a careful entrant would: the commitment, tasks and forecasts."""
    tasks = tasks_of(entrant, batch)
    horizon, point = tasks.horizons[-1], last_value(tasks)
    bands = Forecasts({horizon: point}, (0.1, 0.9), {horizon: np.stack([point - 1, point + 1])})
    file = formats.write_forecasts(bands, tasks, "npz")
    (folder / f"{batch}-forecasts.npz").write_bytes(file)
    (folder / f"{batch}-tasks.npz").write_bytes(entrant.get(f"/v1/batches/{batch}/tasks?format=npz").content)
    replaced, counted = (submit(entrant, batch, tasks, constant(tasks, value), "twice")["id"] for value in (0, 1))
    quantiles = entrant.post(f"/v1/batches/{batch}/submissions?model=bands", content=file).raise_for_status().json()
    submit(rival, batch, tasks, point, "rival")
    commitment = service.settle(batch)["commitment"]
    return {"commitment": commitment, "replaced": replaced, "counted": [counted, quantiles["id"]]}


def _fill(service, folder):
    entrant, rival = service.account("entrant"), service.account("rival")
    suite = upload_suite(service.admin, TWIN.read_bytes())
    service.create_batch(name="closed", suite=suite, pairs=2, histories=True, forecasters=[])
    service.create_batch(name="accepting", suite="wild", pairs=2, forecasters=[])
    batches = {batch: _enter(service, batch, entrant, rival, folder) for batch in ("closed", "accepting")}
    service.close_batch("closed")
    return {"token": entrant.token, "suite": suite, "batches": batches}


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _forestall_discovery(folder / "data")
        service = Embedded(folder)
        try:
            (folder / "recorded.json").write_text(json.dumps(_fill(service, folder)))
        finally:
            service.stop()
        # The last connection to close folds the write-ahead logs into the two files.
        with service.database.read():
            pass
        service.database.close()
        with tarfile.open(HERE / "sealed" / f"{version('stresscast')}.tar.xz", "x:xz") as archive:
            for path in (folder / "recorded.json", *folder.glob("*.npz"), *folder.glob("data/*.sqlite")):
                archive.add(path, path.relative_to(folder))


if __name__ == "__main__":
    main()
