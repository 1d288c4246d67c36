"""A twin's oracle against futures that are simulated here, from its definition."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ks_2samp

from stresscast_evaluator.scoring.oracle import Distribution
from stresscast_generators import draw_open, draw_sealed, parse_suite
from stresscast_generators.processes.fitted import Fit
from stresscast_generators.processes.twin import Bursts, Twin
from stresscast_generators.streams import SeededStreams
from tests.generators.catalogue import KEY

SUITE = parse_suite(Path(__file__).with_name("twin.toml").read_bytes())
COUNTS, SMOOTH = SUITE.fits[0].series
LEVELS = np.array([0.1, 0.5, 0.9]).reshape(-1, 1, 1, 1)


def futures(series, bursts, added, count=400_000):
    """Six steps from the calendar's step `end`, after a past without shocks or bursts."""
    random = np.random.default_rng(0)
    weights, means, sigmas = map(np.array, (series.weights, series.means, series.sigmas))
    mean = weights @ means
    deviation = np.sqrt(weights @ (sigmas**2 + means**2) - mean**2)
    in_burst, noise, steps = np.zeros(count, bool), [0.0, 0.0], []
    for step in range(series.end, series.end + 6):
        in_burst = np.where(random.random(count) < bursts.persistence, in_burst, random.random(count) < bursts.share)
        which = random.choice(len(weights), count, p=weights)
        shock = (random.normal(means[which], sigmas[which]) - mean) / deviation
        shock *= np.where(in_burst, bursts.size, 1) / np.sqrt(1 - bursts.share + bursts.share * bursts.size**2)
        noise.append(series.memory[0] * noise[-1] + series.memory[1] * noise[-2] + series.sigma * shock)

        def season(one, step=step):
            turns = 2 * np.pi * step / one.period * np.arange(1, len(one.sines) + 1)
            return np.cos(turns) @ one.cosines + np.sin(turns) @ one.sines

        spread = np.sqrt(1 + season(series.spread)) if series.spread else 1
        latent = (
            series.level + series.slope * (step - series.end) + sum(map(season, series.seasons)) + spread * noise[-1]
        )
        knots, values = np.array(series.knots, float), np.array(series.values, float)
        for end, inner in ((0, 1), (-1, -2)):
            knots[end] += 1e4 * (knots[end] - knots[inner])
            values[end] += 1e4 * (values[end] - values[inner])
        seen = np.interp(latent, knots, values) + added
        steps.append(np.rint(seen).clip(0) if series.whole else seen)
    return np.transpose(steps)


class CalmPast(SeededStreams):
    """Paths that are never in a burst, and whose shocks are 0: the first component at its `centre`."""

    def normal(self, *shape):
        return np.full((len(self), *shape), self.centre)

    def uniform(self, *shape):
        return np.full((len(self), *shape), 0.5)


@pytest.mark.parametrize(
    ("series", "bursts", "added"),
    [
        (COUNTS, Bursts(), 0.0),
        (COUNTS, Bursts(4, 0.2, 0.8), -2.3),
        (SMOOTH, Bursts(), 0.0),
        (SMOOTH, Bursts(8, 0.05, 0), 3.0),
    ],
)
def test_the_oracle_is_within_half_a_percent_of_simulated_futures(series, bursts, added):
    streams = CalmPast([0])
    streams.centre = (np.dot(series.weights, series.means) - series.means[0]) / series.sigmas[0]
    simulation = Twin(Fit((replace(series, reach=1),)), 40, bursts=bursts).simulate(streams, 46)
    oracle = Distribution(*simulation.imitation.add(40, 6, np.full((1, 1, 6), added))[1])
    drawn = futures(series, bursts, added)
    assert oracle.mean[0, 0] == pytest.approx(drawn.mean(axis=0), abs=0.006 * drawn.std())
    assert oracle.variance.mean() == pytest.approx(drawn.var(axis=0).mean(), rel=0.02)  # its simulation errs by 1%
    best = oracle.quantiles(LEVELS)
    for level, values in zip(LEVELS.ravel(), [*best[:2], best[2] + 0.4], strict=True):
        loss = np.maximum(level * (drawn - values[0]), (1 - level) * (values[0] - drawn)).mean()
        assert (level * (oracle.mean - values) + oracle.shortfall(values)).mean() == pytest.approx(loss, rel=0.005)
        assert oracle.cdf(values)[0, 0] == pytest.approx((drawn <= values[0] + 1e-9).mean(axis=0), abs=0.004)
        assert oracle.below(values)[0, 0] == pytest.approx((drawn < values[0] - 1e-9).mean(axis=0), abs=0.004)
    assert (oracle.below(best) <= LEVELS + 1e-9).all()
    assert (oracle.cdf(best) >= LEVELS - 1e-9).all()


@pytest.fixture(scope="module")
def sealed():
    return draw_sealed(SUITE, KEY, 500, histories=True)


def test_drawn_futures_follow_the_oracle_under_every_stress(sealed):
    truth, random = sealed.truth, np.random.default_rng(1)
    for rows, law in sealed.laws:
        oracle, future = Distribution(truth.mean[rows], truth.variance[rows], law), truth.future[rows]
        ranks = random.uniform(oracle.below(future), oracle.cdf(future) + 1e-12)
        for lead in (0, 5):
            assert ks_2samp(ranks[:, 0, lead], np.linspace(0, 1, 10_000)).pvalue > 1e-3


def test_a_sealed_twins_dates_say_nothing_of_the_arm_or_the_stress(sealed):
    cells = np.array([f"{key.mechanism} {key.arm}" for key in sealed.truth.keys])
    starts = sealed.tasks.starts
    assert min(ks_2samp(starts[cells == cell], starts[cells != cell]).pvalue for cell in set(cells)) > 1e-3
    of_history = sealed.histories.starts[[sealed.histories.positions[name] for name in sealed.tasks.history_ids]]
    assert (starts - of_history == 70 - 32).all()


def test_a_spike_of_a_fraction_is_rounded_without_bias():
    draw = draw_open(replace(SUITE, mechanisms=SUITE.mechanisms[1:2]), range(1_000))
    order = np.array(sorted(range(len(draw.truth.keys)), key=draw.truth.keys.__getitem__))
    base, shift = np.split(order[draw.truth.scale[order] == 4], 2)
    spikes = draw.tasks.values[shift, -1] - draw.tasks.values[base, -1]
    assert (spikes % 1 == 0).all()
    assert spikes.mean() == pytest.approx(0.3 * 4 * np.sqrt(draw.truth.variance[base].mean(axis=1)).mean(), rel=0.05)
