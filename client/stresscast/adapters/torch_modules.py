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
    avoid_triton()
    weights = (tensor for tensor in chain(module.parameters(), module.buffers()) if tensor.is_floating_point())
    like = next(weights, torch.empty(0))

    def forward(contexts: Floats, *arguments: Any, **keywords: Any) -> Any:
        with torch.no_grad():
            return module(torch.from_numpy(contexts).to(like), *arguments, **keywords)

    modes = [(part, part.training) for part in module.modules()]
    # A module from torch.export stays in the mode in which it was exported.
    with suppress(NotImplementedError):
        module.eval()
    try:
        yield replace(_declared(module, inputs or "arrays"), function=forward)
    finally:
        for part, was_training in modes:
            part.training = was_training


def _declared(module: Any, inputs: Inputs) -> Method:
    """How to call `forward`, whose signature torch's own wrappers hide behind *args."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _declared(module.module, inputs)
    if hasattr(module, "_orig_mod"):  # torch.compile
        return _declared(module._orig_mod, inputs)
    if schema := getattr(module.forward, "schema", None):  # TorchScript, whose arguments begin with self
        takes_horizon = any(str(argument.type) == "int" for argument in schema.arguments[2:3])
        return Method(module, inputs, horizon_keyword="" if takes_horizon else None)
    return Method.of(module.forward, inputs)
