"""The targets and sources that a study draws, and measures importance on. Both are chosen from training rows."""

from dataclasses import dataclass

import numpy as np

from stresscast_channels.data.series import evenly_spaced
from stresscast_channels.measures.rankings import borda_consensus, top_sources
from stresscast_channels.measures.useful import SourceSelection
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study_settings import StudySettings


@dataclass(frozen=True, eq=False)
class Panel:
    rows: Integers  # [shown target], positions among the study's targets
    targets: Integers  # [shown target], channels
    sources: Integers  # [shown source], ascending channels; every shown target is one

    @property
    def own(self) -> Integers:
        """Each target's position among the sources."""
        return np.searchsorted(self.sources, self.targets)

    def cut(self, scores: Floats) -> Floats:
        """The shown part of `scores[..., channel, source]`."""
        return scores[..., self.targets[:, None], self.sources]

    def blank_own(self, scores: Floats) -> Floats:
        """Shown `scores[..., target, source]` with NaN where the source is the target."""
        return np.where(self.targets[:, None] == self.sources, np.nan, scores)


def choose_panel(selection: SourceSelection, related: Floats, settings: StudySettings) -> Panel:
    """All sources if they fit. Else the targets take turns to add their next most useful, most related and a random
    source, so that no one measure decides what the others are compared on.
    """
    channels = len(related)
    fits = channels <= settings.shown_sources
    named = isinstance(settings.targets, tuple)
    rows = evenly_spaced(len(selection.targets), settings.shown_targets or (32 if fits or named else 8))
    targets = selection.targets[rows]
    count = max(settings.shown_sources, len(targets) + 1)
    if channels <= count:
        return Panel(rows, targets, np.arange(channels))
    rng = np.random.default_rng(settings.seed)
    useful = borda_consensus(selection.utility[:, rows], count)
    random = np.array([rng.choice(channels, count, replace=False) for _ in targets])
    turns = np.stack([useful, top_sources(related[targets], count), random]).transpose(2, 0, 1)
    distinct = list(dict.fromkeys([*targets.tolist(), *turns.ravel().tolist()]))
    return Panel(rows, targets, np.sort(distinct[:count]))
