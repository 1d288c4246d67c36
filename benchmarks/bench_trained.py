"""How fast the networks train. `trained:fits` and `trained:peak` each run one part.

`peak` gives the share of one thread's peak arithmetic that a training step uses, for the networks that large
matrix products dominate.

`fits` times fits against a plain PyTorch loop: a data loader, `torch.optim.Adam` and one fit after another.
Both sides train our own networks for the same epochs, so the ratios show the trainer's gain alone, without that
of the networks' rewrites. The exception is DLinear, which the plain loop gets in its textbook form. This loop is
leaner than Time-Series-Library's, with which docs/benchmarks.md compares.
"""

import copy
import statistics
import time
import timeit
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import Result, format_seconds, time_side_by_side
from stresscast_domain.arrays import Floats
from stresscast_forecasters.interface import Background, TrainingHistories
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.devices import arithmetic, best_device
from stresscast_forecasters.trained.forecaster import TrainedForecaster
from stresscast_forecasters.trained.learners import Single
from stresscast_forecasters.trained.network import Network
from stresscast_forecasters.trained.procedure import Procedure
from stresscast_forecasters.trained.recipe import Recipe, Split
from stresscast_forecasters.trained.roster import ARCHITECTURES
from stresscast_forecasters.trained.windows import Windows, sliding

SHAPE = Shape(512, 192, 1)
HISTORY = 3277
# Epochs for each network that one CPU thread can time within seconds.
CPU_EPOCHS = {"dlinear": 12, "paifilter": 6, "fan-dlinear": 6, "san-dlinear": 6, "texfilter": 3, "tsmixer": 2}
GPU_EPOCHS = 5
# Timed steps for each network. The last two are too slow for a warm-up, so they also pay for their first memory.
PEAK_STEPS = {
    "itransformer": 15,
    "timemixer": 5,
    "segrnn": 2,
    "patchtst": 2,
    "autoformer": 1,
    "nonstationary-transformer": 1,
}


class TextbookDLinear(Network):
    def __init__(self) -> None:
        super().__init__(SHAPE)
        self.season = nn.Linear(SHAPE.lookback, SHAPE.horizon)
        self.trend = nn.Linear(SHAPE.lookback, SHAPE.horizon)

    def forecast(self, features: tuple[Tensor, ...]) -> Tensor:
        trend = functional.avg_pool1d(functional.pad(features[0], (12, 12), "replicate"), 25, 1)
        forecast: Tensor = self.season(features[0] - trend) + self.trend(trend)
        return forecast.mT


def plain_fit(network: Network, series: Tensor, recipe: Recipe, device: torch.device) -> None:
    if stage := network.pretraining(recipe):
        plain_fit(stage[0], series, stage[1], device)
        stage[0].requires_grad_(False)
    training, validation = (
        DataLoader(TensorDataset(sliding(series, rows, SHAPE)), recipe.batch_size, shuffle=True)
        for rows in Split.of_history(len(series), SHAPE.lookback)
    )

    def loss(windows: Tensor) -> Tensor:
        windows = windows.to(device)
        return network.loss(network.features(windows[:, : SHAPE.lookback], None), network.prepare_targets(windows))

    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate)
    best_loss, best = float("inf"), network.state_dict()
    for epoch in range(recipe.epochs):
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * recipe.schedule(epoch)
        network.train()
        for (windows,) in training:
            optimiser.zero_grad()
            torch.autograd.backward(loss(windows))
            optimiser.step()
        network.eval()
        with torch.no_grad():
            validation_loss = statistics.fmean(loss(windows).item() for (windows,) in validation)
        if validation_loss < best_loss:
            best_loss, best = validation_loss, copy.deepcopy(network.state_dict())
    network.load_state_dict(best)


def noisy_waves(count: int) -> Floats:
    wave = np.sin(np.arange(HISTORY) * np.pi / 12)[:, None]
    return np.asarray(wave + 0.3 * np.random.default_rng(0).normal(size=(count, HISTORY, 1)))


def compare(name: str, epochs: int, device: torch.device, repeats: int, at_least: float | None = None) -> Result:
    architecture = ARCHITECTURES[name]
    fits = architecture.stack if device.type == "cuda" else 1
    paths = noisy_waves(fits)
    procedure = Procedure.of(architecture, {"epochs": str(epochs), "patience": str(epochs), "seeds": "1"})
    forecaster = TrainedForecaster(procedure, device)

    def ours() -> None:
        forecaster.predict(
            paths[:, -SHAPE.lookback :], SHAPE.horizon, Background(TrainingHistories(paths, np.arange(fits)))
        )

    def plain() -> None:
        network = TextbookDLinear() if name == "dlinear" else architecture.build(SHAPE)
        plain_fit(network.to(device), torch.from_numpy(paths[0]).float(), procedure.recipe, device)

    together, alone = time_side_by_side(ours, plain, repeats=repeats, warm_up=device.type == "cuda")
    detail = f"{format_seconds(together / fits)} against {format_seconds(alone)} a fit of {epochs} epochs"
    detail += f", {fits} at once" if fits > 1 else ""
    return Result(f"Fit {name} on {device.type}", alone * fits / together, at_least=at_least, detail=detail)


def geometric_mean(name: str, results: list[Result], at_least: float) -> Result:
    value = statistics.geometric_mean(result.value for result in results)
    return Result(name, value, at_least=at_least, detail=f"geometric mean of {len(results)} networks")


def best_product_rate() -> float:
    """Operations a CPU second of the quickest among some square float32 matrix products."""

    def rate(size: int) -> float:
        left, right, product = torch.randn(3, size, size)
        seconds = timeit.repeat(lambda: torch.mm(left, right, out=product), timer=time.process_time, number=1)
        return 2 * size**3 / min(seconds)

    return max(map(rate, (512, 768, 1024)))


def step_operations(name: str) -> int:
    """The operations in the matrix products of one training step, counted on tensors without data.

    The counter misses a CPU's fused attention and fused recurrent cells. These steps use neither.
    """
    architecture = ARCHITECTURES[name]
    network = architecture.build(SHAPE).to("meta")
    windows = torch.empty(architecture.recipe.batch_size, SHAPE.lookback + SHAPE.horizon, 1, device="meta")
    batch = network.features(windows[:, : SHAPE.lookback], None), network.prepare_targets(windows)
    with FlopCounterMode(display=False) as counter:
        torch.autograd.backward(network.loss(*batch))
    return counter.get_total_flops()


def step_seconds(name: str, steps: int) -> float:
    """CPU seconds of a whole training step, with its dropout and its optimiser."""
    architecture = ARCHITECTURES[name]
    network = architecture.build(SHAPE)
    windows = Windows(network, torch.from_numpy(noisy_waves(1)[0]).float(), range(HISTORY))
    learner, index = (
        Single(network, windows, windows, architecture.recipe),
        torch.arange(architecture.recipe.batch_size),
    )
    with arithmetic("float32"):
        timed = time_side_by_side(
            lambda: learner.step(index), repeats=steps, warm_up=steps > 1, clock=time.process_time
        )
    return timed[0]


def shares_of_peak() -> Iterator[Result]:
    peak, seconds = 0.0, {}
    for name, steps in PEAK_STEPS.items():
        peak, seconds[name] = max(peak, best_product_rate()), step_seconds(name, steps)
    yield Result("Best float32 matrix product on one thread", peak / 1e9, "GFLOP/s")
    for name, taken in seconds.items():
        operations = step_operations(name)
        detail = f"{operations / 1e9:.3g} GFLOP in {format_seconds(taken)} of CPU time"
        yield Result(f"Step of {name}, share of that peak", 100 * operations / taken / peak, "%", detail=detail)


def against_plain_loop() -> Iterator[Result]:
    cpu = torch.device("cpu")
    compare("dlinear", 1, cpu, 1)  # the first optimiser of a process imports much of torch
    results = [compare(name, epochs, cpu, 3, 2 if name == "dlinear" else None) for name, epochs in CPU_EPOCHS.items()]
    yield from results
    yield geometric_mean("Fit on one CPU thread", results, 1.5)

    if (device := best_device()).type == "cuda":
        stacked = [name for name, architecture in ARCHITECTURES.items() if architecture.stack > 1]
        results = [compare(name, GPU_EPOCHS, device, 1) for name in stacked]
        yield from results
        yield geometric_mean(f"Fit in stacks on {torch.cuda.get_device_name(device)}", results, 10)


PARTS = {"fits": against_plain_loop, "peak": shares_of_peak}


def run(*parts: str) -> Iterator[Result]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for part in parts or PARTS:
            yield from PARTS[part]()
    finally:
        torch.set_num_threads(threads)
