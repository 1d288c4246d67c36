"""The fifteen forecasters of Table 19: where each network is, how it is trained and what a fit costs."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from stresscast_forecasters.trained import configs
from stresscast_forecasters.trained.configs import Config, Shape
from stresscast_forecasters.trained.recipe import Recipe

if TYPE_CHECKING:
    from stresscast_forecasters.trained.network import Network


@dataclass(frozen=True)
class Architecture:
    """One trained forecaster: its network, default settings, recipe and rough cost."""

    name: str
    description: str
    network: str  # "module:Class" under `networks`
    config: Config
    recipe: Recipe
    # Seconds for an epoch of one univariate fit at horizon 192: on one CPU thread, and in a full stack on an H100.
    epoch_seconds: tuple[float, float]
    # Univariate fits that fill a GPU. 1 if the network fills it alone or cannot be stacked.
    stack: int = 1
    # The paper's configuration, where the default falls short of it.
    published: Config | None = None
    # False if more channels add little work, because they are embedded together.
    cost_follows_channels: bool = True
    # An epoch at horizon H costs 1 + this / H times as much.
    short_horizon_cost: float = 0.0
    # Only for networks that large matrix products dominate, and that are never stacked.
    allows_bfloat16: bool = False

    def build(self, shape: Shape, config: Config | None = None) -> "Network":
        """A new network, with weights drawn from torch's global generator."""
        network: Network = resolve_name(f"{__package__}.networks.{self.network}")(shape, config or self.config)
        return network


_ARCHITECTURES = (
    Architecture(
        "timekan",
        "TimeKAN: Chebyshev networks on frequency bands.",
        "timekan:TimeKAN",
        configs.TimeKANConfig(),
        Recipe(1e-2, batch_size=128),
        epoch_seconds=(2.5, 0.012),
        stack=32,
    ),
    Architecture(
        "timemixer",
        "TimeMixer: perceptrons that mix seasons and trends across scales.",
        "timemixer:TimeMixer",
        configs.TimeMixerConfig(),
        Recipe(1e-2, batch_size=128),
        epoch_seconds=(6.5, 0.018),
        stack=32,
    ),
    Architecture(
        "paifilter",
        "FilterNet with a learned, fixed frequency filter.",
        "paifilter:PaiFilter",
        configs.PaiFilterConfig(),
        Recipe(1e-2),
        epoch_seconds=(0.1, 0.0021),
        stack=128,
    ),
    Architecture(
        "texfilter",
        "FilterNet with a frequency filter computed from the context.",
        "texfilter:TexFilter",
        configs.TexFilterConfig(),
        Recipe(1e-3),
        epoch_seconds=(0.3, 0.0035),
        stack=128,
    ),
    Architecture(
        "timesnet",
        "TimesNet: two-dimensional convolutions over the series folded at its periods.",
        "timesnet:TimesNet",
        configs.TimesNetConfig(),
        Recipe(1e-3),
        epoch_seconds=(260.0, 1.2),
        published=configs.TimesNetConfig(width=512, feedforward=2048),
        cost_follows_channels=False,
    ),
    Architecture(
        "segrnn",
        "SegRNN: a GRU over short segments, decoded in parallel.",
        "segrnn:SegRNN",
        configs.SegRNNConfig(),
        Recipe(1e-4),
        epoch_seconds=(85.0, 0.47),
        stack=16,
    ),
    Architecture(
        "tsmixer",
        "TSMixer: residual perceptrons along time and across channels.",
        "tsmixer:TSMixer",
        configs.TSMixerConfig(),
        Recipe(1e-3),
        epoch_seconds=(0.6, 0.005),
        stack=128,
    ),
    Architecture(
        "dlinear",
        "DLinear: linear maps of the moving average and the remainder.",
        "dlinear:DLinear",
        configs.DLinearConfig(),
        Recipe(1e-2),
        epoch_seconds=(0.04, 0.00088),
        stack=128,
    ),
    Architecture(
        "nonstationary-transformer",
        "Non-stationary Transformer: an encoder-decoder with de-stationary attention.",
        "nonstationary:NonstationaryTransformer",
        configs.NonstationaryConfig(),
        Recipe(1e-4),
        allows_bfloat16=True,
        epoch_seconds=(1000.0, 1.3),
        cost_follows_channels=False,
    ),
    Architecture(
        "itransformer",
        "iTransformer: attention across channels, each a single token.",
        "itransformer:ITransformer",
        configs.ITransformerConfig(),
        Recipe(5e-4),
        epoch_seconds=(4.6, 0.019),
        stack=64,
    ),
    Architecture(
        "patchtst",
        "PatchTST: a Transformer over patches of each channel.",
        "patchtst:PatchTST",
        configs.PatchTSTConfig(),
        Recipe(1e-4),
        allows_bfloat16=True,
        epoch_seconds=(115.0, 0.65),
    ),
    Architecture(
        "autoformer",
        "Autoformer: an encoder-decoder with auto-correlation and progressive decomposition.",
        "autoformer:Autoformer",
        configs.AutoformerConfig(),
        Recipe(1e-3),
        allows_bfloat16=True,
        epoch_seconds=(800.0, 1.1),
        cost_follows_channels=False,
    ),
    Architecture(
        "koopa",
        "Koopa: Koopman operators for steady and varying dynamics.",
        "koopa:Koopa",
        configs.KoopaConfig(),
        Recipe(1e-4),
        epoch_seconds=(0.5, 0.011),
        short_horizon_cost=50.0,
        stack=128,
    ),
    Architecture(
        "san-dlinear",
        "DLinear with slice-level adaptive normalisation.",
        "san:SanDLinear",
        configs.SanConfig(),
        Recipe(1e-2),
        epoch_seconds=(0.09, 0.0025),
        stack=128,
    ),
    Architecture(
        "fan-dlinear",
        "DLinear with frequency adaptive normalisation.",
        "fan:FanDLinear",
        configs.FanConfig(),
        Recipe(1e-2),
        epoch_seconds=(0.12, 0.0023),
        stack=128,
    ),
)
ARCHITECTURES = {architecture.name: architecture for architecture in _ARCHITECTURES}
