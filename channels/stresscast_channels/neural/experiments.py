"""A study's neural experiments, and the reference networks that they share."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch

from stresscast_channels.data.panel import Panel
from stresscast_channels.data.series import SplitSeries
from stresscast_channels.measures.predictors import AnyFloats, Predictor, reading_channels
from stresscast_channels.measures.useful import SourceSelection
from stresscast_channels.neural.mlp import HorizonMlp, confirm_with_mlp
from stresscast_channels.neural.recipes import MlpConfig, config_for
from stresscast_channels.neural.soft import compare_soft
from stresscast_channels.neural.support import evaluate_support
from stresscast_channels.neural.supported_model import SupportedModel
from stresscast_channels.neural.trainer import Trainer, initialising
from stresscast_channels.neural.transfer import compare_masks, latent_dependency
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import PolicyComparison, SoftResult, Support, Transfer
from stresscast_domain.study_settings import StudySettings
from stresscast_forecasters.trained.configs import Shape
from stresscast_forecasters.trained.network import Network
from stresscast_forecasters.trained.networks.itransformer import ITransformer
from stresscast_forecasters.trained.roster import ARCHITECTURES


class Experiments:
    """Runs those parts of one study that train networks."""

    def __init__(
        self,
        series: SplitSeries,
        settings: StudySettings,
        selection: SourceSelection,
        panel: Panel,
        tick: Callable[[], None],
    ) -> None:
        self._series, self._settings, self._selection, self._panel = series, settings, selection, panel
        self._trainer = Trainer(series, settings, tick)
        self._latest: ITransformer | None = None

    def notes(self) -> Iterator[str]:
        """Sentences for the report on how the networks are trained."""
        if self._settings.networks:
            on_validation = self._settings.stop_on == "validation"
            rows = "the validation rows, as asked" if on_validation else "the end of the training rows"
            yield f"Reference networks stop early on {rows}."
        for training, changes in self._settings.recipes.items():
            listed = ", ".join(f"{key}={value:g}" for key, value in changes.items())
            yield f"Changed from the paper's recipe, for {training}: {listed or 'nothing'}."

    def predictor(self, name: str, horizon: int) -> Predictor:
        """Train the named network, and wrap it for measuring importance."""
        network = self._itransformer(horizon) if name == "itransformer" else self._train(name, horizon)

        @torch.no_grad()
        def forecast(contexts: AnyFloats, _: int) -> AnyFloats:
            forecasts: AnyFloats = network(torch.from_numpy(contexts).to(self._trainer.device)).cpu().numpy()
            return forecasts

        lookback = self._settings.lookback
        return reading_channels(forecast, self._series, self._channels(name), self._panel, lookback, horizon)

    def confirm(self, index: int) -> PolicyComparison:
        """Test the selected sources with a perceptron, at the horizon with this index."""
        return confirm_with_mlp(self._trainer, self._selection, index)

    def transfer(self, index: int) -> Transfer:
        """Compare masks of sources on the trained iTransformer, at the horizon with this index."""
        network = self._itransformer(self._settings.horizons[index])
        return compare_masks(self._trainer, network, self._utility, self._selection.budget, index)

    def soft(self, horizon: int) -> tuple[SoftResult, ...]:
        """Compare each soft mechanism with its control, on the trained iTransformer."""
        return tuple(compare_soft(self._trainer, self._itransformer(horizon), self._selection.origins))

    def latent(self, horizon: int) -> Floats:
        """The dependency between channels that the trained iTransformer has learnt."""
        return latent_dependency(self._trainer, self._itransformer(horizon))

    def support(self, horizon: int, on_model: Callable[[SupportedModel], None] | None) -> Support:
        """Train and score supported models, and hand `on_model` the one to keep."""
        return evaluate_support(self._trainer, horizon, on_model)

    @cached_property
    def _utility(self) -> Floats:
        return self._selection.utility_of_every_channel()

    def _channels(self, name: str) -> Integers:
        return self._panel.sources if name == "mlp" else np.arange(len(self._series.names))

    def _itransformer(self, horizon: int) -> ITransformer:
        """One fit serves importance, the masks, the soft mechanisms and latent dependency."""
        if self._latest is None or self._latest.shape.horizon != horizon:
            network = self._train("itransformer", horizon)
            assert isinstance(network, ITransformer)
            self._latest = network
        return self._latest

    def _train(self, name: str, horizon: int) -> Network:
        channels, config = self._channels(name), config_for(name, self._settings)
        shape = Shape(self._settings.lookback, horizon, len(channels))
        with initialising(self._settings.seed):
            if isinstance(config, MlpConfig):
                network: Network = HorizonMlp(shape, config)
            else:
                network = ARCHITECTURES[name].build(shape, config)
        self._trainer.fit(name, network, self._trainer.split(horizon), self._settings.seed, channels)
        return network
