"""Forecasting the pieces of a run, in this process or in several."""

import os
import pickle
import signal
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from functools import cache

from stresscast.adapters.outputs import FrameReader
from stresscast_domain.arrays import SeriesTable, Tasks
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_forecasters.interface import Forecaster
from stresscast_forecasters.runner import Piece, PieceResult, run_piece

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
# A process whose parent was killed leaves after this long without work.
_IDLE_SECONDS = 60


@dataclass(frozen=True, eq=False)
class Finished:
    """A piece's forecasts, and how the model's data frames had been read by then."""

    result: PieceResult
    frames: FrameReader


@dataclass(frozen=True, eq=False)
class Work:
    """All that is needed to forecast any piece of a run."""

    forecaster: Forecaster
    frames: FrameReader
    tasks: Tasks
    histories: SeriesTable | None
    pieces: Sequence[Piece]

    def forecast(self, index: int) -> Finished:
        """Forecast one piece in this process."""
        return Finished(run_piece(self.forecaster, self.pieces[index], self.tasks, self.histories), self.frames)


def forecast_pieces(work: Work, indices: Sequence[int], jobs: int) -> Generator[tuple[int, Finished], None, None]:
    """Yield each of these pieces as it is finished. They are begun in order, by `jobs` processes or one a core."""
    if jobs == 1 or len(indices) < 2:
        yield from ((index, work.forecast(index)) for index in indices)
        return
    import cloudpickle
    import loky

    try:
        pickled = cloudpickle.dumps(work)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise InvalidInputError(f"The model cannot be sent to other processes ({error}). Use one job.") from None
    cores = loky.cpu_count()
    count = min(cores if jobs == -1 else jobs, len(indices))
    threads = {name: os.environ.get(name, str(max(1, cores // count))) for name in _THREAD_VARIABLES}
    # Every run starts its own processes: any that were kept might hold an earlier version of the user's modules.
    pool = loky.ProcessPoolExecutor(count, timeout=_IDLE_SECONDS, initializer=_start, initargs=(pickled,), env=threads)
    try:
        futures = {pool.submit(_forecast, index): index for index in indices}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except loky.BrokenProcessPool as error:
        raise ForecastFailedError("A process that ran the model crashed, or ran out of memory.") from error
    finally:
        pool.shutdown(kill_workers=True)


_received: list[bytes] = []


def _start(pickled: bytes) -> None:
    """Prepare a process. Ctrl-C is its parent's business, and standard output is for results."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
    _received.append(pickled)


@cache
def _work() -> Work:
    """Unpickled with the first piece, so that a failure reaches the parent with its traceback."""
    work: Work = pickle.loads(_received[0])
    return work


def _forecast(index: int) -> Finished:
    return _work().forecast(index)
