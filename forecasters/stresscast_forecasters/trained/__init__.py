"""The fifteen target-trained forecasters. Importing this package does not import torch."""

from collections.abc import Mapping
from importlib.util import find_spec

from stresscast_domain.errors import UnavailableError
from stresscast_forecasters.gpu import gpu_problem
from stresscast_forecasters.interface import Forecaster, Reference, Workload
from stresscast_forecasters.trained.procedure import Procedure
from stresscast_forecasters.trained.roster import ARCHITECTURES, Architecture


def torch_missing() -> str | None:
    """None, or the cause and the command that fixes it."""
    return None if find_spec("torch") else "PyTorch is not installed. Run: pip install 'stresscast[torch]'"


def _has_gpu() -> bool:
    if torch_missing() or gpu_problem():
        return False
    import torch

    return torch.cuda.is_available()


def _reference(architecture: Architecture) -> Reference:
    def load(settings: Mapping[str, str]) -> Forecaster:
        procedure = Procedure.of(architecture, settings)
        if cause := torch_missing():
            raise UnavailableError(cause)
        from stresscast_forecasters.trained.forecaster import TrainedForecaster

        return TrainedForecaster(procedure)

    def estimate_seconds(settings: Mapping[str, str], workload: Workload) -> float:
        return Procedure.of(architecture, settings).estimate_seconds(workload, on_gpu=_has_gpu())

    return Reference(
        architecture.name,
        "trained",
        architecture.description,
        load,
        estimate_seconds,
        queue="gpu",
        needs_histories=True,
        unavailable=torch_missing,
        reduction=lambda settings: Procedure.of(architecture, settings).reduction,
    )


REFERENCES = tuple(_reference(architecture) for architecture in ARCHITECTURES.values())
