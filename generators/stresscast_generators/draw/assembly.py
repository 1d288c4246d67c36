"""What open and sealed draws share: the size check, and arrays that are filled straight into id order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stresscast_domain.arrays import MAX_MAGNITUDE, Draw, Floats, Integers, SeriesTable, Tasks, Truth, shock_unit
from stresscast_domain.calendar import Calendar
from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.law import TaskLaw
from stresscast_domain.layout import Arm, Layout, PairingKey
from stresscast_generators import limits
from stresscast_generators.processes.process import Process, Simulation
from stresscast_generators.processes.shocks import Aftermath, Units
from stresscast_generators.suites.suite import Mechanism, Suite

# Paths are simulated about this many values at a time, which bounds working memory.
_CHUNK_VALUES = 2**19
# Leaves room for a sealed task's scale, and for a forecast to overshoot without being refused.
_MAX_VALUE = MAX_MAGNITUDE / 100


def make_id(prefix: str, digest: bytes) -> str:
    """80 bits of the digest. The letter and underscore keep a spreadsheet from reading a number, date or cell."""
    return f"{prefix}_{digest[:10].hex()}"


def check_size(suite: Suite, *, tasks: int, series: int, paths: int, history_copies: int) -> None:
    """Refuse a batch past a limit. `series` counts the channels of tasks, and `paths` those of simulated paths."""
    stored = series * (suite.context + 3 * suite.horizons[-1]) + history_copies * paths * suite.history_length
    for count, limit, what in (
        (tasks, limits.MAX_TASKS, "have {:,} tasks"),
        (stored, limits.MAX_STORED_VALUES, "hold {:,} values"),
        (paths * suite.length, limits.MAX_SIMULATED_VALUES, "simulate {:,} values"),
    ):
        if count > limit:
            raise TooLargeError(
                f"This batch would {what.format(count)}, and the limit is {limit:,}. "
                "Use fewer seeds or pairs, or a smaller suite."
            )


def pairing_keys(layout: Layout) -> list[PairingKey]:
    """The key of every task, once each, by mechanism, arm, replicate and origin."""
    return list(dict.fromkeys(key for mechanism in layout.mechanisms for key in mechanism.task_keys()))


def drawn_arms(mechanism: Mechanism, base_from: str | None) -> dict[Arm, Process]:
    """The arms whose tasks are the mechanism's own, given its layout's `base_from`."""
    if base_from == mechanism.name:
        return {"base": mechanism.base}
    return {"shift": mechanism.shift} if base_from else mechanism.arms


def chunks(replicates: tuple[int, ...], values_per_path: int) -> Iterator[tuple[int, ...]]:
    """Split the replicates into runs that are small enough to simulate at once."""
    size = max(1, _CHUNK_VALUES // values_per_path)
    return (replicates[start : start + size] for start in range(0, len(replicates), size))


def empty_table(channels: Mapping[str, int], steps: int, calendar: Calendar) -> SeriesTable:
    """An unfilled table with the given channel count for each id."""
    ids = tuple(sorted(channels))
    counts = np.array([channels[name] for name in ids], np.int64)
    return SeriesTable(ids, counts, np.empty((counts.sum(), steps)), calendar=calendar)


def started(table: SeriesTable, starts: Mapping[str, int]) -> SeriesTable:
    """The table with the calendar's step of each id's first value, which is 0 where `starts` has none."""
    return replace(table, starts=np.array([starts.get(name, 0) for name in table.ids])) if starts else table


def rows_of(table: SeriesTable, ids: Sequence[str]) -> Integers:
    """The rows `[id, channel]` that hold these ids, which must have one channel count."""
    return table.rows(np.array([table.positions[name] for name in ids]))


class Assembly:
    """A draw being filled. Every array has a row per series."""

    def __init__(self, suite: Suite, layout: Layout, ids: Mapping[PairingKey, str]) -> None:
        channels = {mechanism.name: mechanism.channels for mechanism in layout.mechanisms}
        self._suite, self._layout, self._ids, self._horizon = suite, layout, ids, suite.horizons[-1]
        self._table = empty_table(
            {name: channels[key.mechanism] for key, name in ids.items()}, suite.context, suite.calendar
        )
        self.keys = tuple(sorted(ids, key=ids.__getitem__))
        self._contexts = self._table.values
        self._future, self._mean, self._variance = (np.empty((len(self._contexts), self._horizon)) for _ in range(3))
        self._level, self._scale = np.zeros(len(self._contexts)), np.ones(len(self._contexts))
        self._laws: list[TaskLaw] = []
        self._path_starts = np.zeros(len(self._contexts), np.int64)

    def rows(self, keys: Sequence[PairingKey]) -> Integers:
        """The rows `[task, channel]` that hold these tasks of one mechanism."""
        return rows_of(self._table, [self._ids[key] for key in keys])

    def cut(
        self,
        rows: Integers,
        mechanism: Mechanism,
        simulation: Simulation,
        before: Simulation,
        key: PairingKey,
        disguise: tuple[Floats, Floats] | None = None,
    ) -> None:
        """Fill `rows` from the paths' windows at the origin of `key`. Until a shock, they are those of `before`.

        `disguise` is the secret level and scale of sealed tasks.
        """
        origin, context = key.origin, self._suite.context
        mean, variance, law = simulation.oracle(origin, self._horizon)
        _check_oracle(mean, variance, (*rows.shape, self._horizon), key)
        window = np.s_[..., origin - context : origin + self._horizon]
        values, imitation = simulation.values[window], simulation.imitation
        if shock := mechanism.shock if key.arm == "shift" else None:
            horizon, start = max(mechanism.horizons), context - shock.age
            of_base = variance if before is simulation else before.oracle(origin, self._horizon).variance
            unit = shock_unit(np.broadcast_to(of_base, (*rows.shape, self._horizon))[..., :horizon])
            seasons = np.zeros(0) if simulation.seasons is None else simulation.seasons
            steps = np.arange(origin - shock.age, origin + self._horizon)
            added = np.zeros_like(values[..., start:]) + shock.effect(Aftermath(steps, unit, horizon, seasons))
            struck, mean = values[..., start:] + added, mean + added[..., shock.age :]
            if imitation and added.any():
                struck, (mean, variance, law) = imitation.add(origin, self._horizon, added)
            values = np.concatenate([before.values[window][..., :start], struck], axis=-1)
        reach = max(max(-one.min(), one.max()) for one in (simulation.values, values))
        if not (reach * getattr(shock, "factor", 1) < _MAX_VALUE and np.max(variance) < _MAX_VALUE**2):
            raise InvalidInputError(
                f"The {key.arm} arm of {key.mechanism} reaches values beyond ±{_MAX_VALUE:g}. Use smaller parameters."
            )
        contexts = values[..., :context]
        if shock:
            shock.misread(contexts, unit)
        tidy = imitation.tidy if imitation else np.asarray
        contexts, scales = tidy(contexts), imitation.scales[:, None, None] if imitation else np.ones((1, 1, 1))
        self._contexts[rows] = mechanism.observed(contexts) if key.arm == "shift" else contexts
        self._future[rows], self._scale[rows] = values[..., context:] / scales, scales[..., 0]
        self._mean[rows], self._variance[rows] = mean / scales, variance / scales**2
        self._path_starts[rows] = imitation.starts[:, None] if imitation else 0
        if law is not None:
            self._laws.append(TaskLaw(rows, law))
        if disguise:
            self._rescale(rows, *disguise)
            # Other units must follow from what would have been served, or they would show √B and the true level.
            unit = self._contexts[rows].std(axis=-1, keepdims=True)
        if isinstance(shock, Units):
            self._rescale(
                rows, tidy(shock.offset * unit)[..., 0] * bool(shock.offset), np.full(rows.shape, shock.factor)
            )

    def _rescale(self, rows: Integers, level: Floats, scale: Floats) -> None:
        """Serve the contexts in `rows` as level + scale × what they are now. Both are `[task, channel]`."""
        self._level[rows], self._scale[rows] = level + scale * self._level[rows], scale * self._scale[rows]
        self._contexts[rows] = level[..., None] + scale[..., None] * self._contexts[rows]

    def finish(self, groups: Integers, histories: SeriesTable | None, history_ids: Mapping[PairingKey, str]) -> Draw:
        """The filled draw. `groups` is `[task]`, in id order."""
        table = self._table
        served_ids = None if histories is None else tuple(history_ids[key] for key in self.keys)
        starts = self._starts() if self._suite.start else None
        tasks = Tasks(
            table.ids,
            table.channels,
            table.values,
            self._layout.horizons,
            groups,
            served_ids,
            calendar=table.calendar,
            starts=starts,
        )
        truth = Truth(self.keys, table.channels, self._future, self._mean, self._variance, self._level, self._scale)
        stated = sum(rows.size for rows, _ in self._laws) == len(self._contexts)
        return Draw(self._layout, tasks, histories, truth, tuple(self._laws) if stated else ())

    def _starts(self) -> Integers | None:
        """The step at which each context starts. A sealed batch's count from one origin, so that they show none."""
        origins = np.array([key.origin for key in self.keys], np.int64)
        starts = (
            (origins if self._layout.kind == "open" else np.full_like(origins, origins.max()))
            + self._path_starts[self._table.first_rows]
            - self._suite.context
        )
        return starts if starts.any() else None


def _check_oracle(mean: Floats, variance: Floats, shape: tuple[int, ...], key: PairingKey) -> None:
    """Refuse what a process written in Python may have got wrong. NaN in a variance is caught with its size."""
    whose = f"The oracle of the {key.arm} arm of {key.mechanism}"
    for name, values in (("mean", mean), ("variance", variance)):
        if np.ndim(values) > len(shape) or any(
            have not in (1, want) for have, want in zip(np.shape(values)[::-1], shape[::-1], strict=False)
        ):
            raise InvalidInputError(
                f"{whose} has a {name} of shape {np.shape(values)}, which must fit [path, channel, lead] = {shape}."
            )
    if np.isnan(mean).any() or np.min(variance) < 0:
        raise InvalidInputError(f"{whose} has a mean that is NaN or a negative variance.")
