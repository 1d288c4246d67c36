"""Where paths get their randomness. Each path has its own generator, so no path depends on which others are drawn."""

import copy
import hmac
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from stresscast_domain.arrays import Floats


class Streams:
    """One generator per path. Every draw has a row per path."""

    def __init__(self, generators: Sequence[np.random.Generator]) -> None:
        self._generators = generators

    def __len__(self) -> int:
        return len(self._generators)

    def apart(self) -> "list[Streams]":
        """Each path's stream on its own, going on from where it is."""
        return [self._only(at) for at in range(len(self))]

    def _only(self, at: int) -> Self:
        own = copy.copy(self)
        own._generators = self._generators[at : at + 1]
        return own

    def each(self, draw: Callable[[np.random.Generator], Floats]) -> Floats:
        """Call `draw` on each path's generator, and stack the results."""
        return np.stack([draw(generator) for generator in self._generators])

    def normal(self, *shape: int) -> Floats:
        """Standard normal values `[path, *shape]`."""
        return self.each(lambda generator: generator.standard_normal(shape))

    def uniform(self, *shape: int) -> Floats:
        """Values `[path, *shape]` that are uniform on 0 to 1."""
        return self.each(lambda generator: generator.random(shape))

    def uniform_and_normal(self, length: int) -> tuple[Floats, Floats]:
        """Uniform values and standard normal ones, each `[path, step]`."""
        return self.uniform(length), self.normal(length)

    def phase(self) -> Floats:
        """Where in its period a cycle starts, in turns: `[path, 1]`."""
        return self.uniform(1)

    def spread(self) -> Floats:
        """Two values `[path, 2]` on 0 to 1, with which paths spread over some choices."""
        return self.uniform(2)


class SeededStreams(Streams):
    """The published protocol: `default_rng(seed)` in the paper's draw order, and no random phase."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self.seeds = tuple(seeds)
        super().__init__([np.random.default_rng(seed) for seed in seeds])

    def _only(self, at: int) -> Self:
        own = super()._only(at)
        own.seeds = self.seeds[at : at + 1]
        return own

    def uniform_and_normal(self, length: int) -> tuple[Floats, Floats]:
        """One uniform and then one normal at each step, as in the paper."""
        draws = self.each(lambda one: np.array([(one.random(), one.standard_normal()) for _ in range(length)]))
        return draws[..., 0], draws[..., 1]

    def phase(self) -> Floats:
        return np.zeros((len(self), 1))

    def spread(self) -> Floats:
        """Multiples of two irrational numbers, which leave smaller gaps than chance would."""
        return np.outer(self.seeds, [(5**0.5 - 1) / 2, 2**0.5 - 1]) % 1


def derive(key: bytes, label: str) -> bytes:
    """256 bits that say nothing of the key, nor of what any other label gives."""
    return hmac.digest(key, label.encode(), "sha256")


def secret_streams(key: bytes, labels: Sequence[str]) -> Streams:
    """A ChaCha20 stream for each label. Unlike NumPy's own generators, its output does not give away its state."""
    from randomgen import ChaCha

    keys = (int.from_bytes(derive(key, label), "little") for label in labels)
    return Streams([np.random.Generator(ChaCha(key=stream_key, rounds=20)) for stream_key in keys])
