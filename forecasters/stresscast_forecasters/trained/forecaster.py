"""A target-trained forecaster: one fit for each distinct history and training seed, then its contexts' forecasts."""

import copy
import gc

import numpy as np
import torch

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import ForecastFailedError
from stresscast_domain.forecast import Forecast
from stresscast_forecasters.interface import Background, Forecaster, TrainingHistories
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.devices import arithmetic, best_device, device_name, seeded, usable_precision
from stresscast_forecasters.trained.network import Network
from stresscast_forecasters.trained.procedure import Procedure
from stresscast_forecasters.trained.recipe import Split
from stresscast_forecasters.trained.training import fit_together


class TrainedForecaster(Forecaster):
    """Trains a network for each history and seed, and forecasts that history's contexts with it."""

    isolates_contexts = True

    def __init__(self, procedure: Procedure, device: torch.device | None = None, stack: int | None = None) -> None:
        """`stack` is the most fits to train at once. By default that is one on a CPU, where more gain nothing."""
        self.procedure = procedure
        self.runs = len(procedure.seeds)
        self.device = device or best_device()
        self.piece_size = procedure.piece_size(on_gpu=self.device.type == "cuda")
        self.stack = stack

    def provenance(self) -> dict[str, str]:
        # The seeds are listed in full, which says the first too.
        return {key: str(value) for key, value in self.procedure.settings.items() if key != "first_seed"} | {
            "seeds": ",".join(map(str, self.procedure.seeds)),
            "precision": usable_precision(self.procedure.recipe.precision, self.device),
            "device": device_name(self.device),
            "torch": str(torch.__version__),
        }

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        histories = background.require_histories()
        shape = Shape(contexts.shape[1], horizon, contexts.shape[2])
        values, owners = _distinct(histories)
        split = Split.of_history(values.shape[1], shape.lookback)
        training = values[:, : split.training.stop]
        mean, deviation = training.mean(1, keepdims=True), training.std(1, keepdims=True)
        deviation[deviation <= 1e-12 * np.abs(mean)] = 1  # a constant channel
        scaled, scaled_contexts = (values - mean) / deviation, (contexts - mean[owners]) / deviation[owners]

        points = [self._run_seed(seed, shape, split, scaled, scaled_contexts, owners) for seed in self.procedure.seeds]
        return [Forecast(point * deviation[owners] + mean[owners]) for point in points]

    def _run_seed(
        self, seed: int, shape: Shape, split: Split, histories: Floats, contexts: Floats, owners: Integers
    ) -> Floats:
        """Fit every history in stacks, halving the stack whenever the device runs out of memory."""
        architecture = self.procedure.architecture
        with seeded(seed, torch.device("cpu")):
            initial = architecture.build(shape, self.procedure.config)
        points = np.empty((len(contexts), shape.horizon, shape.channels))
        done = 0
        while done < len(histories):
            most = self.stack or (max(1, architecture.stack // shape.channels) if self.device.type == "cuda" else 1)
            left = len(histories) - done
            count = -(-left // -(-left // most))  # stacks of even size
            own = (owners >= done) & (owners < done + count)
            try:
                points[own] = self._run_stack(
                    initial, seed, split, histories[done : done + count], contexts[own], owners[own] - done
                )
            except torch.OutOfMemoryError:
                if count == 1:
                    raise ForecastFailedError(
                        f"One fit of {architecture.name} does not fit in the device's memory. "
                        "Lower its width or batch_size."
                    ) from None
                self.stack = count // 2
            else:
                done += count
                continue
            # Only now has the exception let go of the failed stack's tensors.
            gc.collect()
            torch.cuda.empty_cache()
        return points

    def _run_stack(
        self, initial: Network, seed: int, split: Split, histories: Floats, contexts: Floats, owners: Integers
    ) -> Floats:
        first = copy.deepcopy(initial).to(self.device)
        networks = [first, *(first.twin() for _ in histories[1:])]
        fit_together(networks, self._tensor(histories), split, self.procedure.recipe, seed=seed)
        # One context at a time, so that not even rounding depends on the others.
        with torch.no_grad(), arithmetic("float32"):
            pairs = zip(owners, self._tensor(contexts), strict=True)
            points: Floats = torch.cat([networks[owner](one[None].clone()) for owner, one in pairs]).cpu().numpy()
        return points

    def _tensor(self, values: Floats) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device, torch.get_default_dtype())


def _distinct(histories: TrainingHistories) -> tuple[Floats, Integers]:
    """The histories that some context uses, equal ones once, and the position of each context's."""
    first_of: dict[bytes, int] = {}
    firsts = np.array([first_of.setdefault(values.tobytes(), row) for row, values in enumerate(histories.values)])
    used, owners = np.unique(firsts[histories.of_context], return_inverse=True)
    return np.ascontiguousarray(histories.values[used]), owners
