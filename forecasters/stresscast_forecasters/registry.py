"""Every reference forecaster by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

from stresscast_domain.arrays import Forecasts, Tasks
from stresscast_domain.forecaster_names import ForecasterName, parse_forecaster_name
from stresscast_forecasters import foundation, statistical, trained
from stresscast_forecasters.interface import Forecaster, Reference, Workload
from stresscast_forecasters.runner import run_forecaster

REFERENCES: Mapping[str, Reference] = {
    reference.name: reference for reference in (*statistical.REFERENCES, *trained.REFERENCES, *foundation.REFERENCES)
}
STATISTICAL_NAMES = tuple(reference.name for reference in statistical.REFERENCES)

# Two foundation models fit in a small worker's memory, and a job rarely alternates between more.
_KEPT_LOADED = 2


@dataclass(frozen=True)
class Choice:
    """A reference forecaster with the settings that its name asked for."""

    reference: Reference
    settings: Mapping[str, str]

    @property
    def name(self) -> str:
        """The name's one spelling, with its settings."""
        return str(ForecasterName(self.reference.name, self.settings))

    @property
    def reduction(self) -> str | None:
        """How the settings fall short of the paper's, or None."""
        return self.reference.reduction(self.settings)

    def estimate_seconds(self, workload: Workload) -> float:
        """Roughly how long the workload would take on this machine."""
        return self.reference.estimate_seconds(self.settings, workload)


def parse(name: str) -> Choice:
    """Look a name up without loading anything. Whether the settings' values are usable is for `load` to say."""
    parsed = parse_forecaster_name(name, REFERENCES)
    return Choice(REFERENCES[parsed.stem], parsed.settings)


def load(name: str) -> Forecaster:
    """The named forecaster, ready to predict. The last few stay loaded between calls.

    Missing weights are fetched. Where that fails or an extra is missing, UnavailableError names the command to run.
    """
    return _load_canonical(parse(name).name)


@lru_cache(maxsize=_KEPT_LOADED)
def _load_canonical(name: str) -> Forecaster:
    choice = parse(name)
    return choice.reference.load(choice.settings)


def statistical_runners() -> dict[str, Callable[[Tasks], list[Forecasts]]]:
    """Each statistical reference, as a function of tasks alone."""
    return {name: partial(run_forecaster, load(name), histories=None) for name in STATISTICAL_NAMES}
