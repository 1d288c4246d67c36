"""TTM-R2 (Ekambaram et al., 2024): gated perceptrons that mix patches, then features, at three resolutions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stresscast_forecasters.foundation.layers import Dropout
from stresscast_forecasters.foundation.network import Configuration, FoundationNetwork


class Mixer(nn.Module):
    """Adds a gated perceptron, along one axis of `[..., patch, feature]`, to its input."""

    def __init__(self, configuration: Configuration, shape: tuple[int, int], axis: int, dropout: float) -> None:
        super().__init__()
        size, hidden = shape[axis], shape[axis] * configuration["expansion_factor"]
        self.norm = nn.LayerNorm(shape[-1], eps=configuration["norm_eps"])
        self.up, self.down, self.gate = nn.Linear(size, hidden), nn.Linear(hidden, size), nn.Linear(size, size)
        self.axis, self.dropout = axis, Dropout(dropout)

    def forward(self, states: Tensor) -> Tensor:
        hidden = functional.gelu(self.up(self.norm(states).transpose(self.axis, -1)))
        mixed = self.dropout(self.down(self.dropout(hidden)))
        result: Tensor = states + (mixed * self.gate(mixed).softmax(-1)).transpose(self.axis, -1)
        return result


class MixerLayer(nn.Module):
    """Views its input as `shape`, which may cut each patch's features into finer patches, and mixes both axes."""

    def __init__(self, configuration: Configuration, shape: tuple[int, int], dropout: float) -> None:
        super().__init__()
        self.patch_mixer = Mixer(configuration, shape, -2, dropout)
        self.feature_mixer = Mixer(configuration, shape, -1, dropout)
        self.shape = shape

    def forward(self, states: Tensor) -> Tensor:
        mixed: Tensor = self.feature_mixer(self.patch_mixer(states.reshape(-1, *self.shape)))
        return mixed.reshape(states.shape)


class TinyTimeMixer(FoundationNetwork):
    """A horizon longer than the checkpoint's is reached by appending the forecast and forecasting again."""

    horizons_are_prefixes = True
    batch_series = 128
    training_series = 128
    renames = (
        (r"^backbone\.encoder\.patcher", "embedding"),
        (r"^backbone\.encoder\.mlp_mixer_encoder\.mixers\.(\d+)\.mixer_layers", r"encoder.\1"),
        (r"^decoder\.adapter", "bridge"),
        (r"^decoder\.decoder_block\.mixers", "decoder"),
        (r"^head\.base_forecast_block", "head"),
        (r"norm\.norm", "norm"),
        (r"mlp\.fc1", "up"),
        (r"mlp\.fc2", "down"),
        (r"gating_block\.attn_layer", "gate"),
    )
    assumes = (("scaling", "std"), ("gate_mode", "softmax"), ("use_positional_encoding", False))

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        self.context: int = configuration["context_length"]
        self.patch: int = configuration["patch_length"]
        self.stride: int = configuration["prediction_length"]
        self.head_dropout = Dropout(configuration["head_dropout"])
        patches, width, narrow = self.context // self.patch, configuration["d_model"], configuration["decoder_d_model"]

        def stack(layers: int, shape: tuple[int, int], dropout: float) -> nn.Sequential:
            return nn.Sequential(*(MixerLayer(configuration, shape, dropout) for _ in range(layers)))

        cuts = [2**level for level in reversed(range(configuration["adaptive_patching_levels"]))]
        layers, dropout = configuration["num_layers"], configuration["dropout"]
        self.embedding = nn.Linear(self.patch, width)
        self.encoder = nn.Sequential(*(stack(layers, (patches * cut, width // cut), dropout) for cut in cuts))
        self.bridge = nn.Linear(width, narrow)
        self.decoder = stack(configuration["decoder_num_layers"], (patches, narrow), self.head_dropout.rate)
        self.head = nn.Linear(patches * narrow, self.stride)

    def fixed_in_adaptation(self) -> list[nn.Module]:
        return [self.embedding, self.encoder]

    def forecast(self, contexts: Tensor, horizon: int) -> Tensor:
        series, known = contexts, contexts.shape[-1]
        while series.shape[-1] < known + horizon:
            patches, centre, spread = self._standardise(series)
            series = torch.cat([series, centre + spread * self._decode(self._encode(patches))], dim=-1)
        return series[:, :, None, known : known + horizon]

    def examples(self, contexts: Tensor, futures: Tensor) -> tuple[Tensor, Tensor]:
        """Each stride of the future follows the true values before it. A fixed encoder is applied here, once."""
        series, inputs, targets = contexts, [], []
        for stride in torch.split(futures, self.stride, dim=-1):
            patches, centre, spread = self._standardise(series)
            inputs.append(patches if self._encoder_learns else self._encode(patches))
            targets.append(((stride - centre) / spread).float())
            series = torch.cat([series, stride], dim=-1)
        return torch.stack(inputs, dim=2), torch.cat(targets, dim=-1)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        forecasts = self._decode(self._encode(inputs) if self._encoder_learns else inputs)
        return functional.mse_loss(forecasts.flatten(-2)[..., : targets.shape[-1]], targets)

    @property
    def _encoder_learns(self) -> bool:
        return self.embedding.weight.requires_grad

    def _standardise(self, series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Patches of the latest values, with the mean standing in for any that a short series lacks."""
        recent = series[..., -self.context :]
        variance, centre = torch.var_mean(recent, dim=-1, correction=0, keepdim=True)
        spread = (variance + 1e-5).sqrt()
        standard = functional.pad(((recent - centre) / spread).float(), (self.context - recent.shape[-1], 0))
        return torch.unflatten(standard, -1, (-1, self.patch)), centre, spread

    def _encode(self, patches: Tensor) -> Tensor:
        states: Tensor = self.encoder(self.embedding(patches))
        return states

    def _decode(self, states: Tensor) -> Tensor:
        features = self.decoder(self.bridge(states)).flatten(-2)
        forecasts: Tensor = self.head(self.head_dropout(features))
        return forecasts
