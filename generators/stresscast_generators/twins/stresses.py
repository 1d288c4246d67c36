"""The sweeps of the suite `shocks`, sized for a twin's context, seasons and values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from stresscast_domain.layout import UNSTRESSED
from stresscast_generators.processes import shocks
from stresscast_generators.processes.twin import Bursts, Twin
from stresscast_generators.suites.suite import Mechanism
from stresscast_generators.suites.sweeps import sweep

# The unstressed twin ranks models, so it gets more replicates than a sweep, whose changes are paired.
_SEEDS, _SWEEP_SEEDS = range(8101, 8601), range(8101, 8125)
_SHIFT_AGE, _RECOVERY_SIZE = 6, 4
LARGEST_SIZE = 16


def twin_mechanisms(
    base: Twin, context: int, horizons: Sequence[int], season: float | None, *, both_signs: bool, factor: float
) -> dict[str, tuple[Mechanism, ...]]:
    """The unstressed twin and each sweep that applies, by name.

    Args:
        base: The twin.
        context: The steps that a model sees.
        horizons: How far ahead it is scored.
        season: The main season's length, if there is one.
        both_signs: Whether the series leaves room for shocks downwards too.
        factor: The strength of the sweep `units`.
    """
    half, upwards = context // 2, "" if both_signs else " It goes upwards, as the series lies near zero."
    recent, earlier = (min(max(round(times * (season or 0)), least), half) for times, least in ((1, 12), (2, 24)))
    found: dict[str, tuple[Mechanism, ...]] = {}

    def add(name: str, description: str, stress: Callable[[Any], Any], strengths: Sequence[float], signs: bool) -> None:
        found[name] = sweep(
            name,
            base,
            stress,
            strengths,
            both_signs=signs,
            description=description,
            seeds=_SWEEP_SEEDS,
            horizons=horizons,
        )

    def add_sized(name: str, description: str, stress: Callable[[Any], Any], strengths: Sequence[float]) -> None:
        add(name, description + upwards, stress, strengths, both_signs)

    def add_noise(name: str, description: str, changes: Callable[[Any], Any], strengths: Sequence[float]) -> None:
        since = base.origin - earlier
        add(name, description, lambda strength: replace(base, since=since, **changes(strength)), strengths, False)
        found[name] = tuple(replace(one, shock=shocks.Change(earlier)) for one in found[name])

    found[UNSTRESSED] = (
        Mechanism(UNSTRESSED, base, base, "The twin as it was fitted.", tuple(_SEEDS), tuple(horizons)),
    )
    add_sized(
        "level_shift",
        "The level moved for good, six steps ago.",
        lambda size: shocks.LevelShift(size, _SHIFT_AGE),
        [0.5, 1, 2, 4, 8],
    )
    add_sized(
        "recovery",
        f"The level moved for good by {_RECOVERY_SIZE} √B. The strength is how many steps ago.",
        lambda age: shocks.LevelShift(_RECOVERY_SIZE, age),
        list(_ages(context * 3 // 4, 5)),
    )
    add_sized(
        "trend_break",
        f"A new slope began {min(recent, max(horizons))} steps ago. The strength is what it adds over one horizon.",
        lambda size: shocks.TrendBreak(size, min(recent, max(horizons))),
        [0.5, 1, 2, 4],
    )
    if season:
        add(
            "season_change",
            f"The seasons grew or shrank by this share, {earlier} steps ago.",
            lambda share: shocks.SeasonChange(share, earlier),
            [0.25, 0.5, 1],
            True,
        )
        add(
            "clock_change",
            f"The seasons moved by this many steps, {earlier} steps ago.",
            lambda steps: shocks.ClockChange(steps, earlier),
            list(_ages(clock_reach(context, season), 3)),
            True,
        )
    add_sized(
        "spike",
        "The last reading is wrong, and the series itself goes on as before.",
        shocks.Spike,
        [2, 4, 8, LARGEST_SIZE],
    )
    add(
        "stuck",
        "The sensor has repeated one reading for this many steps.",
        shocks.Stuck,
        list(_ages(earlier, 4)),
        False,
    )
    add("gap", "This many of the last readings are missing, and arrive as NaN.", shocks.Gap, [1, recent], False)
    add_noise(
        "noise",
        f"The noise has been this many times as large for {earlier} steps.",
        lambda size: {"noise": size},
        [1.5, 2, 4],
    )
    add_noise(
        "heavy_tails",
        f"For {earlier} steps, one shock in twenty has been this many times as large, at the same variance overall.",
        lambda size: {"bursts": Bursts(size)},
        [8],
    )
    add_noise(
        "volatility",
        f"For {earlier} steps, the noise has had spells in which it is this many times as large, at the same variance.",
        lambda size: {"bursts": Bursts(size, 0.2, 0.9)},
        [4],
    )
    add(
        "units",
        "The same series arrives multiplied by the strength, or with a constant as many times its spread added.",
        shocks.Units,
        [factor],
        False,
    )
    (times,) = found["units"]
    found["units"] = (
        replace(times, name=f"{times.name}_factor"),
        replace(times, name=f"{times.name}_offset", shock=shocks.Units(offset=factor)),
    )
    return found


def clock_reach(context: int, season: float) -> int:
    """The most steps by which the sweep `clock_change` moves the seasons."""
    return max(1, min(int(season / 4), context // 2))


def _ages(oldest: int, count: int) -> Iterator[int]:
    """Up to `count` whole numbers from 1 to `oldest`, evenly spaced in their logarithm."""
    yield from dict.fromkeys(round(oldest ** (at / (count - 1))) for at in range(count))
