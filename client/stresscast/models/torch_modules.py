"""A torch module as a function on arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import torch

from stresscast.models.calling import Inputs, Method
from stresscast_domain.arrays import Floats


@contextmanager
def evaluating(module: torch.nn.Module, inputs: Inputs | None) -> Iterator[Method]:
    """Call the module without gradients or dropout, on its own device and in its own precision."""
    weights = (tensor for tensor in chain(module.parameters(), module.buffers()) if tensor.is_floating_point())
    like = next(weights, torch.empty(0))

    def forward(contexts: Floats, *arguments: Any, **keywords: Any) -> Any:
        with torch.no_grad():
            return module(torch.from_numpy(contexts).to(like), *arguments, **keywords)

    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        # torch.compile hides the signature behind *args, but keeps the module that it wraps.
        declared = Method.of(getattr(module, "_orig_mod", module).forward, inputs or "arrays")
        yield replace(declared, function=forward)
    finally:
        for part, was_training in modes:
            part.training = was_training
