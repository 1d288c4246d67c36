"""What an adapter adds to its library's own calls, and what a second job gains.

The library gets inputs that are already in its form, in the fewest calls that keep related contexts apart, and its
outputs are left as they come. We are timed from the model object to checked forecasts. A library that is not installed
is left out: `make bench-libraries` installs more of them than `make bench`.
"""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

import stresscast
from benchmarks.harness import Result, format_seconds, time_side_by_side
from stresscast.adapters import open_model
from stresscast_domain.arrays import Floats
from stresscast_domain.forecast import DECILES
from stresscast_generators import builtin_suite, draw_open, suite_from_definition

HORIZON, WIDTHS = 192, [20, 40, 60, 80]
HOURS = pd.date_range("2000", periods=512, freq="h")
# A model, and the library's own calls on each group's contexts.
Case = tuple[Any, Callable[[], object]]


def long_frame(values: Floats) -> pd.DataFrame:
    ids = np.arange(len(values)).repeat(len(HOURS))
    return pd.DataFrame({"unique_id": ids, "ds": np.tile(HOURS, len(values)), "y": values.ravel()})


def statsforecast(groups: list[Floats]) -> Case:
    from statsforecast.models import AutoETS

    model, contexts = AutoETS(model="ZZN"), np.concatenate(groups)
    return model, lambda: [model.forecast(y=context, h=HORIZON, level=WIDTHS) for context in contexts]


def mlforecast(groups: list[Floats]) -> Case:
    from mlforecast import MLForecast
    from sklearn.linear_model import Ridge

    frames = [long_frame(group) for group in groups]
    model = MLForecast(Ridge(), "h", lags=[1, 2, 24]).fit(frames[0])
    return model, lambda: [model.predict(HORIZON, new_df=frame) for frame in frames]


def neuralforecast(groups: list[Floats]) -> Case:
    from neuralforecast import NeuralForecast
    from neuralforecast.models import LSTM

    frames, silent = [long_frame(group) for group in groups], {"enable_progress_bar": False, "logger": False}
    model = NeuralForecast(
        [LSTM(HORIZON, 256, max_steps=1, windows_batch_size=4, enable_model_summary=False, **silent)], "h"
    )
    model.fit(frames[0])
    return model, lambda: [model.predict(frame) for frame in frames]


def darts(groups: list[Floats]) -> Case:
    from darts import TimeSeries
    from darts.models import LinearRegressionModel

    series = [[TimeSeries.from_times_and_values(HOURS, context) for context in group] for group in groups]
    model = LinearRegressionModel(lags=24).fit(series[0])
    return model, lambda: [model.predict(HORIZON, group) for group in series]


def sktime(groups: list[Floats]) -> Case:
    from sktime.forecasting.theta import ThetaForecaster

    model, leads = ThetaForecaster(deseasonalize=False), np.arange(1, HORIZON + 1)
    series = [pd.Series(context, HOURS.to_period()) for context in np.concatenate(groups)]
    return model, lambda: [
        (model.fit(one, fh=leads).predict(), model.predict_quantiles(alpha=[*DECILES])) for one in series
    ]


def gluonts(groups: list[Floats]) -> Case:
    from gluonts.model.trivial.mean import MovingAveragePredictor

    model, start = MovingAveragePredictor(HORIZON, context_length=24), HOURS[0].to_period("h")
    dataset = [{"start": start, "target": context} for context in np.concatenate(groups).astype(np.float32)]
    return model, lambda: list(model.predict(dataset))


def overhead(library: Callable[[list[Floats]], Case], mechanisms: int) -> Result:
    """On the first origin of some of `discovery`'s mechanisms, which have 20 contexts each."""
    whole = builtin_suite("discovery").definition()
    part = {"mechanisms": whole["mechanisms"][:mechanisms], "origins": whole["origins"][:1]}
    tasks = draw_open(suite_from_definition(whole | part)).tasks
    model, theirs = library([tasks.values[tasks.groups == group] for group in np.unique(tasks.groups)])

    def ours() -> None:
        with open_model(model) as opened:
            opened.run(tasks, None, progress=False)

    our_seconds, their_seconds = time_side_by_side(ours, theirs, repeats=3, warm_up=False, clock=time.process_time)
    detail = (
        f"{format_seconds(our_seconds)} against {format_seconds(their_seconds)} of CPU time, {len(tasks.ids)} contexts"
    )
    return Result(
        f"Adapter over {library.__name__}'s own calls", our_seconds / their_seconds, at_most=1.1, detail=detail
    )


def two_jobs() -> Result:
    from statsforecast.models import AutoARIMA

    def with_jobs(jobs: int) -> Callable[[], object]:
        return lambda: stresscast.evaluate(AutoARIMA(), seeds=range(1101, 1109), jobs=jobs, progress=False)

    one, two = time_side_by_side(with_jobs(1), with_jobs(2), repeats=1, warm_up=False)
    detail = f"{format_seconds(two)} against {format_seconds(one)}, with the processes' start"
    return Result("Two jobs over one, AutoARIMA on 160 contexts", one / two, at_least=1.7, detail=detail)


def run() -> Iterator[Result]:
    sizes = {statsforecast: 3, mlforecast: 1, neuralforecast: 5, darts: 5, sktime: 1, gluonts: 5}
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        for library, mechanisms in sizes.items():
            if find_spec(library.__name__):
                yield overhead(library, mechanisms)
    logging.disable(logging.NOTSET)
    yield two_jobs()
