"""The formats of a draw. A batch records its own as `generators_version`, and is verified by that one for ever.

What a released format draws and commits to never changes. To commit to a new field, or to draw sealed batches
differently, add an entry to `DRAW_FORMATS`. New batches take the last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stresscast_domain.arrays import Draw, Floats
from stresscast_domain.errors import UnavailableError
from stresscast_domain.wording import show
from stresscast_generators.draw.sealed import draw_sealed
from stresscast_generators.suites.suite import Suite


@dataclass(frozen=True)
class DrawFormat:
    """How a sealed batch is drawn again, and which parts of it are checked."""

    redraw: Callable[[Suite, bytes, int, bool], Draw]  # from the suite, key, pairs and whether it has histories
    labels: Callable[[Draw], dict[str, Any]]  # committed as JSON
    arrays: Callable[[Draw], dict[str, Floats]]  # committed as bytes; each has a row per series
    # Attributes that follow from the definition, so they are compared with the new draw but not committed.
    # A new one may join a released format if that format's batches all have its default.
    layout_fields: tuple[str, ...]
    mechanism_fields: tuple[str, ...]
    table_fields: tuple[str, ...]  # of the tasks and the histories


def _first_labels(draw: Draw) -> dict[str, Any]:
    tasks, histories = draw.tasks, draw.histories
    return {
        "ids": list(tasks.ids),
        "channels": tasks.channels.tolist(),
        "horizons": [int(horizon) for horizon in tasks.horizons],
        "pairing_keys": [[key.mechanism, key.arm, int(key.replicate), int(key.origin)] for key in draw.truth.keys],
        "history_ids": None if tasks.history_ids is None else list(tasks.history_ids),
        "history_table": None if histories is None else [list(histories.ids), histories.channels.tolist()],
        "shapes": {name: list(array.shape) for name, array in _first_arrays(draw).items()},
    }


def _first_arrays(draw: Draw) -> dict[str, Floats]:
    truth = draw.truth
    arrays = {"contexts": draw.tasks.values, "future": truth.future, "mean": truth.mean, "variance": truth.variance}
    arrays |= {"level": truth.level[:, None], "scale": truth.scale[:, None]}
    return arrays if draw.histories is None else arrays | {"histories": draw.histories.values}


DRAW_FORMATS = {
    "1": DrawFormat(
        draw_sealed,
        _first_labels,
        _first_arrays,
        ("suite", "kind", "scale_band"),
        (
            *("name", "description", "horizons", "origins", "replicates", "channels"),
            *("finite_fourth_moment", "has_oracle", "sweep", "strength", "base_from"),
            *("shock", "shock_age", "shock_size", "twin_of", "data_unit"),
        ),
        ("calendar", "starts"),
    ),
}
VERSION = list(DRAW_FORMATS)[-1]


def draw_format(version: str) -> DrawFormat:
    """The format that a batch's `generators_version` names. Raises `UnavailableError` for a later release's."""
    if version not in DRAW_FORMATS:
        raise UnavailableError(
            f"This batch needs a newer Stresscast: its draw format is {show(version)}, and this release knows "
            f"{', '.join(DRAW_FORMATS)}. Install the release that the server runs, or a later one."
        )
    return DRAW_FORMATS[version]
