"""Many entries' lead means, stacked a chunk of entries at a time."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.layout import ARMS, Cell, Layout
from stresscast_evaluator.ranking.entries import ScoreSource
from stresscast_evaluator.scope import Scope
from stresscast_evaluator.scoring.scorer import LeadMeans

# A new or replaced entry makes only its own chunk load again.
_CHUNK_ENTRIES = 128
_CHUNK_BYTES = 32 * 2**20


class Chunk:
    """Some consecutive entries, whose means of one metric are loaded and remembered together."""

    def __init__(self, ids: Sequence[str], source: ScoreSource) -> None:
        self.ids = ids
        self._source = source
        self._key = hashlib.sha256(repr(ids).encode()).digest()

    def reader(self, metric: str) -> Callable[[Cell], Floats]:
        """A function from a cell to its means `[entry, arm, origin, lead]`. It loads the entries once at most."""
        loaded: list[LeadMeans] = []

        def stack(cell: Cell) -> Floats:
            if not loaded:
                loaded.extend(self._source.means(self.ids, metric))
            return np.array([means[cell] for means in loaded]) if len(loaded) > 1 else loaded[0][cell][None]

        # A lone entry is read in place. In a wide layout its shorter horizons are views, which copies would multiply.
        if len(self.ids) == 1:
            return stack
        return lambda cell: self._source.remember(("means", self._key, metric, cell), partial(stack, cell))

    def levels(self, scope: Scope, metric: str) -> Floats:
        """A stored metric's level `[entry, arm]` on a scope."""

        def add_up() -> Floats:
            read = self.reader(metric)
            return np.asarray(sum(part.weighted_sum(read(part.cell)) for part in scope.parts))

        return self._source.remember(("levels", self._key, metric, scope.key), add_up)


def split_into_chunks(ids: Sequence[str], layout: Layout, source: ScoreSource, levels: int = 1) -> list[Chunk]:
    """Split entries, in their order, into chunks whose stacked means, at so many `levels`, are of bounded size."""
    entry_bytes = 8 * levels * len(ARMS) * sum(len(each.origins) * sum(each.horizons) for each in layout.mechanisms)
    size = max(1, min(_CHUNK_ENTRIES, _CHUNK_BYTES // entry_bytes))
    return [Chunk(ids[start : start + size], source) for start in range(0, len(ids), size)]
