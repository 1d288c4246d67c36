"""Committing to a draw, checking a closed batch against its commitment and its key, and drawing its laws again."""

import hashlib
import json
from dataclasses import dataclass, field

import numpy as np

from stresscast_domain.arrays import Draw, Floats, Truth
from stresscast_domain.law import TaskLaw
from stresscast_domain.layout import Layout
from stresscast_generators.draw.open import draw_open
from stresscast_generators.draw.versions import VERSION, DrawFormat, draw_format
from stresscast_generators.suites.suite import Suite

# Relative to the larger of 1 and the series' largest value. Processors differ by about 1e-15.
ROUNDING_TOLERANCE = 1e-9
_ROWS_AT_ONCE = 512


def commitment(key: bytes, suite: Suite, draw: Draw, version: str = VERSION) -> str:
    """SHA-256 of a JSON header (version, key, the definition's hash, labels, shapes) and the arrays' exact bytes."""
    rules = draw_format(version)
    header = {"version": version, "key": key.hex(), "suite": suite.fingerprint, **rules.labels(draw)}
    digest = hashlib.sha256(json.dumps(header, sort_keys=True, separators=(",", ":")).encode())
    for array in rules.arrays(draw).values():
        digest.update(np.ascontiguousarray(array, "<f8").data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Verification:
    """What `verify_sealed` found."""

    # The published key, definition and arrays hash to the commitment, bit for bit.
    commitment_matches: bool
    # The parts of the published draw that the key does not give. Empty for an honest batch.
    mismatches: tuple[str, ...]
    # The largest relative gap between a published and a rebuilt value.
    largest_difference: float
    # Those of the rebuilt draw, if it is the published one.
    laws: tuple[TaskLaw, ...] = field(default=(), repr=False, compare=False)

    @property
    def ok(self) -> bool:
        """Whether the batch passed every check."""
        return self.commitment_matches and not self.mismatches


def verify_sealed(key: bytes, suite: Suite, published: Draw, committed: str, version: str = VERSION) -> Verification:
    """Check a closed batch in the draw format `version` that it recorded.

    `suite` is `stored_suite` of its published definition. `published` must hold the histories if the batch served them.

    Sines, logarithms and matrix products round differently on different processors. So the commitment is checked on
    the published arrays, exactly, and the draw rebuilt from the key must then match those to rounding error.
    """
    rules = draw_format(version)
    matches = commitment(key, suite, published, version) == committed
    pairs = len(published.layout.mechanisms[0].replicates)
    rebuilt = rules.redraw(suite, key, pairs, published.histories is not None)
    expected, labels = rules.labels(rebuilt), rules.labels(published)
    mismatches = [name for name in expected if labels[name] != expected[name]]
    if _outline(published.layout, rules) != _outline(rebuilt.layout, rules):
        mismatches.append("layout")
    for shown, drawn in ((published.tasks, rebuilt.tasks), (published.histories, rebuilt.histories)):
        fields = rules.table_fields if drawn else ()
        mismatches += [name for name in fields if not np.array_equal(getattr(shown, name), getattr(drawn, name))]
    if not np.array_equal(published.truth.channels, rebuilt.truth.channels):
        mismatches.append("channels of the truth")
    arrays = rules.arrays(published)
    gaps = {name: _largest_gap(arrays[name], array) for name, array in rules.arrays(rebuilt).items()}
    mismatches += [name for name, gap in gaps.items() if gap > ROUNDING_TOLERANCE]
    return Verification(matches, tuple(mismatches), max(gaps.values()), () if mismatches else rebuilt.laws)


def redraw_laws(suite: Suite, layout: Layout, truth: Truth, key: bytes, version: str) -> tuple[TaskLaw, ...]:
    """The laws of a stored batch, drawn again from its definition and, if it is sealed, its key.

    There are none if the new draw is not the stored one, as under a NumPy whose generators give other values.
    """
    replicates = {mechanism.replicates for mechanism in layout.mechanisms}
    if layout.kind == "sealed":
        draw = draw_format(version).redraw(suite, key, len(replicates.pop()), False)
    else:
        draw = draw_open(suite, replicates.pop() if len(replicates) == 1 else None)
    is_same = draw.truth.keys == truth.keys and _largest_gap(truth.future, draw.truth.future) <= ROUNDING_TOLERANCE
    return draw.laws if is_same else ()


def _outline(layout: Layout, rules: DrawFormat) -> list[object]:
    """The fields that the format knows. An older batch has only defaults for later ones, whatever is drawn today."""
    mechanisms = [[getattr(mechanism, name) for name in rules.mechanism_fields] for mechanism in layout.mechanisms]
    return [*(getattr(layout, name) for name in rules.layout_fields), mechanisms]


def _largest_gap(published: Floats, rebuilt: Floats) -> float:
    if published.shape != rebuilt.shape:
        return np.inf
    largest = 0.0
    for start in range(0, len(rebuilt), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        gaps = np.abs(published[rows] - rebuilt[rows]).max(axis=1) / np.abs(rebuilt[rows]).max(axis=1, initial=1)
        largest = max(largest, float(np.nan_to_num(gaps.max(), nan=np.inf, posinf=np.inf)))
    return largest
