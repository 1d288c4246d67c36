"""Where paths get their randomness. Each path has its own generator, so no path depends on which others are drawn."""

import hmac
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from stresscast_domain.arrays import Floats


class Streams:
    """One generator per path. Every draw has a row per path."""

    def __init__(self, generators: Sequence[np.random.Generator]) -> None:
        self._generators = generators

    def __len__(self) -> int:
        return len(self._generators)

    def each(self, draw: Callable[[np.random.Generator], Floats]) -> Floats:
        return np.stack([draw(generator) for generator in self._generators])

    def normal(self, *shape: int) -> Floats:
        return self.each(lambda generator: generator.standard_normal(shape))

    def uniform(self, *shape: int) -> Floats:
        return self.each(lambda generator: generator.random(shape))

    def uniform_and_normal(self, length: int) -> tuple[Floats, Floats]:
        return self.uniform(length), self.normal(length)

    def phase(self) -> Floats:
        """Where in its period a cycle starts, in turns: `[path, 1]`."""
        return self.uniform(1)


class SeededStreams(Streams):
    """The published protocol: `default_rng(seed)` in the paper's draw order, and no random phase."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self.seeds = tuple(seeds)
        super().__init__([np.random.default_rng(seed) for seed in seeds])

    def uniform_and_normal(self, length: int) -> tuple[Floats, Floats]:
        """One uniform and then one normal at each step, as in the paper."""
        alternate = _alternate_at_once if _shortcut_holds() else _alternate_by_calls
        draws = self.each(lambda generator: alternate(generator, length))
        return draws[..., 0], draws[..., 1]

    def phase(self) -> Floats:
        return np.zeros((len(self), 1))


def _alternate_by_calls(generator: np.random.Generator, length: int) -> Floats:
    return np.array([(generator.random(), generator.standard_normal()) for _ in range(length)])


def _alternate_at_once(generator: np.random.Generator, length: int) -> Floats:
    """The same values from one call. A call per value would take half the time of drawing `discovery`.

    NumPy draws a von Mises angle as π (2u - 1) where κ is 0, and as z / √κ where κ is huge.
    """
    angles = generator.vonmises(0, (0, 2.0**40), (length, 2))
    return angles * (0.5 / np.pi, 2.0**20) + (0.5, 0)


@cache
def _shortcut_holds() -> bool:
    """NumPy does not promise how it draws those angles, and a change must not alter a batch."""
    quick, slow = (draw(np.random.default_rng(0), 256) for draw in (_alternate_at_once, _alternate_by_calls))
    return np.allclose(quick, slow, rtol=0, atol=1e-15)


def derive(key: bytes, label: str) -> bytes:
    """256 bits that say nothing of the key, nor of what any other label gives."""
    return hmac.digest(key, label.encode(), "sha256")


def secret_streams(key: bytes, labels: Sequence[str]) -> Streams:
    """A ChaCha20 stream for each label. Unlike NumPy's own generators, its output does not give away its state."""
    from randomgen import ChaCha

    keys = (int.from_bytes(derive(key, label), "little") for label in labels)
    return Streams([np.random.Generator(ChaCha(key=stream_key, rounds=20)) for stream_key in keys])
