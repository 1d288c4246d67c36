"""A torch module as a function on arrays."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import torch

from stresscast.adapters.calling import Inputs, Method
from stresscast_domain.arrays import Floats
from stresscast_forecasters.trained.devices import avoid_triton


@contextmanager
def evaluating(module: torch.nn.Module, inputs: Inputs | None) -> Iterator[Method]:
    """Call the module without gradients or dropout, on its own device and in its own precision."""
    with in_evaluation_mode(module) as like:

        def forward(contexts: Floats, *arguments: Any, **keywords: Any) -> Any:
            with torch.no_grad():
                return module(torch.from_numpy(contexts).to(like), *arguments, **keywords)

        yield replace(_declared(unwrapped(module), inputs or "arrays"), function=forward)


@contextmanager
def in_evaluation_mode(module: torch.nn.Module) -> Iterator[torch.Tensor]:
    """Turn dropout off for a while, and yield an empty tensor of the module's device and precision."""
    avoid_triton()
    weights = (tensor for tensor in chain(module.parameters(), module.buffers()) if tensor.is_floating_point())
    modes = [(part, part.training) for part in module.modules()]
    # A module from torch.export stays in the mode in which it was exported.
    with suppress(NotImplementedError):
        module.eval()
    try:
        yield next(weights, torch.empty(0)).new_empty(0)
    finally:
        for part, was_training in modes:
            part.training = was_training


def unwrapped(module: Any) -> Any:
    """The module inside torch's own wrappers, which hide its `forward`'s signature behind *args."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module._orig_mod) if hasattr(module, "_orig_mod") else module  # torch.compile


def _declared(module: Any, inputs: Inputs) -> Method:
    """How to call `forward`."""
    if schema := getattr(module.forward, "schema", None):  # TorchScript, whose arguments begin with self
        takes_horizon = any(str(argument.type) == "int" for argument in schema.arguments[2:3])
        return Method(module, inputs, horizon_keyword="" if takes_horizon else None)
    return Method.of(module.forward, inputs)
