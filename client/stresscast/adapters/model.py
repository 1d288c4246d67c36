"""A model that is ready to run on any tasks."""

import sys
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from stresscast.adapters.outputs import FrameReader
from stresscast.adapters.pieces import Finished, Work, forecast_pieces
from stresscast.adapters.resuming import KeptPieces
from stresscast.adapters.training import Unfitted, training_set
from stresscast.terminal.progress import progress_bar
from stresscast_domain.arrays import Forecasts, SeriesTable, Tasks
from stresscast_domain.layout import Layout, ModelProtocol, PointKind
from stresscast_forecasters.interface import Forecaster
from stresscast_forecasters.runner import OnProgress, assemble, plan_pieces


@dataclass(frozen=True)
class Model:
    """A forecaster, with how to run it and what reports and leaderboards say about it."""

    name: str
    forecaster: Forecaster
    protocol: ModelProtocol | None = None
    # None leaves a server's earlier declaration as it is, and otherwise stands for a mean.
    point: PointKind | None = None
    reduction: str | None = None
    frames: FrameReader = field(default_factory=FrameReader)
    is_reference: bool = False
    is_from_library: bool = False
    # A sentence on how it is fitted. It may name {count}, the most contexts in one call.
    fitting: str | None = None
    # What a report records so that its run can be repeated.
    identity: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    # False for a library's model that forecasts in batches, on threads of its own.
    uses_jobs: bool = True
    jobs: int = 1
    resume: Path | None = None

    @property
    def several_runs(self) -> bool:
        """Whether it forecasts once for each of several training seeds."""
        return self.forecaster.runs > 1

    def wants_histories(self, are_served: bool) -> bool:
        """Whether to fetch a batch's histories for it. A global model can do without them."""
        return are_served if isinstance(self.forecaster, Unfitted) else self.forecaster.needs_histories

    def run(
        self, tasks: Tasks, histories: SeriesTable | None, progress: bool, layout: Layout | None = None
    ) -> list[Forecasts]:
        """Forecast every task, once for each training seed, with a progress bar if `progress`.

        A global model is fitted afresh in each run: on Base's histories if `layout` tells them, and else on all.
        """
        forecaster = self.forecaster
        if isinstance(forecaster, Unfitted):
            with progress_bar(f"Fitting {self.name}", progress):
                forecaster = forecaster.fit(training_set(tasks, histories, layout).series, tasks.horizons[-1])
        histories = histories if forecaster.needs_histories else None
        work = Work(forecaster, self.frames, tasks, histories, plan_pieces(forecaster, tasks))
        with progress_bar(f"Forecasting with {self.name}", progress) as advance:
            finished = self._finish(work, advance)
        in_order = [finished[index] for index in range(len(work.pieces))]
        for piece in in_order:
            self.frames.add(piece.frames.notes, piece.frames.point)
        return assemble(work.pieces, [piece.result for piece in in_order], tasks)

    def describe_fitting(self, tasks: Tasks, histories: SeriesTable | None, layout: Layout | None = None) -> str | None:
        """How `run` fits the model, in a sentence for the report."""
        if isinstance(self.forecaster, Unfitted):
            return f"The model was fitted once, on {training_set(tasks, histories, layout).description}."
        return self.fitting and self.fitting.format(
            count=max(len(piece.positions) for piece in plan_pieces(self.forecaster, tasks))
        )

    def _finish(self, work: Work, advance: OnProgress) -> dict[int, Finished]:
        """Every piece by its index: those that were kept, and the rest forecast now."""
        kept = KeptPieces(self.resume, [self.identity, self.options], work) if self.resume else None
        finished = kept.recover() if kept else {}
        left = [index for index in range(len(work.pieces)) if index not in finished]
        done, total = sum(work.pieces[index].size for index in finished), sum(piece.size for piece in work.pieces)
        advance(done, total)
        try:
            with closing(forecast_pieces(work, left, self.jobs if self.uses_jobs else 1)) as arriving:
                for index, piece in arriving:
                    if kept:
                        kept.keep(index, piece)
                    finished[index] = piece
                    advance(done := done + work.pieces[index].size, total)
        except KeyboardInterrupt:
            if finished:
                folder = self.resume or self._rescue(work, finished)
                print(
                    f"Stopped with {len(finished):,} of {len(work.pieces):,} pieces done. To go on, run it again with "
                    f"resume={str(folder)!r} or --resume {folder}",
                    file=sys.stderr,
                )
            raise
        return finished

    def _rescue(self, work: Work, finished: dict[int, Finished]) -> Path:
        """Keep the pieces of a run that was given no folder, in a temporary one."""
        folder = Path(mkdtemp(prefix="stresscast-resume-"))
        kept = KeptPieces(folder, [self.identity, self.options], work)
        for index, piece in finished.items():
            kept.keep(index, piece)
        return folder
