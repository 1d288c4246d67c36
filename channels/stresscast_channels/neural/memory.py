"""Refuses a training that would exhaust main memory, where the system would end the process without a word."""

import torch
from torch import Tensor

from stresscast_domain.errors import TooLargeError
from stresscast_forecasters.trained.devices import seeded
from stresscast_forecasters.trained.network import Network

MAX_BYTES = 8 * 10**9
# Beside a trained weight stand its gradient, Adam's two moments and its best value.
_COPIES_IN_TRAINING = 5


def too_large(training: str, batch: int, memory: str) -> TooLargeError:
    """The error for a training run that needs more than `memory`."""
    return TooLargeError(
        f"Training {training} on batches of {batch:,} needs more than {memory}. Lower recipes.{training}.batch, "
        "or choose a smaller network, a shorter lookback or fewer channels."
    )


def require_room(training: str, network: Network, contexts: Tensor, batch: int) -> None:
    """Counts what one window `contexts[1, step, channel]` keeps for the backward pass, and stops at the limit."""
    weights = list(network.parameters())
    total = sum(weight.nbytes * (_COPIES_IN_TRAINING if weight.requires_grad else 1) for weight in weights)
    counted = {weight.untyped_storage().data_ptr() for weight in weights}

    def count(saved: Tensor) -> Tensor:
        nonlocal total
        storage = saved.untyped_storage()
        if storage.data_ptr() not in counted:
            counted.add(storage.data_ptr())
            total += batch * storage.nbytes()
        if total > MAX_BYTES:
            raise too_large(training, batch, f"the {MAX_BYTES / 1e9:g} GB that a study may use on a CPU")
        return saved.detach()

    # On copies of the buffers, or this window would enter the batch statistics.
    buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
    with seeded(0, contexts.device), torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda x: x):
        torch.func.functional_call(network.train(), buffers, contexts)
