"""Judging a twin by whether models err on it as they do on the real rows that its fit did not see."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median

import numpy as np

from stresscast_domain.arrays import Draw, Floats, Forecasts, Tasks
from stresscast_domain.errors import ForecastFailedError
from stresscast_domain.layout import UNSTRESSED
from stresscast_domain.likeness import Curves, ErrorsBeside, Likeness, Portrait
from stresscast_generators.processes.fitted import Fit
from stresscast_generators.processes.twin import Twin
from stresscast_generators.streams import SeededStreams
from stresscast_generators.twins.backtest import Backtest
from stresscast_generators.twins.suite import FittedTwin

# A twin is poor if errors on it are off by this factor, or if its best model errs this much more than the real best.
_FAR_OFF, _WRONG_WINNER = 1.5, 1.2
# Fewer unseen rows than this many horizons make the check rough.
_FEW_HORIZONS = 4
_MOST_COMPARED, _MOST_POINTS = 50_000, 600


def twin_error(draw: Draw, runs: Sequence[Forecasts]) -> float:
    """The root of the expected squared error on the unstressed twin, as a mean over horizons and runs."""
    truth = draw.truth
    rows = np.array([(key.mechanism, key.arm) == (UNSTRESSED, "base") for key in truth.keys])
    errors = (
        ((run.point(horizon) / truth.scale[:, None] - truth.mean[:, :horizon]) ** 2 + truth.variance[:, :horizon])[rows]
        for run in runs
        for horizon in draw.tasks.horizons
    )
    return math.sqrt(np.mean([error.mean() for error in errors]))


def reference_errors(
    twin: FittedTwin, backtest: Backtest, references: Mapping[str, Callable[[Tasks], Sequence[Forecasts]]]
) -> list[ErrorsBeside]:
    """The errors of forecasters that need only contexts. One that fails on these is left out."""
    draw, errors = twin.unstressed, []
    for name, run in references.items():
        with suppress(ForecastFailedError):
            errors.append(ErrorsBeside(name, backtest.error(run(backtest.tasks)), twin_error(draw, run(draw.tasks))))
    return errors


def judge_likeness(
    twin: FittedTwin, backtest: Backtest, own: Sequence[ErrorsBeside], references: Sequence[ErrorsBeside]
) -> Likeness:
    """Judge by the user's `own` models, of which there may be none, and by the references."""
    errors = [*own, *(one for one in references if one.model not in (model.model for model in own))]
    size = twin.process.unit
    errors = [ErrorsBeside(one.model, size * one.real, size * one.twin) for one in errors]
    own = errors[: len(own)]
    ratios = [max(one.real, 1e-300) / one.twin for one in errors]
    off = [one for one, ratio in zip(own, ratios, strict=False) if not 1 / _FAR_OFF <= ratio <= _FAR_OFF]
    if not 1 / _FAR_OFF <= median(ratios) <= _FAR_OFF:
        off.append(errors[ratios.index(sorted(ratios)[len(ratios) // 2])])
    winner, best = min(errors, key=lambda one: one.twin), min(errors, key=lambda one: one.real)
    count, several = len(twin.series), len(twin.series) > 1
    rows = f"your last {backtest.rows:,} values"
    unit = "RMSE, in each series' own √B" if several else "RMSE"

    def beside(one: ErrorsBeside) -> str:
        return f"{one.model} erred by {_size(one.real)} on {rows}, and by {_size(one.twin)} on the twin ({unit})."

    if is_poor := bool(off) or winner.real > _WRONG_WINNER * best.real:
        reason = beside(off[0]) if off else f"It favours {winner.model}, but {best.model} is far better on {rows}."
        sentences = [f"The twin is a poor likeness of your {f'{count:,} ' * several}series.", reason]
        sentences += [beside(one) for one in own[:1] if one not in off[:1]]
        sentences.append("Its figures say nothing of your data.")
    else:
        sentences = [f"The twin is a fair likeness: {beside(own[0] if own else winner)}"]
    if backtest.rows < _FEW_HORIZONS * twin.suite.horizons[-1]:
        sentences.append("So few values give only a rough check.")
    return Likeness(is_poor, " ".join(sentences), tuple(errors), backtest.rows, len(backtest.tasks.ids), portrait(twin))


def portrait(twin: FittedTwin) -> Portrait:
    """The longest series beside one path of its twin."""
    real, fit = max(zip(twin.series, twin.fit, strict=True), key=lambda pair: len(pair[0].values))
    values = real.unit * real.values[-_MOST_COMPARED:]
    unseen = len(real.values) - real.fitted
    process = Twin(Fit((replace(fit, reach=1),)), origin=len(values) - unseen)
    path = real.unit * process.simulate(SeededStreams([0]), len(values)).values[0, 0]
    steps = real.first_step + len(real.values) + np.arange(-len(values), 0)
    shown = min(max(twin.suite.context + 2 * twin.suite.horizons[-1], 120), _MOST_POINTS)
    both = _about_line(values), _about_line(path)
    seasons = []
    for period in (season.period for season in fit.seasons if season.period in twin.suite.calendar.seasons[:2]):
        # A long season is shown in fewer parts, so that each part's mean rests on many values.
        parts = round(period) if period <= 200 else 52
        places = np.rint(steps / period * parts).astype(np.int64) % parts
        seasons.append(
            (period, _curves(np.arange(parts) * period / parts, *(_means(one, places, parts) for one in both)))
        )
    lags = np.arange(1, min(twin.suite.context, len(values) // 3, _MOST_POINTS) + 1)
    return Portrait(
        real.name,
        _curves(steps[-shown:] - steps[-1], values[-shown:], path[-shown:]),
        tuple(seasons),
        _curves(lags, *(_autocorrelations(one, len(lags)) for one in both)),
    )


def _about_line(values: Floats) -> Floats:
    steps, given = np.arange(len(values)), ~np.isnan(values)
    return np.asarray(values - np.polyval(np.polyfit(steps[given], values[given], 1), steps))


def _means(values: Floats, places: np.ndarray, count: int) -> Floats:
    sums, seen = (np.bincount(places, weights, count) for weights in (np.nan_to_num(values), ~np.isnan(values)))
    return np.asarray(sums / np.where(seen, seen, np.nan))


def _autocorrelations(values: Floats, lags: int) -> Floats:
    """From the pairs in which both values are given."""
    spectra = (np.fft.rfft(one, 2 * len(values)) for one in (np.nan_to_num(values), ~np.isnan(values)))
    sums, pairs = (np.fft.irfft(np.abs(spectrum) ** 2)[: lags + 1] for spectrum in spectra)
    means = sums / np.maximum(pairs, 1)
    return np.asarray(means[1:] / (means[0] or 1))


def _curves(x: np.ndarray, real: Floats, twin: Floats) -> Curves:
    given = tuple(None if math.isnan(value) else value for value in real.tolist())
    return Curves(tuple(x.tolist()), given, tuple(np.nan_to_num(twin).tolist()))


def _size(error: float) -> str:
    return f"{error:,.0f}" if 100 <= error < 1e12 else f"{error:.3g}"
