"""Channel studies at the size of PeMS07, 28,224 rows of 883 channels, against the loops that they replace."""

import json
import subprocess
import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Result, format_seconds, speedup, time_side_by_side
from stresscast_channels.data.features import history_features
from stresscast_channels.data.panel import Panel
from stresscast_channels.data.series import SplitSeries, evenly_spaced, prepare_series
from stresscast_channels.measures.correlation import CrossLag
from stresscast_channels.measures.importance import Interventions, donor_shifts
from stresscast_channels.measures.predictors import ForecastFunction, RidgePredictor, reading_file
from stresscast_channels.measures.related import Dependency, anchor_offsets
from stresscast_channels.measures.useful import Endpoints
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study_settings import StudySettings

ROWS, CHANNELS, ROWS_PER_DAY = 28_224, 883, 288
SETTINGS = StudySettings(horizons=(12, 24, 48))
SAMPLED_PAIRS = 500
SAMPLED_SWAPS = 3

_WHOLE_STUDY = """
import json, resource, sys, time
from benchmarks.bench_channels import SETTINGS, generated
from stresscast_channels import run_study
values, stages, start = generated(), [], time.perf_counter()
run_study(values, None, SETTINGS, step=300, progress=lambda *at: stages.append((at[2], time.process_time())))
spent = [(name, end - begin) for (name, begin), (_, end) in zip(stages, stages[1:])]
keeping = sum(seconds for name, seconds in spent if name.startswith(("Seasons and lags", "Sources to keep")))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - start, peak, keeping, stages[-1][1] - stages[0][1] - keeping]))
"""


def generated() -> Floats:
    """Sensors along a road: a daily cycle, and disturbances that pass from each sensor to the next."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((ROWS, CHANNELS))
    for row in range(1, ROWS):
        values[row] += 0.6 * values[row - 1] + 0.38 * np.roll(values[row - 1], 1)
    day = 3 * np.sin(2 * np.pi * (np.arange(ROWS_PER_DAY)[:, None] / ROWS_PER_DAY + rng.random(CHANNELS)))
    values.reshape(-1, ROWS_PER_DAY, CHANNELS)[:] += day
    return values


def run() -> Iterator[Result]:
    # First, because a child's peak starts from its parent's.
    child = subprocess.run([sys.executable, "-c", _WHOLE_STUDY], capture_output=True, check=True)
    seconds, peak, keeping, rest = json.loads(child.stdout)
    yield Result("whole study, every target and candidate", seconds, "s")
    yield Result("whole study, peak memory", peak / 1e9, "GB", at_most=4)
    detail = f"{format_seconds(keeping)} added to {format_seconds(rest)}, in CPU time"
    yield Result("whole study, against its stages without the choice", 1 + keeping / rest, at_most=2, detail=detail)
    series = prepare_series(generated(), None, SETTINGS)
    yield _drift(series)
    yield from _utility(series)
    yield from _importance(series)


def _drift(series: SplitSeries) -> Result:
    training = series.training

    def ours() -> None:
        dependency = Dependency(CrossLag(training, ROWS_PER_DAY), SETTINGS.horizons)
        for horizon in SETTINGS.horizons:
            dependency.report(horizon, np.arange(8))

    def corrcoef_per_offset() -> None:
        for offset in {offset for horizon in SETTINGS.horizons for offset in anchor_offsets(horizon)}:
            rows = np.arange(len(training) - offset)
            in_second = rows // ROWS_PER_DAY % 2 == 1
            for subset in (rows, rows[~in_second], rows[in_second]):
                np.corrcoef(training[subset + offset], training[subset], rowvar=False)

    name = "drift with its intervals, against corrcoef on all pairs and each half"
    return speedup(name, ours, corrcoef_per_offset, at_least=4, repeats=1, warm_up=False)


def _ridge_fits(sample: Endpoints, target: int, source: int, horizons: slice) -> Floats:
    """One pair's utility from fits of its own."""
    own, other, labels = sample.features[target].T, sample.features[source].T, sample.labels[horizons, target].T
    inputs, cut = np.column_stack([np.ones(len(own)), own]), len(own) * 7 // 10
    outputs = np.hstack([other, labels])
    gram = inputs[:cut].T @ inputs[:cut] + np.diag([0, 1e-3, 1e-3, 1e-3, 1e-3])
    left, residuals = np.hsplit(outputs - inputs @ np.linalg.solve(gram, inputs[:cut].T @ outputs[:cut]), [4])
    weights = np.linalg.solve(left[:cut].T @ left[:cut] + 1e-2 * np.eye(4), left[:cut].T @ residuals[:cut])
    before, after = (np.square(errors[cut:]).mean(axis=0) for errors in (residuals, residuals - left @ weights))
    return np.asarray(100 * (1 - after / before))


def _utility(series: SplitSeries) -> Iterator[Result]:
    origins = series.training_origins(SETTINGS.lookback, SETTINGS.horizons[-1], SETTINGS.training_origins)
    sample = Endpoints.at(series, origins, SETTINGS.horizons)
    rng = np.random.default_rng(0)
    pairs = [rng.choice(CHANNELS, 2, replace=False).tolist() for _ in range(SAMPLED_PAIRS)]
    each = [slice(index, index + 1) for index in range(len(SETTINGS.horizons))]
    utility: list[Floats] = []
    ours, separate, joint = time_side_by_side(
        lambda: utility.append(sample.utility(np.arange(CHANNELS))),
        lambda: [_ridge_fits(sample, target, source, one) for target, source in pairs for one in each],
        lambda: [_ridge_fits(sample, target, source, slice(None)) for target, source in pairs],
        repeats=2,
        warm_up=False,
    )
    for target, source in pairs:
        expected = _ridge_fits(sample, target, source, slice(None))
        np.testing.assert_allclose(utility[0][:, target, source], expected, atol=1e-8)
    for fits, seconds, bound in (("a ridge fit per pair and horizon", separate, 50), ("one per pair", joint, None)):
        scaled = seconds * CHANNELS * (CHANNELS - 1) / SAMPLED_PAIRS
        detail = f"{format_seconds(ours)} against {format_seconds(scaled)}, scaled from {SAMPLED_PAIRS} pairs"
        yield Result(f"utility for all pairs, against {fits}", scaled / ours, at_least=bound, detail=detail)


def _importance(series: SplitSeries) -> Iterator[Result]:
    horizon, lookback = SETTINGS.horizons[0], SETTINGS.lookback
    sources = evenly_spaced(CHANNELS, SETTINGS.shown_sources)
    panel = Panel(sources[::8], sources[::8], sources)
    origins = series.test_origins(horizon, SETTINGS.windows)
    shifts = donor_shifts(len(origins), SETTINGS.donors, SETTINGS.seed)
    interventions = Interventions(series, panel, origins, shifts, anchor_offsets(horizon))
    contexts = series.raw[origins[:, None] + np.arange(-lookback, 0)]
    futures = series.raw[origins[:, None] + np.arange(horizon)][..., panel.targets]
    training = series.training_origins(lookback, horizon, SETTINGS.training_origins)
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((4 * len(sources), horizon * len(panel.targets)))
    along_time, across = rng.standard_normal((horizon, lookback)), rng.standard_normal((CHANNELS, CHANNELS))

    def ridge(batch: Floats, _: int) -> Floats:
        """The ridge's arithmetic as a function of contexts. Its time does not depend on the weights."""
        rows = batch.reshape(-1, len(sources))
        features = history_features(rows, 12 * np.arange(1, len(batch) + 1)).reshape(-1, len(batch))
        return (features.T @ weights).reshape(len(batch), horizon, -1)

    def linear(batch: Floats, _: int) -> Floats:
        """Each channel's own history, and the last row of all channels."""
        return np.asarray(along_time @ batch + (batch[:, -1] @ across)[:, None])

    def loop(model: ForecastFunction, inputs: Floats, targets: Integers | slice, swaps: int) -> None:
        for swap in range(swaps):
            source, donor = divmod(swap, len(shifts))
            swapped = inputs.copy()
            swapped[..., source] = np.roll(inputs[..., source], shifts[donor], axis=0)
            np.square(np.asarray(model(swapped, horizon))[..., targets] - futures).mean(axis=(0, 1))

    # A function is called for every swap, so a few sources and donors give its cost.
    few = Interventions(series, Panel(panel.rows, panel.targets, panel.targets), origins, shifts[:4], [horizon])
    function = reading_file(linear, series, panel, lookback, horizon, scaled=False)
    # Each loop copies only what its model reads.
    read_by_ridge = np.ascontiguousarray(contexts[:, -12:, sources])
    swaps = len(sources) * len(shifts)
    seconds = time_side_by_side(
        lambda: interventions.single_sources(RidgePredictor(series, panel, training, horizon)),
        lambda: loop(ridge, read_by_ridge, slice(None), swaps),
        lambda: few.single_sources(function),
        lambda: loop(linear, contexts, panel.targets, SAMPLED_SWAPS),
        repeats=1,
        warm_up=False,
    )
    for model, ours, timed, theirs, looped in (
        ("the ridge, with its fit", seconds[0], swaps, seconds[1], swaps),
        ("a linear Python function", seconds[2], 4 * len(panel.targets), seconds[3], SAMPLED_SWAPS),
    ):
        ours, theirs = ours * swaps / timed, theirs * swaps / looped
        detail = (
            f"{format_seconds(ours)} against {format_seconds(theirs)} for {swaps:,} swaps, "
            f"scaled from {timed:,} and {looped:,}"
        )
        yield Result(f"importance of {model}, against a loop", theirs / ours, at_least=2, detail=detail)
