"""The packages that ONNX models need. Some platforms have no build of them, and all else works there."""

from importlib.util import find_spec

from stresscast_domain.errors import UnavailableError


def require_onnx_packages(*names: str) -> None:
    """Raise UnavailableError, with the cure, unless all the named packages are installed."""
    if missing := [name for name in names if find_spec(name) is None]:
        raise UnavailableError(
            f"ONNX models need {' and '.join(missing)}, which this installation lacks. Run: pip install "
            f"{' '.join(missing)}. If pip finds no build for this system, use an earlier Python or another machine, "
            "or give Stresscast the model as a Python function, or its forecasts as a file."
        )
