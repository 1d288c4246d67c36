"""SegRNN (Lin et al., 2023): a GRU reads the context in segments, and one more step gives each future segment."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.configs import SegRNNConfig, Shape
from stresscast_forecasters.trained.layers import Dropout, Linear
from stresscast_forecasters.trained.network import Features, Network

# The GRU reads this many segments at a time, so that what it keeps of them stays in a CPU's cache.
SEGMENTS_AT_ONCE = 32


def gru_step(from_input: Tensor, from_state: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The next state, the reset and update gates side by side, and the candidate state.

    The first two arguments are the input's and the state's products for (reset, update, candidate).
    """
    width = state.shape[-1]
    gates = (from_input[..., : 2 * width] + from_state[..., : 2 * width]).sigmoid()
    candidate = torch.addcmul(from_input[..., 2 * width :], gates[..., :width], from_state[..., 2 * width :]).tanh()
    return torch.lerp(candidate, state, gates[..., width:]), gates, candidate


class Recurrence(torch.autograd.Function):
    """A GRU's last state, given its first and `from_inputs[step, batch, 3 * width]`.

    Autograd would add to the recurrent weight's gradient at every step. This forms it in one product at the end.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(state: Tensor, from_inputs: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        width = weight.shape[1]
        trace = []
        for from_input in from_inputs.unbind():
            from_state = torch.addmm(bias, state, weight.mT)
            following, gates, candidate = gru_step(from_input, from_state, state)
            trace.append((state, gates, candidate, from_state[:, 2 * width :]))
            state = following
        return state, *(torch.stack(steps) for steps in zip(*trace, strict=True))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, ...]) -> None:
        """Keep what the backward pass needs."""
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(inputs[2], *output[1:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor, ...]:
        """Take the gradient back through the steps."""
        weight, states, all_gates, candidates, recalled = ctx.saved_tensors
        of_inputs, of_states = [], []
        for step in reversed(range(len(states))):
            gates, candidate = all_gates[step], candidates[step]
            reset, update = gates.chunk(2, -1)
            carried = gradient * update
            of_candidate = torch.ops.aten.tanh_backward(gradient - carried, candidate)
            of_gates = torch.cat([of_candidate * recalled[step], gradient * (states[step] - candidate)], -1)
            of_gates = torch.ops.aten.sigmoid_backward(of_gates, gates)
            of_inputs.append(torch.cat([of_gates, of_candidate], -1))
            of_states.append(torch.cat([of_gates, of_candidate * reset], -1))
            gradient = torch.addmm(carried, of_states[-1], weight)
        of_products = torch.cat(of_states[::-1])
        return gradient, torch.stack(of_inputs[::-1]), of_products.mT @ states.flatten(0, 1), of_products.sum(0)


class SegRNN(Network):
    def __init__(self, shape: Shape, config: SegRNNConfig) -> None:
        super().__init__(shape)
        width = config.width
        if width % 2:
            raise InvalidInputError(f"width must be even; got {width}.")
        self.segment = math.gcd(config.segment, shape.lookback, shape.horizon)
        self.embedding = Linear(self.segment, width)
        self.from_input = Linear(width, 3 * width)
        self.from_state = Linear(width, 3 * width)
        self.positions = nn.Parameter(torch.randn(shape.horizon // self.segment, width // 2))
        self.channels = nn.Parameter(torch.randn(shape.channels, width // 2))
        self.dropout = Dropout(config.dropout)
        self.head = Linear(width, self.segment)

    def prepare(self, contexts: Tensor) -> Features:
        last = contexts[..., -1:]
        return contexts - last, last

    def forecast(self, features: Features) -> Tensor:
        changes, last = features
        segments = torch.unflatten(changes.flatten(0, 1), 1, (-1, self.segment)).transpose(0, 1)
        state = segments.new_zeros(segments.shape[1], self.from_state.in_features)
        for part in torch.split(segments, SEGMENTS_AT_ONCE):
            from_inputs = self.from_input(self.embedding(part).relu())
            state = Recurrence.apply(state, from_inputs, self.from_state.weight, self.from_state.bias)[0]  # type: ignore[no-untyped-call]

        # All future segments start from one state, and all windows share the codes, so each product is formed once.
        state = torch.unflatten(state, 0, (-1, self.shape.channels, 1))
        positions = self.positions.expand(self.shape.channels, -1, -1)
        codes = torch.cat([positions, self.channels[:, None].expand_as(positions)], -1)
        decoded = gru_step(self.from_input(codes), self.from_state(state), state)[0]
        return (self.head(self.dropout(decoded)).flatten(2) + last).mT
