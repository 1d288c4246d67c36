"""Finished pieces, kept in a folder so that an interrupted run can go on."""

import hashlib
import json
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from zipfile import BadZipFile

import numpy as np

from stresscast.adapters.outputs import FrameReader
from stresscast.adapters.pieces import Finished, Work


class KeptPieces:
    """The pieces of one model on one set of tasks. Each such pair has a subfolder of its own."""

    def __init__(self, folder: Path, identity: Any, work: Work) -> None:
        self._work, self._folder = work, folder / _digest(identity, work)
        self._folder.mkdir(parents=True, exist_ok=True)

    def keep(self, index: int, finished: Finished) -> None:
        """Write a piece, whole or not at all."""
        arrays: dict[str, Any] = {**finished.result, "frames": json.dumps(asdict(finished.frames))}
        with NamedTemporaryFile(dir=self._folder, suffix=".partial", delete=False) as file:
            np.savez(file, **arrays)
        Path(file.name).replace(self._path(index))

    def recover(self) -> dict[int, Finished]:
        """The kept pieces, if the model still gives the first and the last. Its identity cannot show every change."""
        kept = {index: piece for index in range(len(self._work.pieces)) if (piece := self._read(index))}
        answered = [index for index, piece in kept.items() if piece.result]
        if answered and all(_agree(self._work.forecast(i), kept[i]) for i in sorted({answered[0], answered[-1]})):
            print(f"Resuming with {len(kept):,} of {len(self._work.pieces):,} pieces done.", file=sys.stderr)
            return kept
        if answered:
            print("Starting again: the model no longer gives the forecasts that were kept.", file=sys.stderr)
        for index in kept:
            self._path(index).unlink(missing_ok=True)
        return {}

    def _read(self, index: int) -> Finished | None:
        try:
            with self._path(index).open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
        except (FileNotFoundError, BadZipFile, EOFError, ValueError):  # A power cut can leave a file cut short.
            return None
        frames = FrameReader(**json.loads(str(arrays.pop("frames"))))
        return Finished(arrays, frames)

    def _path(self, index: int) -> Path:
        return self._folder / f"{index}.npz"


def _digest(identity: Any, work: Work) -> str:
    """A name that changes with the release, the model's identity, anything that the model is shown, and the pieces."""
    digest = hashlib.sha256(repr((version("stresscast"), identity, work.tasks.history_ids)).encode())
    for table in filter(None, (work.tasks, work.histories)):
        digest.update(repr((table.ids, table.calendar, table.values.shape, table.starts is None)).encode())
        for array in (table.channels, table.values, table.starts_of(np.arange(len(table.ids)))):
            digest.update(np.ascontiguousarray(array).data)
    digest.update(repr([(piece.positions.tolist(), piece.horizons) for piece in work.pieces]).encode())
    return digest.hexdigest()[:32]


def _agree(first: Finished, second: Finished) -> bool:
    """Whether two pieces are the same but for rounding, which depends on the number of threads."""
    return first.result.keys() == second.result.keys() and all(
        values.shape == second.result[name].shape
        and np.allclose(values, second.result[name], rtol=1e-9, atol=0, equal_nan=True)
        for name, values in first.result.items()
    )
