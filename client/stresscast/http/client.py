"""A Stresscast server, from Python."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Unpack

import httpx

import stresscast_formats as formats
from stresscast.data_folder import find_server
from stresscast.http.remote import RemoteResult, failure_of
from stresscast.http.transport import Document, Session, route, typed
from stresscast.leaderboard import Leaderboard
from stresscast.report import Report
from stresscast.selections import Narrowing, as_query, narrow
from stresscast.terminal.progress import progress_bar
from stresscast_domain.arrays import SeriesTable, Tasks
from stresscast_domain.errors import ConflictError, InvalidInputError, NotFoundError
from stresscast_domain.layout import BatchKind, ModelProtocol, PointKind
from stresscast_domain.reading import NONE
from stresscast_domain.views import BatchView, DryRun, JobView, SuiteView, TwinView
from stresscast_evaluator.inference.comparison import PairedComparison
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC

File = bytes | str | PathLike[str]

# The server holds each poll until the work ends or this long has passed, which paces the progress bar.
_POLL_SECONDS = 1
_MOST_ROWS = 1000


class Client(Session):
    """A connection to a Stresscast server.

        with stresscast.Client() as client:
            report = client.submit("discovery", "forecasts.parquet", "my-model")

    Results are typed, and also read as their JSON: `board.rows` or `board["rows"]`. Failures are raised as
    `StresscastError`s. `get`, `post`, `delete` and `items` reach the routes that have no method.

    Args:
        url: The server's address. The default is STRESSCAST_URL, or else that of a local `stresscast serve`.
        token: Your token. The default is STRESSCAST_TOKEN, or else that local service's admin token.
        transport: Any httpx transport, in place of the network.
        retries: How often to try again after a broken connection, or a status of 429, 502, 503 or 504. A request that
            is sent again still acts only once.
        progress: Show progress bars in terminals and notebooks.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        transport: httpx.BaseTransport | None = None,
        retries: int = 4,
        progress: bool = True,
    ) -> None:
        super().__init__(*find_server(url, token), transport=transport, retries=retries)
        self._progress = progress

    def tasks(self, batch: str) -> Tasks:
        """A batch's tasks: their ids, contexts and horizons."""
        return formats.read_tasks(self.download(batch, "tasks"))

    def histories(self, batch: str) -> SeriesTable:
        """The training histories of a batch that serves them."""
        return formats.read_histories(self.download(batch, "histories"))

    def download(
        self,
        batch: str,
        what: Literal["tasks", "histories", "sample", "truth"] = "tasks",
        format: formats.DownloadFormat = "npz",
        style: formats.Style | None = None,
    ) -> bytes:
        """One of a batch's files. `style` names the library whose column names a table gets."""
        return self.request("GET", route("batches", batch, what), format=format, style=style).content

    def submit(
        self,
        batch: str,
        file: File,
        model: str | None = None,
        *,
        protocol: ModelProtocol | None = None,
        point: PointKind | None = None,
        column: str | None = None,
        sheet: str | None = None,
        late: bool = False,
        wait: bool = True,
    ) -> Report:
        """Send a file of forecasts. `late` asks for an unranked report if the batch has closed."""
        query = {"model": model, "protocol": protocol, "point": point, "column": column, "sheet": sheet, "late": late}
        return self._follow(self.post(route("batches", batch, "submissions"), content=_read(file), **query), wait)

    def check(
        self,
        batch: str,
        file: File,
        model: str | None = None,
        *,
        protocol: ModelProtocol | None = None,
        point: PointKind | None = None,
        column: str | None = None,
        sheet: str | None = None,
        late: bool = False,
    ) -> DryRun:
        """A dry run of `submit`: raise what it would, or say how the file reads. Nothing is stored."""
        path = route("batches", batch, "submissions")
        options = {"protocol": protocol, "point": point, "column": column, "sheet": sheet, "late": late}
        return typed(DryRun, self.post(path, content=_read(file), model=model, dry_run=True, **options))

    def submit_onnx(
        self,
        batch: str,
        file: File,
        model: str,
        *,
        protocol: ModelProtocol | None = None,
        point: PointKind | None = None,
        late: bool = False,
        wait: bool = True,
    ) -> Report:
        """Upload an ONNX model, and have the server's workers run it on the batch."""
        self.request("PUT", route("models", "onnx"), content=_read(file), model=model, protocol=protocol, point=point)
        return self._follow(self.post(route("batches", batch, "runs"), {"model": model}, late=late), wait)

    def report(self, submission: str, *, share: str | None = None, wait: bool = True) -> Report:
        """A submission's report. `share` is the secret of a link that its owner made."""
        return self._follow(self.get(route("submissions", submission), share=share), wait, share)

    def report_of(self, batch: str, model: str) -> Report:
        """The report behind a leaderboard's row: a model's name, `account/model` or a submission's id."""
        rows = self.leaderboard(batch, limit=_MOST_ROWS).rows
        found = [row for row in rows if model in (row.model, f"{row.account}/{row.model}", row.submission)]
        if len(found) != 1:
            choices = ", ".join(f"{row.account}/{row.model}" for row in (found or rows)[:20]) or "none yet"
            raise NotFoundError(f"{model!r} names {len(found)} scored models of {batch!r}. Choose from: {choices}.")
        return self.report(found[0].submission)

    def leaderboard(
        self,
        batch: str,
        metric: str = DEFAULT_METRIC,
        *,
        weights: str | None = None,
        protocol: Iterable[str] | str = (),
        offset: int = 0,
        limit: int = 100,
        **narrowing: Unpack[Narrowing],
    ) -> Leaderboard:
        """A page of a batch's ranking, best first.

        `weights` is a preset's name, or weights over mechanisms and leads such as "switching:3,trend:1".
        """
        protocols = protocol if isinstance(protocol, str) else tuple(protocol)
        query = {"metric": metric, "weights": weights, "protocol": protocols, "offset": offset, "limit": limit}
        return typed(
            Leaderboard, self.get(route("batches", batch, "leaderboard"), **query, **as_query(narrow(**narrowing)))
        )

    def compare(
        self,
        batch: str,
        first: str,
        second: str,
        metric: str = DEFAULT_METRIC,
        *,
        weights: str | None = None,
        **narrowing: Unpack[Narrowing],
    ) -> PairedComparison:
        """The paired difference, first minus second. Each is a model's name, `account/model` or a submission's id."""
        query = {"first": first, "second": second, "metric": metric, "weights": weights}
        return typed(
            PairedComparison, self.get(route("batches", batch, "compare"), **query, **as_query(narrow(**narrowing)))
        )

    def upload_twin(
        self,
        file: File,
        column: str | None = None,
        *,
        name: str | None = None,
        context: int | None = None,
        horizon: int | Iterable[int] | None = None,
        stresses: Iterable[str] | None = None,
        periods: Iterable[float] | None = None,
        reading: Mapping[str, Any] | None = None,
        wait: bool = True,
    ) -> TwinView:
        """Have the server fit a private twin to the series in a file. Its `id` is the batch to submit to.

            twin = client.upload_twin("sales.csv", horizon=14)
            client.submit(twin.id, "forecasts.csv", "mine")

        The options are those of `stresscast.twin`, with the ones for reading the file in `reading`. `name` is a label
        that only you see. With `wait`, it returns once the references are scored, and raises a refusal.
        """
        lists = {"horizon": horizon, "stresses": stresses, "periods": periods}
        query = {option: _with_commas(values) for option, values in lists.items() if values is not None}
        options = {**query, **(reading or {}), "name": name, "column": column, "context": context}
        twin = typed(TwinView, self.post(route("twins"), content=_read(file), **options))
        if not wait:
            return twin
        with progress_bar("Fitting the twin", self._progress):
            while twin.pending:
                twin = typed(TwinView, self.get(route("twins", twin.id), wait=_POLL_SECONDS))
        if twin.error:
            self.delete(route("twins", twin.id), confirm=twin.id)
            raise InvalidInputError(twin.error)
        self.wait_for_batch(twin.id)
        return twin

    def twins(self) -> list[TwinView]:
        """Your twins, newest first."""
        return [typed(TwinView, twin) for twin in self.items(route("twins"))]

    def offer_twin(self, twin: str, suite: str) -> SuiteView:
        """Let admins seal the twin with this id, as the suite `suite`. Closing that batch publishes its parameters."""
        offer = typed(SuiteView, self.post(route("twins", twin, "offer"), {"name": suite}))
        while offer.pending:
            offer = typed(SuiteView, self.get(route("suites", suite), wait=_POLL_SECONDS))
        if offer.error:
            raise InvalidInputError(offer.error)
        return offer

    def batch(self, name: str) -> BatchView:
        """A batch's state, commitment and reference forecasters."""
        return typed(BatchView, self.get(route("batches", name)))

    def create_batch(
        self,
        name: str,
        suite: str | None = None,
        kind: BatchKind = "sealed",
        *,
        seeds: Iterable[int] | None = None,
        pairs: int | None = None,
        histories: bool = False,
        forecasters: Iterable[str] | None = None,
        closes_at: datetime | None = None,
        wait: bool = True,
    ) -> BatchView:
        """Ask for a batch, as an admin.

        The suite is by default `wild` for a sealed batch and `discovery` for an open one. Omitted forecasters are the
        statistical four.
        """
        body = {
            "name": name,
            "suite": suite,
            "kind": kind,
            "seeds": None if seeds is None else [int(seed) for seed in seeds],
            "pairs": pairs,
            "histories": histories,
            "forecasters": None if forecasters is None else list(forecasters),
            "closes_at": closes_at,
        }
        batch = typed(BatchView, self.post(route("batches"), body))
        return self.wait_for_batch(name) if wait else batch

    def add_forecasters(self, name: str, forecasters: Iterable[str], *, wait: bool = True) -> BatchView:
        """Have the workers run more reference forecasters on a batch, as an admin."""
        batch = typed(BatchView, self.post(route("batches", name, "forecasters"), {"forecasters": list(forecasters)}))
        return self.wait_for_batch(name) if wait else batch

    def close_batch(self, name: str, *, wait: bool = True) -> BatchView:
        """Refuse further submissions, score everything and publish the key. It cannot be undone."""
        batch = typed(BatchView, self.post(route("batches", name, "close")))
        return self.wait_for_batch(name) if wait else batch

    def wait_for_batch(self, name: str, *, until: Literal["built", "idle"] = "idle") -> BatchView:
        """Wait until the batch serves its tasks, or until none of its jobs is left."""
        batch = self.batch(name)
        with progress_bar(f"Waiting for batch {name}", self._progress) as advance:
            while batch.jobs_pending and (until == "idle" or batch.state == "building"):
                ended = batch.jobs_done + batch.jobs_failed
                advance(ended, ended + batch.jobs_pending)
                batch = typed(BatchView, self.get(route("batches", name), wait=_POLL_SECONDS))
        if batch.state == "failed":
            raise ConflictError(f"Batch {name!r} could not be built: {batch.error}")
        return batch

    def wait_for_job(self, job_id: int, description: str) -> JobView:
        """The job, once it has ended in any way. `description` labels the progress bar."""
        with progress_bar(description, self._progress) as advance:
            while (job := typed(JobView, self.get(route("jobs", job_id), wait=_POLL_SECONDS))).pending:
                advance(round(100 * job.progress), 100)
        return job

    def _follow(self, submission: Document, wait: bool, share: str | None = None) -> Report:
        with progress_bar(f"Waiting for submission {submission['id']}", self._progress and wait) as advance:
            while wait and submission["state"] in ("queued", "scoring"):
                advance(round(100 * submission["progress"]), 100)
                submission = self.get(route("submissions", submission["id"]), share=share, wait=_POLL_SECONDS)
        if wait and submission["state"] == "failed":
            raise failure_of(submission)
        return Report(RemoteResult(self, submission, share))


def _with_commas(values: object) -> str:
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return ",".join(map(str, listed)) or NONE


def _read(file: File) -> bytes:
    return file if isinstance(file, bytes) else Path(file).read_bytes()
