"""Matched adaptation: every model sees the same few windows of a history, then forecasts that history's contexts."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_domain.layout import PointKind
from stresscast_forecasters.foundation.families import WINDOWS, Budget
from stresscast_forecasters.foundation.frozen import as_forecast, forecast_rows
from stresscast_forecasters.foundation.layers import Dropout
from stresscast_forecasters.foundation.loading import Source
from stresscast_forecasters.foundation.network import FoundationNetwork
from stresscast_forecasters.foundation.settings import FoundationSettings
from stresscast_forecasters.interface import Background, Forecaster
from stresscast_forecasters.trained.devices import seeded
from stresscast_forecasters.trained.recipe import Split

LORA_RANK = 4
LORA_ALPHA = 8
LORA_DROPOUT = 0.05
MAX_GRADIENT_NORM = 1.0

# Inputs and targets, a row for each window.
Examples = tuple[Tensor, Tensor]


class AdaptedForecaster(Forecaster):
    """Fits a network of its own for each history, horizon and seed, from the pretrained weights or from random ones."""

    isolates_contexts = True

    def __init__(self, source: Source, settings: FoundationSettings, point: PointKind, *, pretrained: bool) -> None:
        self.source, self.settings, self.point, self.pretrained = source, settings, point, pretrained
        self.runs = len(settings.seeds)
        self.piece_size = 1 if source.family.uses_lora else 10

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        histories = background.require_histories()
        by_seed: dict[int, list[Floats]] = {seed: [] for seed in self.settings.seeds}
        for number in np.unique(histories.of_context):
            own_contexts = contexts[histories.of_context == number]
            for seed, network in self._fits(histories.values[number], contexts.shape[1], horizon):
                by_seed[seed].append(forecast_rows(network, own_contexts, horizon, self.source.device))
        given_order = np.argsort(np.argsort(histories.of_context, kind="stable"))
        return [as_forecast(np.concatenate(rows)[given_order], network.levels, self.point) for rows in by_seed.values()]

    def provenance(self) -> dict[str, str]:
        lora = f"LoRA of rank {LORA_RANK}" if self.source.family.uses_lora else None
        return self.source.provenance() | {
            "start": "pretrained" if self.pretrained else "random",
            "trains": lora or ("decoder and head" if self.pretrained else "all parameters"),
            "training_seeds": ", ".join(map(str, self.settings.seeds)),
            "steps": str(self.settings.budget.steps),
        }

    def trainable_network(self, horizon: int) -> FoundationNetwork:
        """A fresh network in which only the parameters that adaptation trains require gradients."""
        network = self.source.build(self.source.copy_for(horizon), pretrained=self.pretrained)
        if network.adapter_targets:
            _attach_lora(network, network.adapter_targets)
        else:
            network.requires_grad_(True)
            for module in network.fixed_in_adaptation() if self.pretrained else ():
                module.requires_grad_(False)
        for parameter in _trainable(network):
            # Copied, since loaded tensors may map the checkpoint's file, and float32 whatever the layers hold.
            parameter.data = parameter.data.to(torch.float32, copy=True)
        return network.eval()

    def _fits(self, history: Floats, context: int, horizon: int) -> Iterator[tuple[int, FoundationNetwork]]:
        series = torch.tensor(history.T, dtype=torch.float64, device=self.source.device)
        windows = cut_windows(series, context, horizon)
        examples: list[Examples] = []
        for seed in self.settings.seeds:
            with seeded(seed, self.source.device), torch.inference_mode(False):
                network = self.trainable_network(horizon)
                with torch.no_grad():
                    examples = examples or [network.examples(*pair) for pair in windows]
                fit(network, examples[0], examples[1], self.settings.budget)
            yield seed, network


def cut_windows(series: Tensor, context: int, horizon: int) -> tuple[Examples, Examples]:
    """Evenly spaced support and validation windows of `series[channel, step]`, each as contexts and futures.

    Support futures lie in the first seven eighths and validation futures in the rest, which is how the
    target-trained forecasters divide a history.
    """
    length = series.shape[-1]
    boundary = Split.of_history(length, context).training.stop
    if boundary < context + horizon or length - boundary < horizon:
        needed = max(math.ceil((context + horizon) * 8 / 7), 8 * horizon - 7)
        raise InvalidInputError(
            f"Adapting to contexts of {context} steps and a horizon of {horizon} needs histories of {needed} steps; "
            f"got {length}."
        )

    def between(first_origin: int, end: int) -> Examples:
        starts = np.linspace(first_origin - context, end - horizon - context, WINDOWS).round().astype(int)
        windows = series.unfold(-1, context + horizon, 1).transpose(0, 1)[starts.tolist()]
        return windows[..., :context], windows[..., context:]

    return between(context, boundary), between(boundary, length)


def fit(network: FoundationNetwork, support: Examples, validation: Examples, budget: Budget) -> list[float]:
    """Train with AdamW, and keep the parameters that did best on validation. Gives each validation's loss."""
    parameters = _trainable(network)
    optimiser = torch.optim.AdamW(parameters, budget.learning_rate, fused=True)
    epochs = (torch.split(torch.randperm(len(support[0])), budget.batch_size) for _ in itertools.count())
    losses: list[float] = []
    best: list[Tensor] = []
    least, waited = math.inf, 0
    for step, batch in enumerate(itertools.islice(itertools.chain.from_iterable(epochs), budget.steps), start=1):
        if budget.decays:
            optimiser.param_groups[0]["lr"] = budget.learning_rate * (1 - (step - 1) / budget.steps)
        if not network.training:
            network.train()
        for share in _loss_shares(network, (support[0][batch], support[1][batch])):
            share.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
        if step % budget.validate_every and step < budget.steps:
            continue
        network.eval()
        with torch.no_grad():
            losses.append(sum(share.item() for share in _loss_shares(network, validation)))
        if losses[-1] < least:
            least, waited, best = losses[-1], 0, [parameter.detach().clone() for parameter in parameters]
        elif (waited := waited + 1) == budget.patience:
            break
    if not best:
        raise ForecastFailedError("Adaptation diverged: the validation loss was never finite.")
    for parameter, value in zip(parameters, best, strict=True):
        parameter.data = value
    return losses


def _loss_shares(network: FoundationNetwork, examples: Examples) -> Iterator[Tensor]:
    """Terms that add up to the examples' mean loss, each small enough to differentiate in modest memory."""
    inputs, targets = examples
    size = max(1, network.training_series // targets.shape[1])
    for some_inputs, some_targets in zip(torch.split(inputs, size), torch.split(targets, size), strict=True):
        yield network.loss(some_inputs, some_targets) * (len(some_inputs) / len(inputs))


def _attach_lora(network: FoundationNetwork, targets: str) -> None:
    # Imported here because it brings transformers, which takes seconds and which TTM does not need.
    from peft import LoraConfig, inject_adapter_in_model

    configuration = LoraConfig(r=LORA_RANK, lora_alpha=LORA_ALPHA, lora_dropout=LORA_DROPOUT, target_modules=targets)
    inject_adapter_in_model(configuration, network)
    for dropouts in [module for name, module in network.named_modules() if name.endswith("lora_dropout")]:
        dropouts.add_module("default", Dropout(LORA_DROPOUT))


def _trainable(network: FoundationNetwork) -> list[nn.Parameter]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]
