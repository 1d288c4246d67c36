"""The five models: their checkpoints, adaptation budgets (the paper's Appendix J) and rough costs."""

from dataclasses import dataclass
from importlib.util import find_spec

from stresscast_domain.errors import UnavailableError
from stresscast_forecasters.foundation import checkpoints
from stresscast_forecasters.foundation.checkpoints import FOLDER_VARIABLE, Checkpoint, LocalCopy

TRAINING_SEEDS = (4101, 4102, 4103)
# Of each kind, support and validation.
WINDOWS = 64
_MODULES = ("torch", "safetensors", "huggingface_hub", "peft")


@dataclass(frozen=True)
class Budget:
    """How long and how fast a model is adapted."""

    learning_rate: float
    steps: int
    batch_size: int = 16
    validate_every: int = WINDOWS // 16
    patience: int | None = None  # validations without a new best
    decays: bool = False  # linearly, to zero


@dataclass(frozen=True)
class Family:
    """One foundation model, from which its frozen, adapted and random forecasters are made."""

    name: str
    title: str
    network: str  # module:Class, within this package
    checkpoint: Checkpoint
    budget: Budget
    # On one core in float32: forecasting one series at the discovery grid's four horizons, and one training step.
    series_seconds: float
    step_seconds: float
    has_quantiles: bool = False
    uses_lora: bool = True
    # The most contexts in one resumable piece.
    piece_size: int = 256
    # Serves the horizons beyond `checkpoint`'s own where it can be had.
    long_checkpoint: Checkpoint | None = None

    @property
    def download_command(self) -> str:
        """The command that downloads its weights."""
        return f"python -m stresscast_forecasters.foundation {self.name}"

    def unavailable(self) -> str | None:
        """None if it can run here, else the cause and the command that fixes it."""
        if cause := extra_missing():
            return cause
        if checkpoints.find(self.checkpoint) is None:
            return f"The weights of {self.title} are not on this machine. Run: {self.download_command}"
        return None

    def obtain(self) -> tuple[LocalCopy, LocalCopy | None]:
        """The copies of `checkpoint` and `long_checkpoint`. Only a model's first use goes to the network."""
        first_use = checkpoints.find(self.checkpoint) is None
        try:
            copy = checkpoints.obtain(self.checkpoint)
        except UnavailableError as error:
            raise UnavailableError(f"{error} Once it can be reached, run: {self.download_command}") from error
        if copy is None:
            raise UnavailableError(f"{FOLDER_VARIABLE} lacks the weights of {self.title}. Run: {self.download_command}")
        if self.long_checkpoint is None:
            return copy, None
        try:
            return copy, (checkpoints.obtain if first_use else checkpoints.find)(self.long_checkpoint)
        except UnavailableError:
            return copy, None

    def shortfall(self) -> str | None:
        """How the weights on this machine fall short of the paper's."""
        if self.long_checkpoint is None or self.unavailable() or checkpoints.find(self.long_checkpoint):
            return None
        return f"{self.checkpoint.name} rolled forward in place of {self.long_checkpoint.name}"


def extra_missing() -> str | None:
    """None if the foundation extra is installed, else the command that installs it."""
    if missing := [module for module in _MODULES if find_spec(module) is None]:
        return f"The foundation extra is not installed (no {missing[0]}). Run: pip install 'stresscast[foundation]'"
    return None


_FAMILIES = (
    Family(
        "chronos-2",
        "Chronos-2",
        "chronos:Chronos",
        Checkpoint(
            "chronos-2",
            "amazon/chronos-2",
            "29ec3766d36d6f73f0696f85560a422f50e8498c",
            "ddcda3c7508bf2528087723e98a20707cc04b7f370ae275a9fd88078ddba4f42",
        ),
        Budget(1e-5, steps=40, validate_every=10, decays=True),
        series_seconds=0.24,
        step_seconds=3.5,
        has_quantiles=True,
    ),
    Family(
        "timesfm",
        "TimesFM 2.5",
        "timesfm:TimesFM",
        Checkpoint(
            "timesfm",
            "google/timesfm-2.5-200m-pytorch",
            "1d952420fba87f3c6dee4f240de0f1a0fbc790e3",
            "2f776efe6245e42b24bc4153ffdf61810140210e4bd3b01fb21f7aa779ab6ce8",
        ),
        Budget(1e-4, steps=40),
        series_seconds=0.19,
        step_seconds=10.0,
        has_quantiles=True,
    ),
    Family(
        "moirai",
        "Moirai 2.0 R-small",
        "moirai:Moirai",
        Checkpoint(
            "moirai",
            "Salesforce/moirai-2.0-R-small",
            "30f43ff08c8494f4943ae1521e9d4e94a0fbb389",
            "fb5652a3db8ea572606221b7cb1e77bb8962b168e4d4cc752cf31ceb04074669",
        ),
        Budget(1e-4, steps=80),
        series_seconds=0.22,
        step_seconds=1.0,
        has_quantiles=True,
    ),
    Family(
        "ttm",
        "TTM-R2",
        "ttm:TinyTimeMixer",
        Checkpoint(
            "ttm-512-96",
            "ibm-granite/granite-timeseries-ttm-r2",
            "d6a79570cac0f33d526601cd3a0fc7c80a8f9a2f",
            "a706726a7eb01bbcb42994b7dcb3c06ea9557898dbae8d480eb04fe8ccb89710",
        ),
        Budget(1e-3, steps=40, batch_size=32, validate_every=WINDOWS // 32, patience=3),
        series_seconds=0.001,
        step_seconds=0.008,
        uses_lora=False,
        piece_size=4096,
        long_checkpoint=Checkpoint(
            "ttm-512-192",
            "ibm-granite/granite-timeseries-ttm-r2",
            "25f4a00a25e1d0b67c40a10b06645d72e2266929",
            "748437cbdbe19030679445aa12737bd14a983ee8d8aa9e8610e317275e0547d5",
            branch="512-192-r2",
        ),
    ),
    Family(
        "time-moe",
        "Time-MoE-200M",
        "time_moe:TimeMoE",
        Checkpoint(
            "time-moe",
            "Maple728/TimeMoE-200M",
            "794591bfeb1225fdf742cec0f4c71f20c3f3b87e",
            "28d1cbf480c1f63d4ad56d8b7649d9860b9afa9f31abeedff9decea48d9aee57",
        ),
        Budget(1e-4, steps=40),
        series_seconds=3.8,
        step_seconds=150.0,
        # One batch, so that its horizons follow one another and share the reading of its contexts.
        piece_size=8,
    ),
)
FAMILIES = {family.name: family for family in _FAMILIES}
