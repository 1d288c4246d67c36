"""Open batches: the paper's protocol, with stated seeds and noise shared between arms."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from cachetools import cached

from stresscast_domain.arrays import Draw, Integers, SeriesTable
from stresscast_domain.declarations import MAX_SEEDS
from stresscast_domain.errors import TooLargeError
from stresscast_domain.layout import Layout, PairingKey
from stresscast_domain.validation import read, refuse_repeats
from stresscast_generators.draw.assembly import (
    Assembly,
    check_size,
    chunks,
    drawn_arms,
    empty_table,
    make_id,
    pairing_keys,
    rows_of,
    started,
)
from stresscast_generators.processes.process import Process, Simulation
from stresscast_generators.processes.twin import Twin
from stresscast_generators.streams import SeededStreams
from stresscast_generators.suites.definition import path_identity
from stresscast_generators.suites.suite import Mechanism, Seeds, Suite


def open_layout(suite: Suite, seeds: Iterable[int] | None = None) -> Layout:
    """The layout that `draw_open` would give, or the error that it would raise about the seeds or the size."""
    chosen = None if seeds is None else _read_seeds(suite, seeds)
    paths = [len(drawn_arms(each, _base_from(suite, each))) * len(chosen or each.seeds) for each in suite.mechanisms]
    channels = sum(count * mechanism.base.channels for count, mechanism in zip(paths, suite.mechanisms, strict=True))
    origins = suite.open_origins
    # Histories are held twice while they are sorted.
    check_size(suite, tasks=sum(paths) * len(origins), series=channels * len(origins), paths=channels, history_copies=2)
    mechanisms = tuple(each.layout(chosen or each.seeds, origins, _base_from(suite, each)) for each in suite.mechanisms)
    return Layout(suite.name, "open", mechanisms, suite.scale_band)


@np.errstate(all="ignore")  # a path that overflows is refused by name when it is cut
def draw_open(suite: Suite, seeds: Iterable[int] | None = None) -> Draw:
    """Draw every mechanism from `seeds`, or from its own. A task has the same id in every batch that holds it."""
    layout = open_layout(suite, seeds)
    ids = {key: _public_id("t", suite, key) for key in pairing_keys(layout)}
    assembly, histories = Assembly(suite, layout, ids), _Histories(suite)
    simulate = _Simulations(suite.length)
    for mechanism, shape in zip(suite.mechanisms, layout.mechanisms, strict=True):
        for chunk in chunks(shape.replicates, suite.length * shape.channels):
            for arm, process in drawn_arms(mechanism, shape.base_from).items():
                simulation = simulate(process, chunk)
                before = simulate(mechanism.base, chunk) if mechanism.shock else simulation
                for origin in shape.origins:
                    keys = [PairingKey(mechanism.name, arm, seed, origin) for seed in chunk]
                    assembly.cut(assembly.rows(keys), mechanism, simulation, before, keys[0])
                histories.add(
                    before, [[PairingKey(mechanism.name, arm, seed, at) for at in shape.origins] for seed in chunk]
                )
    return assembly.finish(_groups(layout, assembly.keys), histories.table(), histories.ids)


def base_groups(layout: Layout) -> list[int]:
    """The groups of an open batch that hold Base tasks alone."""
    keys = pairing_keys(layout)
    groups, is_base = _groups(layout, keys), np.array([key.arm == "base" for key in keys])
    return sorted(set(groups[is_base].tolist()) - set(groups[~is_base].tolist()))


class _Simulations:
    """Simulates a process from seeds, and keeps the last two results, since a sweep's shocks all strike one Base."""

    def __init__(self, length: int) -> None:
        self._length, self._path_identity = length, cached({}, key=id)(path_identity)
        self._kept: list[tuple[object, Simulation]] = []

    def __call__(self, process: Process, seeds: tuple[int, ...]) -> Simulation:
        key = self._path_identity(process), seeds
        found = next((simulation for kept, simulation in self._kept if kept == key), None)
        found = found or process.simulate(SeededStreams(seeds), self._length)
        self._kept = [*(entry for entry in self._kept if entry[0] != key), (key, found)][-2:]
        return found


class _Histories:
    """Keeps one copy of each distinct history, so that a model is fitted to it once."""

    def __init__(self, suite: Suite) -> None:
        self._suite, self._steps = suite, suite.history_length
        self._id_of_bytes: dict[bytes, str] = {}
        self._starts: dict[str, int] = {}
        self._last_paths: Simulation | None = None
        self._last_names: list[str] = []
        self.ids: dict[PairingKey, str] = {}

    def add(self, paths: Simulation, keys: Sequence[Sequence[PairingKey]]) -> None:
        """Give each path's tasks its history. A sweep's mechanisms bring the same paths one after another."""
        if paths is not self._last_paths:
            self._last_paths, self._last_names = paths, [self._name(paths, at, own[0]) for at, own in enumerate(keys)]
        for name, own in zip(self._last_names, keys, strict=True):
            self.ids.update(dict.fromkeys(own, name))

    def _name(self, paths: Simulation, at: int, key: PairingKey) -> str:
        # Named after its first task, since its bytes may differ in the last bit on another processor.
        values = paths.values[at, :, : self._steps]
        name = self._id_of_bytes.setdefault(values.tobytes(), _public_id("h", self._suite, key))
        if paths.imitation:
            self._starts.setdefault(name, int(paths.imitation.starts[at]))
        return name

    def table(self) -> SeriesTable:
        arrays = {name: np.frombuffer(data).reshape(-1, self._steps) for data, name in self._id_of_bytes.items()}
        table = empty_table({name: len(array) for name, array in arrays.items()}, self._steps, self._suite.calendar)
        for name, array in arrays.items():
            table.values[rows_of(table, [name])[0]] = array
        return started(table, self._starts)


def _base_from(suite: Suite, mechanism: Mechanism) -> str | None:
    """An unstressed twin's arms would be the same, since they share their noise, so it is drawn once."""
    is_plain = not (mechanism.sweep or mechanism.shock or mechanism.hidden_steps) and mechanism.base == mechanism.shift
    return mechanism.name if is_plain and isinstance(mechanism.base, Twin) else suite.base_from(mechanism)


def _read_seeds(suite: Suite, seeds: Iterable[int]) -> tuple[int, ...]:
    given = list(islice(seeds, MAX_SEEDS + 1))
    if len(given) > MAX_SEEDS:
        raise TooLargeError(f"A batch may have at most {MAX_SEEDS:,} seeds.")
    chosen: tuple[int, ...] = read(Seeds, given, "seeds")
    refuse_repeats(chosen, "seed")
    for mechanism in suite.mechanisms:
        mechanism.check_seeds(chosen, suite.length)
    return chosen


def _public_id(prefix: str, suite: Suite, key: PairingKey) -> str:
    label = "/".join(map(str, (prefix, suite.format, suite.fingerprint, *key)))
    return make_id(prefix, hashlib.sha256(label.encode()).digest())


def _groups(layout: Layout, keys: Sequence[PairingKey]) -> Integers:
    """Within an origin, the n-th task of each seed goes into the n-th group."""
    taken: Counter[tuple[int, int]] = Counter()
    slots = {}
    for key in pairing_keys(layout):
        slots[key] = key.origin, taken[key.origin, key.replicate]
        taken[key.origin, key.replicate] += 1
    numbers = {slot: number for number, slot in enumerate(sorted(set(slots.values())))}
    return np.array([numbers[slots[key]] for key in keys], np.int64)
