"""Sealed batches: to anyone without the key, the tasks are independent given the suite."""

from collections.abc import Sequence

import numpy as np

from stresscast_domain.arrays import Draw, Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import DEFAULT_PAIRS, Layout, PairingKey
from stresscast_domain.wording import show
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
from stresscast_generators.streams import derive, secret_streams
from stresscast_generators.suites.suite import Suite

KEY_BYTES = 32
# A series is served as level + scale × value, with level uniform on ±MAX_LEVEL and log scale on ±log MAX_SCALE.
MAX_LEVEL = 10.0
MAX_SCALE = 2.0


def sealed_layout(suite: Suite, pairs: int = DEFAULT_PAIRS, histories: bool = False) -> Layout:
    """The layout that `draw_sealed` would give, or the error that it would raise about the suite or the size."""
    if reason := suite.why_not_sealable:
        raise InvalidInputError(f"The suite {suite.name} cannot be sealed. {reason} Draw it as an open batch.")
    if isinstance(pairs, bool) or not isinstance(pairs, int) or not 1 <= pairs < 2**63:
        raise InvalidInputError(f"pairs must be a whole number from 1 up; got {show(pairs)}.")
    tasks = [
        len(drawn_arms(each, suite.base_from(each))) * pairs * len(suite.sealed_origins(each))
        for each in suite.mechanisms
    ]
    series = sum(count * mechanism.base.channels for count, mechanism in zip(tasks, suite.mechanisms, strict=True))
    check_size(suite, tasks=sum(tasks), series=series, paths=series, history_copies=int(histories))
    mechanisms = (
        each.layout(range(pairs), suite.sealed_origins(each), suite.base_from(each)) for each in suite.mechanisms
    )
    return Layout(suite.name, "sealed", tuple(mechanisms), suite.scale_band)


@np.errstate(all="ignore")  # a path that overflows is refused by name when it is cut
def draw_sealed(suite: Suite, key: bytes, pairs: int = DEFAULT_PAIRS, histories: bool = False) -> Draw:
    """Draw `pairs` Base and `pairs` Shift tasks per mechanism and sealed origin, each from a path of its own."""
    if len(key) != KEY_BYTES:
        raise InvalidInputError(f"A key has {KEY_BYTES} bytes ({2 * KEY_BYTES} hex digits); got {len(key)} bytes.")
    layout = sealed_layout(suite, pairs, histories)
    tasks = pairing_keys(layout)
    assembly = Assembly(suite, layout, _secret_ids(key, "t", suite, tasks))
    history_ids, table, starts = {}, None, dict[str, int]()
    if histories:
        history_ids = _secret_ids(key, "h", suite, tasks)
        channels = {shape.name: shape.channels for shape in layout.mechanisms}
        table = empty_table(
            {history_ids[task]: channels[task.mechanism] for task in tasks}, suite.history_length, suite.calendar
        )

    for mechanism, shape in zip(suite.mechanisms, layout.mechanisms, strict=True):
        batches = (
            (process, [PairingKey(shape.name, arm, replicate, origin) for replicate in chunk])
            for arm, process in drawn_arms(mechanism, shape.base_from).items()
            for origin in shape.origins
            for chunk in chunks(shape.replicates, suite.length * shape.channels)
        )
        for process, keys in batches:
            (level, log_scale, rank), simulation = _simulate(suite, key, keys, process)
            level, scale, served_at = MAX_LEVEL * level, MAX_SCALE**log_scale, rank.argsort(axis=1)
            if simulation.imitation:
                # A twin's values stay counts, or above zero, as its series' are.
                level, scale = np.zeros_like(level), np.ones_like(scale)
            changes = mechanism.shock and process != mechanism.base
            before = _simulate(suite, key, keys, mechanism.base)[1] if changes else simulation
            # Permuting the rows that a task's channels are written to shuffles every array alike.
            rows = np.take_along_axis(assembly.rows(keys), served_at, axis=1)
            assembly.cut(rows, mechanism, simulation, before, keys[0], (level, scale))
            if table is not None:
                rows = np.take_along_axis(rows_of(table, [history_ids[task] for task in keys]), served_at, axis=1)
                history = before.values[..., : suite.history_length]
                table.values[rows] = level[..., None] + scale[..., None] * history
                if before.imitation:
                    starts.update(zip(map(history_ids.__getitem__, keys), before.imitation.starts, strict=True))
    return assembly.finish(np.zeros(len(tasks), np.int64), table and started(table, starts), history_ids)


def _simulate(suite: Suite, key: bytes, tasks: Sequence[PairingKey], process: Process) -> tuple[Floats, Simulation]:
    """Three values `[3, task, channel]` on ±1 that disguise the tasks, and their paths."""
    streams = secret_streams(key, [_label("path", suite, task) for task in tasks])
    return 2 * streams.uniform(3, process.channels).transpose(1, 0, 2) - 1, process.simulate(streams, suite.length)


def _label(purpose: str, suite: Suite, task: PairingKey) -> str:
    # Names cannot hold a slash, so different tasks never have one label.
    return "/".join(map(str, (purpose, suite.fingerprint, *task)))


def _secret_ids(key: bytes, prefix: str, suite: Suite, tasks: Sequence[PairingKey]) -> dict[PairingKey, str]:
    return {task: make_id(prefix, derive(key, _label(prefix, suite, task))) for task in tasks}
