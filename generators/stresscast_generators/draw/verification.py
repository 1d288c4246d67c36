"""Committing to a draw, and checking a closed batch against its commitment and its key."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from stresscast_domain.arrays import Draw, Floats
from stresscast_generators.draw.sealed import draw_sealed
from stresscast_generators.suites.suite import Suite
from stresscast_generators.version import VERSION

# Relative to the larger of 1 and the series' largest value. Processors differ by about 1e-15.
ROUNDING_TOLERANCE = 1e-9
_ROWS_AT_ONCE = 512


def commitment(key: bytes, suite: Suite, draw: Draw, version: str = VERSION) -> str:
    """SHA-256 of a JSON header (version, key, the definition's hash, labels, shapes) and the arrays' exact bytes."""
    arrays = _arrays(draw)
    header = {"version": version, "key": key.hex(), "suite": suite.fingerprint, **_labels(draw)}
    digest = hashlib.sha256(json.dumps(header, sort_keys=True, separators=(",", ":")).encode())
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array, "<f8").data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Verification:
    # The published key, definition and arrays hash to the commitment, bit for bit.
    commitment_matches: bool
    # The parts of the published draw that the key does not give. Empty for an honest batch.
    mismatches: tuple[str, ...]
    # The largest relative gap between a published and a rebuilt value.
    largest_difference: float

    @property
    def ok(self) -> bool:
        return self.commitment_matches and not self.mismatches


def verify_sealed(key: bytes, suite: Suite, published: Draw, committed: str, version: str = VERSION) -> Verification:
    """Check a closed batch. `published` must hold the histories if the batch served them.

    Sines, logarithms and matrix products round differently on different processors. So the commitment is checked on
    the published arrays, exactly, and the draw rebuilt from the key must then match those to rounding error.
    """
    matches = commitment(key, suite, published, version) == committed
    pairs = len(published.layout.mechanisms[0].replicates)
    rebuilt = draw_sealed(suite, key, pairs, histories=published.histories is not None)
    expected, labels = _labels(rebuilt), _labels(published)
    mismatches = [name for name in expected if labels[name] != expected[name]]
    if published.layout != rebuilt.layout:
        mismatches.append("layout")
    if version != VERSION:
        mismatches.append(f"generators' version ({version}, but {VERSION} is installed)")
    arrays = _arrays(published)
    gaps = {name: _largest_gap(arrays[name], array) for name, array in _arrays(rebuilt).items()}
    mismatches += [name for name, gap in gaps.items() if gap > ROUNDING_TOLERANCE]
    return Verification(matches, tuple(mismatches), max(gaps.values()))


def _labels(draw: Draw) -> dict[str, Any]:
    tasks, histories = draw.tasks, draw.histories
    return {
        "ids": list(tasks.ids),
        "channels": tasks.channels.tolist(),
        "horizons": [int(horizon) for horizon in tasks.horizons],
        "pairing_keys": [[key.mechanism, key.arm, int(key.replicate), int(key.origin)] for key in draw.truth.keys],
        "history_ids": None if tasks.history_ids is None else list(tasks.history_ids),
        "history_table": None if histories is None else [list(histories.ids), histories.channels.tolist()],
        "shapes": {name: list(array.shape) for name, array in _arrays(draw).items()},
    }


def _arrays(draw: Draw) -> dict[str, Floats]:
    truth = draw.truth
    arrays = {"contexts": draw.tasks.values, "future": truth.future, "mean": truth.mean, "variance": truth.variance}
    arrays |= {"level": truth.level[:, None], "scale": truth.scale[:, None]}
    return arrays if draw.histories is None else arrays | {"histories": draw.histories.values}


def _largest_gap(published: Floats, rebuilt: Floats) -> float:
    if published.shape != rebuilt.shape:
        return np.inf
    largest = 0.0
    for start in range(0, len(rebuilt), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        gaps = np.abs(published[rows] - rebuilt[rows]).max(axis=1) / np.abs(rebuilt[rows]).max(axis=1, initial=1)
        largest = max(largest, float(np.nan_to_num(gaps.max(), nan=np.inf, posinf=np.inf)))
    return largest
