"""The suites that ship with Stresscast, which are files in the format that users write."""

from functools import cache
from importlib.resources import files

from stresscast_domain.errors import NotFoundError
from stresscast_domain.wording import show
from stresscast_generators.processes.var import VectorAutoregression
from stresscast_generators.suites.file import parse_suite
from stresscast_generators.suites.suite import Suite

BUILTIN_SUITES = ("discovery", "univariate", "relations", "controls", "factorial", "shocks", "wild")


@cache
def builtin_suite(name: str) -> Suite:
    """The suite of this name in `BUILTIN_SUITES`."""
    if name not in BUILTIN_SUITES:
        raise NotFoundError(f"There is no built-in suite {show(name)}. Choose from: {', '.join(BUILTIN_SUITES)}.")
    return parse_suite((files(__package__) / f"{name}.toml").read_bytes())


def builtin_suites() -> tuple[Suite, ...]:
    """Every built-in suite."""
    return tuple(builtin_suite(name) for name in BUILTIN_SUITES)


def var_systems() -> dict[str, VectorAutoregression]:
    """The paper's systems without a change point: `diagonal`, and `ring`, `block`, `hub` and `communities` as Base.

    Each mechanism of `relations` also gives `<name>_shift`, which runs on the Shift matrix throughout.
    """
    systems = {"diagonal": VectorAutoregression(tuple(tuple(0.55 * (i == j) for j in range(4)) for i in range(4)))}
    for mechanism in builtin_suite("relations").mechanisms:
        if isinstance(shift := mechanism.shift, VectorAutoregression) and shift.matrix_after:
            systems[mechanism.name.partition("_")[0]] = VectorAutoregression(shift.matrix, sigma=shift.sigma)
            systems[f"{mechanism.name}_shift"] = VectorAutoregression(shift.matrix_after, sigma=shift.sigma)
    return systems
