"""What a saved report holds for a paired comparison, and reading it back."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import ARMS, Arm, Cell, Layout
from stresscast_domain.likeness import Likeness
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.replicate_errors import ReplicateErrors
from stresscast_evaluator.scope import lead_words

FIELD = "replicate_means"
# The parts of a report's `about` that say what was run, and on which tasks.
MODEL_RECORD = (
    *("model", "protocol", "point", "reduction", "identity", "provenance", "options"),
    *("stresscast_version", "evaluator_version", "environment", "created_at"),
)
TASKS_RECORD = (
    *("batch", "suite_sha256", "suite_definition", "seeds", "context", "horizons"),
    *("generators_version", "tasks_checksum"),
)


@dataclass(frozen=True)
class DrawnTasks:
    """What a comparison knows of a batch: its shape, and the arms whose noise has rare large values."""

    layout: Layout
    rough: frozenset[tuple[str, Arm]]


class Comparable(Protocol):
    """A model's result, with its replicates kept apart."""

    @property
    def tasks(self) -> DrawnTasks: ...
    @property
    def losses(self) -> list[str]: ...
    def about(self) -> dict[str, Any]: ...
    def errors(self, selection: Selection) -> ReplicateErrors: ...


@dataclass(frozen=True)
class _Table:
    """One `ReplicateErrors`. Its cells follow one another as little-endian doubles."""

    loss: str
    leads: tuple[int, int] | None
    cells: list[Cell]
    errors: bytes
    risks: bytes
    failed: frozenset[str]
    levels: tuple[float, ...]


@dataclass(frozen=True)
class _Packed:
    tasks: DrawnTasks
    tables: list[_Table]


def pack_replicates(result: Comparable, selection: Selection) -> str:
    """Its means under each loss, over all leads and over the selected ones, as compressed MessagePack in Base64."""
    tables = []
    for loss in result.losses:
        for leads in dict.fromkeys([None, selection.leads]):
            found = result.errors(Selection(loss=loss, leads=leads))
            errors, risks = (
                b"".join(cell.astype("<f8").tobytes() for cell in cells.values())
                for cells in (found.errors, found.risks)
            )
            tables.append(_Table(loss, leads, list(found.errors), errors, risks, found.failed, found.levels))
    packed = msgspec.msgpack.encode(_Packed(result.tasks, tables))
    return b64encode(zlib.compress(packed)).decode()


class SavedReport:
    """A report that was saved as `.json`."""

    def __init__(self, path: Path) -> None:
        self._name = str(path)
        try:
            document = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise InvalidInputError(f"{path} is not a saved report: {error}.") from None
        if FIELD not in document:
            raise InvalidInputError(f"{path} {_why_unpaired(document)}")
        try:
            self._about = {name: document[name] for name in MODEL_RECORD + TASKS_RECORD}
            self.selection = msgspec.convert(document["selection"], Selection)
            self.likeness = msgspec.convert(document.get("likeness"), Likeness | None)
            packed = msgspec.msgpack.decode(zlib.decompress(b64decode(document[FIELD])), type=_Packed)
            self.tasks = packed.tasks
            self._tables = {(table.loss, table.leads): self._unpack(table) for table in packed.tables}
        except (KeyError, TypeError, ValueError, zlib.error, msgspec.DecodeError):
            raise InvalidInputError(f"{path} is damaged, or a newer Stresscast saved it. Save it again.") from None

    @property
    def losses(self) -> list[str]:
        return list(dict.fromkeys(loss for loss, _ in self._tables))

    def about(self) -> dict[str, Any]:
        return self._about

    def errors(self, selection: Selection) -> ReplicateErrors:
        if found := self._tables.get((selection.loss, selection.leads)):
            return found
        if (selection.loss, None) not in self._tables:
            losses = ", ".join(self.losses)
            raise InvalidInputError(f"The model of {self._name} has no {selection.loss} loss. It has: {losses}.")
        leads = lead_words(*selection.leads or (0, 0))
        raise InvalidInputError(
            f"{self._name} holds no means over {leads}. Save the report with those leads selected, "
            "or compare the model itself."
        )

    def _unpack(self, table: _Table) -> ReplicateErrors:
        mechanisms = {mechanism.name: mechanism for mechanism in self.tasks.layout.mechanisms}

        def split(data: bytes, by_replicate: bool) -> dict[Cell, Floats]:
            rest, cells = np.frombuffer(data, "<f8"), {}
            for cell in table.cells:
                own = mechanisms[cell.mechanism]
                shape = len(ARMS), len(own.replicates) if by_replicate else 1, len(own.origins)
                values, rest = np.split(rest, [np.prod(shape)])
                cells[cell] = values.reshape(shape)
            return cells

        return ReplicateErrors(split(table.errors, True), split(table.risks, False), table.failed, table.levels)


def _why_unpaired(document: Mapping[str, Any]) -> str:
    if not {"model", "batch", "summary"} <= document.keys():
        return "is not a saved report. Make one with `stresscast evaluate MODEL --save report.json`."
    if document.get("id"):
        return "is a server's report, which holds no replicates. Compare there: `stresscast compare --batch NAME`."
    cause = "it was printed with --json" if "stresscast_version" in document else "Stresscast 0.1.0 saved it"
    return f"holds no replicates to pair, since {cause}. Evaluate the model again with `--save report.json`."
