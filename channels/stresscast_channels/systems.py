"""Studies of the VAR systems, on which what is truly needed is known."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from stresscast_channels.measures.needed import SystemOracle
from stresscast_channels.measures.own_models import OwnModels
from stresscast_channels.study import OnModel, Progress, as_mapping, check_settings, run_study
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.study import Study
from stresscast_domain.study_settings import StudySettings
from stresscast_domain.wording import refuse_unknown
from stresscast_generators import VectorAutoregression, var_systems

DEFAULT_ROWS = 30_000
MAX_ROWS = 1_000_000
# These systems forget within a few leads, and their small importances need many windows.
_DEFAULTS = {"horizons": (1, 4, 12), "windows": 4096}


def study_system(
    system: str | VectorAutoregression,
    settings: StudySettings | Mapping[str, Any] | None = None,
    *,
    rows: int = DEFAULT_ROWS,
    model: OwnModels = None,
    progress: Progress | None = None,
    on_model: OnModel | None = None,
) -> Study:
    """Draw `rows` of a stationary system and study them. The report adds the oracle, measured and in closed form."""
    asked = as_mapping(settings)
    check_settings(asked)
    asked = _DEFAULTS | {name: value for name, value in asked.items() if value is not None}
    checked = check_settings(asked)
    if not (isinstance(rows, Integral) and 1 <= rows <= MAX_ROWS):
        raise InvalidInputError(f"A system is drawn for 1 to {MAX_ROWS:,} rows; got {rows!r:.60}.")
    label = "a VAR system"
    if not isinstance(system, VectorAutoregression):
        systems = var_systems()
        refuse_unknown(system, systems, "system")
        label, system = f"the system {system}", systems[system]
    transition = system.matrix_at(0)
    if (system.matrix_at(2**40) != transition).any():
        raise InvalidInputError("The system changes along its path; only a stationary one has a single oracle.")
    return run_study(
        system.sample([checked.seed], rows)[0],
        [f"y{channel + 1}" for channel in range(system.channels)],
        asked,
        notes=[f"The rows were drawn from {label} with seed {checked.seed}."],
        model=model,
        progress=progress,
        on_model=on_model,
        oracle=SystemOracle(transition),
    )
