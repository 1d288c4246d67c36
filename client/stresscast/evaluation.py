"""From a model to its report in one call."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from os import PathLike
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any, get_args

from stresscast.adapters import Model, open_model
from stresscast.adapters.calling import Inputs
from stresscast.http.connection import Server
from stresscast.report import Report
from stresscast.selections import narrow
from stresscast_domain.errors import ConflictError, InvalidInputError, StresscastError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.wording import refuse_unknown

if TYPE_CHECKING:
    from stresscast.http.client import Client
    from stresscast.local import LocalBatch
    from stresscast.twins import Like
    from stresscast_generators import Suite

DEFAULT_SUITE = DEFAULT_BATCH = "discovery"


def evaluate(
    model: Any,
    suite: "str | PathLike[str] | Suite | LocalBatch | None" = None,
    *,
    like: Any = None,
    loss: str | None = None,
    seeds: Iterable[int] | None = None,
    context: int | None = None,
    horizon: int | Iterable[int] | None = None,
    column: str | None = None,
    stresses: Iterable[str] | None = None,
    periods: Iterable[float] | None = None,
    reading: Mapping[str, Any] | None = None,
    batch: str | None = None,
    client: "Client | None" = None,
    name: str | None = None,
    inputs: Inputs | None = None,
    longest_only: bool = False,
    protocol: ModelProtocol | None = None,
    point: PointKind | None = None,
    jobs: int = 1,
    resume: str | PathLike[str] | None = None,
    late: bool = False,
    progress: bool = True,
) -> Report:
    """Run a model under each stress, and say how much of its added error is its own.

    It runs on a server's batch if `batch` or `client` is given or STRESSCAST_URL is set, and otherwise in this
    process. Naming `like`, a `suite`, `seeds`, `context` or `horizon` keeps it here. Related contexts never share a
    call. Notes on how the model's output was read, such as an upload gets, go to standard error.

    Args:
        model: A function `(contexts[n, step], horizon) -> [n, horizon]`, which may return a `Forecast` instead;
            a function `(df, horizon) -> df` on a long data frame;
            a torch module, called like the function; a `Forecaster`;
            an object with `fit(history)` and `predict(contexts, horizon)`, copied and fitted for each path;
            a model of statsforecast, mlforecast, neuralforecast, Darts, sktime, GluonTS or AutoGluon, a Chronos or
            TimesFM pipeline, or a Time-Series-Library module, which is never changed;
            "module:name" or "file.py:name" for any of those;
            the path of an `.onnx` file; or a reference forecaster's name, such as "ar" or "dlinear@epochs=5".
        suite: A built-in suite's name, the path of a suite file, or a `Suite`. The default is "discovery".
        like: Your own series, as `twin` takes them, in place of a suite. The model runs on a twin of their first 80%,
            and is backtested on the rest to show whether the twin is a fair likeness.
        loss: The loss that the report attributes: "squared" (the default), "absolute", or "pinball" for a model that
            gives quantiles. `report.select(loss=...)` gives another without forecasting again.
        seeds: The replicates to draw, instead of the suite's own.
        context: The steps that the model sees, from 16 up, instead of the suite's own.
        horizon: The steps that it forecasts, or several such numbers, instead of the suite's own.
        column: With `like`, the series to fit. The default is all.
        stresses: With `like`, the sweeps to include. The default is all that apply.
        periods: With `like`, the seasons' lengths in steps, instead of those that are found.
        reading: With `like`, any options that `inspect` takes, such as `{"date_order": "dmy"}`.
        batch: The server's batch. The default is "discovery".
        client: The server to use, instead of the one that the environment names.
        name: The model's name in reports and on leaderboards.
        inputs: The form of the contexts. "arrays" have a channel axis only where there are several channels,
            "univariate" never (each channel is a row) and "multivariate" always. "nixtla", "autogluon" and
            "chronos" are data frames. The default is "nixtla" if the first parameter is `df` or a DataFrame.
        longest_only: Ask only for the longest horizon, and score its start for the shorter ones.
        protocol: How the model was made, for leaderboards' filters.
        point: Whether the point forecast is a "mean" or a "median".
        jobs: The processes that forecast side by side, or -1 for one on each core. The figures are the same.
        resume: A folder that keeps the run's finished pieces. The same model on the same tasks goes on from them.
        late: Accept an unranked report from a batch that has closed.
        progress: Show progress bars in terminals and notebooks.
    """
    refuse_unknown(protocol or "trained", get_args(ModelProtocol), "protocol")
    refuse_unknown(point or "mean", get_args(PointKind), "kind of point")
    selection = narrow(loss=loss)

    @contextmanager
    def declared() -> Iterator[Model]:
        with open_model(model, inputs=inputs, longest_only=longest_only, jobs=jobs, resume=resume) as opened:
            yield replace(
                opened, name=name or opened.name, protocol=protocol or opened.protocol, point=point or opened.point
            )

    if runs_here((suite, like, seeds, context, horizon, column, stresses, periods, reading), batch, bool(client)):
        from stresscast.local_result import LocalResult
        from stresscast.twins import like_of

        own_data = like_of(like, column=column, stresses=stresses, periods=periods, reading=reading)
        local = draw_batch(suite, seeds, context, horizon, own_data)
        local.require(selection.loss)
        with declared() as ready:
            report = Report(LocalResult.of(local, ready, progress), selection)
        notes = report.about["reading"]["notes"]
    else:
        from stresscast.http.client import Client

        client, is_named = client or Client(progress=progress), bool(name) or isinstance(model, str | PathLike)
        report, notes = _submit(client, batch or DEFAULT_BATCH, declared(), is_named, late, progress)
        report = report.select(loss=loss)
    if (
        selection.loss == "pinball"
        and report.state == "scored"
        and (squared := report.select(loss=None)).summary.pinball is None
    ):
        report, notes = squared, [*notes, "The model gave no quantiles, so this report is of squared loss."]
    for note in notes:
        print(note, file=sys.stderr)
    return report


def draw_batch(
    suite: "str | PathLike[str] | Suite | LocalBatch | None",
    seeds: Iterable[int] | None,
    context: int | None,
    horizon: int | Iterable[int] | None,
    like: "Like | None" = None,
) -> "LocalBatch":
    """The tasks that `evaluate` and `compare` run in this process. A batch that is already drawn stays as it is."""
    from stresscast.local import LocalBatch, find_suite
    from stresscast.twins import CheckedTwin
    from stresscast_generators import resized

    if like and suite is not None:
        raise InvalidInputError("Give a suite, or data to make a twin like, and not both.")
    if like:
        return CheckedTwin.like(like, seeds, context, horizon)
    if isinstance(suite, LocalBatch):
        return suite
    return LocalBatch.of(resized(find_suite(suite or DEFAULT_SUITE), context, horizon), seeds)


def runs_here(local_options: Iterable[object], batch: str | None, server_given: bool) -> bool:
    """Whether these arguments ask for a run in this process. What is said outright beats the environment."""
    asks_local, asks_server = any(option is not None for option in local_options), batch is not None or server_given
    if asks_local and asks_server:
        raise InvalidInputError(
            "A suite, your own data, seeds, a context and a horizon describe a run in this process, and a server's "
            "batch has its own. Give one or the other."
        )
    return asks_local or not (asks_server or Server().named)


def _submit(
    client: "Client", batch: str, opening: AbstractContextManager[Model], is_named: bool, late: bool, progress: bool
) -> tuple[Report, list[str]]:
    """The report, and the notes on how the model's output was read."""
    from stresscast_formats import write_forecasts

    # Whatever the server would refuse is found before the model spends hours on the tasks.
    client.get("/v1/me")
    state = client.wait_for_batch(batch, until="built")
    if (state.state == "closed" or state.closing) and not late:
        raise ConflictError(f"Batch {batch!r} has closed. Ask for a late, unranked report with late=True or --late.")
    if state.state == "held":
        raise ConflictError(str(state.error))
    tasks = client.tasks(batch)
    with opening as model:
        # Many objects are called `forecast` or `Sequential`, and only a model's last entry counts.
        may_replace = state.kind == "sealed" and state.state == "accepting" and not is_named
        if may_replace and client.items("/v1/submissions", 1, batch=batch, model=model.name):
            raise ConflictError(
                f"You have already entered a model called {model.name!r} in batch {batch!r}."
                f" Pass name={model.name!r} to replace it, or another name to enter both."
            )
        if model.several_runs:
            raise InvalidInputError(
                f"A submission holds one run, and {model.name} trains with several seeds. Add the setting seeds=1, "
                "or have the server run it: stresscast batch add."
            )
        histories = client.histories(batch) if model.wants_histories(state.histories) else None
        forecasts, *others = model.run(tasks, histories, progress, state.layout)
        fitting = model.describe_fitting(tasks, histories, state.layout)
    if others:
        raise InvalidInputError(f"A submission holds one run, and {model.name} made {1 + len(others)}.")
    file = write_forecasts(forecasts, tasks, "npz")
    try:
        point = model.point or model.frames.point
        sent = client.submit(batch, file, model.name, protocol=model.protocol, point=point, late=late, wait=False)
    except StresscastError as error:
        # The server may have gone away or closed the batch while the model ran.
        with NamedTemporaryFile(prefix="stresscast-forecasts-", suffix=".npz", delete=False) as kept:
            kept.write(file)
        raise type(error)(f"{error} The forecasts are kept in {kept.name}, for `stresscast submit`.") from None
    notes = [*filter(None, [fitting]), *model.frames.notes, *sent.about["reading"]["notes"]]
    return client.report(str(sent.id)), notes
