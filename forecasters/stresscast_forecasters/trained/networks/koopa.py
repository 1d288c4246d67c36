"""Koopa (Liu et al., 2023): learned Koopman operators for the steady frequencies, fitted ones for the rest."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.configs import KoopaConfig, Shape
from stresscast_forecasters.trained.layers import Linear, Perceptron, restore, standardise
from stresscast_forecasters.trained.network import Features, Network

STEADY_SHARE = 0.2
# Relative to the Gram matrix's trace. It damps the directions that a single-precision solver would discard.
RIDGE = 1e-10


def _solve(gram: Tensor, right: Tensor) -> Tensor:
    """(gram + ridge)⁻¹ right, by steps that never wait for the device."""
    ridge = RIDGE * gram.detach().diagonal(dim1=-2, dim2=-1).sum(-1) + 1e-30
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    factor = torch.linalg.cholesky_ex(gram + ridge[:, None, None] * identity).L
    halfway = torch.linalg.solve_triangular(factor, right, upper=False)
    solution: Tensor = torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
    return solution


def advance(snapshots: Tensor) -> Tensor:
    """ZK for `snapshots[batch, segment, feature]` = Z, where K is the least-norm solution of Z[:-1] K ≈ Z[1:].

    It solves with the smaller of the two Gram matrices, in double precision.
    """
    z = snapshots.double()
    past, following = z[:, :-1], z[:, 1:]
    if past.shape[1] <= past.shape[2]:
        products = past @ z.mT
        return (_solve(products[..., :-1], products).mT @ following).to(snapshots.dtype)
    return (z @ _solve(past.mT @ past, past.mT @ following)).to(snapshots.dtype)


class Koopa(Network):
    varying: Tensor  # [frequency], 0 at the steady ones; saved with the weights

    def __init__(self, shape: Shape, config: KoopaConfig) -> None:
        super().__init__(shape)
        lookback, horizon, channels = shape
        if horizon >= lookback:
            raise InvalidInputError(f"Koopa needs a horizon shorter than its context of {lookback}; got {horizon}.")
        width, hidden, dropout = config.width, config.feedforward, config.dropout
        self.register_buffer("varying", torch.ones(lookback // 2 + 1))
        self.steady_encoder = Perceptron(lookback, hidden, width, torch.relu, dropout)
        self.steady_decoder = Perceptron(width, hidden, horizon, torch.relu, dropout)
        self.operators = nn.ModuleList(Linear(width, width, bias=False) for _ in range(config.layers))
        for weight in self.operators.parameters():
            nn.init.orthogonal_(weight)
        self.varying_encoder = Perceptron(horizon * channels, hidden, width, torch.tanh, dropout)
        self.varying_decoder = Perceptron(width, hidden, horizon * channels, torch.tanh, dropout)

    def calibrate(self, contexts: Tensor) -> None:
        """The steady frequencies are those of greatest mean amplitude over the training contexts."""
        parts = torch.split(contexts.mT, 4096)
        amplitudes = torch.stack([torch.fft.rfft(part).abs().sum((0, 1)) for part in parts]).sum(0)
        self.varying.fill_(1).index_fill_(0, amplitudes.topk(int(len(amplitudes) * STEADY_SHARE)).indices, 0)

    def prepare(self, contexts: Tensor) -> Features:
        return standardise(contexts)

    def evolve(self, segments: Tensor) -> Tensor:
        """The embedding of the first of `segments[batch, segment, value]`, then of the successor of each."""
        encoder = self.varying_encoder
        hidden = encoder.hidden(segments)
        if hidden.shape[1] > hidden.shape[2] + 1 and hidden.shape[2] < encoder.second.out_features:
            # Embeddings are an injective affine image of the narrower hidden layer, so with enough snapshots
            # a regression on that layer and a constant has the same fitted values.
            advanced = advance(functional.pad(hidden, (0, 1), value=1.0))[..., :-1]
            return encoder.second(torch.cat([hidden[:, :1], advanced], 1))
        embedded = encoder.second(hidden)
        return torch.cat([embedded[:, :1], advance(embedded)], 1)

    def forecast(self, features: Features) -> Tensor:
        residual, mean, deviation = features
        lookback, horizon, channels = self.shape
        padding = -lookback % horizon
        steady_inputs, parts = [], []
        for _ in range(len(self.operators)):
            varying = torch.fft.irfft(torch.fft.rfft(residual) * self.varying, lookback)
            steady_inputs.append(residual - varying)
            # As published, the context's end fills up the first segment and the backcast is not shifted back.
            padded = torch.cat([varying[..., lookback - padding :], varying], -1)
            segments = padded.mT.reshape(len(padded), -1, horizon * channels)
            path = self.varying_decoder(self.evolve(segments)).reshape(len(padded), -1, channels).mT
            backcast, _, ahead = torch.split(path, [lookback, padding, horizon], -1)
            residual = residual - backcast
            parts.append(ahead)
        # No block reads another's steady forecast, so they pass through the shared encoder and decoder together.
        embedded = self.steady_encoder(torch.stack(steady_inputs)).unbind()
        advanced = torch.stack([operator(one) for operator, one in zip(self.operators, embedded, strict=True)])
        return restore((self.steady_decoder(advanced) + torch.stack(parts)).sum(0), mean, deviation)
