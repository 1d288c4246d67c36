"""PatchTST (Nie et al., 2023): a Transformer over overlapping patches of each channel on its own."""

from torch import Tensor, nn
from torch.nn import functional

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.trained.attention import EncoderBlock
from stresscast_forecasters.trained.configs import PatchTSTConfig, Shape
from stresscast_forecasters.trained.layers import Dropout, Linear, restore, sinusoids, standardise
from stresscast_forecasters.trained.network import Features, Network


class PatchTST(Network):
    positions: Tensor

    def __init__(self, shape: Shape, config: PatchTSTConfig) -> None:
        super().__init__(shape)
        if config.patch > shape.lookback:
            raise InvalidInputError(f"patch must be at most the context's {shape.lookback} steps; got {config.patch}.")
        self.config = config
        self.patches = (shape.lookback - config.patch) // config.stride + 2
        self.embedding = Linear(config.patch, config.width, bias=False)
        self.register_buffer("positions", sinusoids(self.patches, config.width), persistent=False)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(EncoderBlock(config) for _ in range(config.layers))
        self.norm = nn.BatchNorm1d(config.width)
        self.head = Linear(self.patches * config.width, shape.horizon)
        self.head_dropout = Dropout(config.head_dropout)

    def prepare(self, contexts: Tensor) -> Features:
        return standardise(contexts)

    def encode(self, features: Features) -> Tensor:
        """The patches' final tokens `[batch, channel, patch, width]`."""
        padded = functional.pad(features[0], (0, self.config.stride), "replicate")
        patches = padded.flatten(0, 1).unfold(-1, self.config.patch, self.config.stride)
        tokens = self.dropout(self.embedding(patches) + self.positions)
        for block in self.blocks:
            tokens = block(tokens, tokens)
        normalised: Tensor = self.norm(tokens.flatten(0, 1))
        return normalised.view(-1, self.shape.channels, self.patches, self.config.width)

    def decode(self, tokens: Tensor, features: Features) -> Tensor:
        """Turn encoded tokens into the forecast, in the contexts' own scale."""
        return restore(self.head_dropout(self.head(tokens.flatten(2))), features[1], features[2])

    def forecast(self, features: Features) -> Tensor:
        return self.decode(self.encode(features), features)
