"""The shape of a drawn batch: everything about it except the numbers."""

from dataclasses import dataclass
from itertools import pairwise, product, starmap
from typing import Literal, NamedTuple

Arm = Literal["base", "shift"]
ARMS: tuple[Arm, Arm] = ("base", "shift")

BatchKind = Literal["open", "sealed"]
ModelProtocol = Literal["statistical", "trained", "frozen", "adapted"]
PointKind = Literal["mean", "median"]

DEFAULT_PAIRS = 256
DEFAULT_SUITES: dict[BatchKind, str] = {"open": "discovery", "sealed": "wild"}
# For accounts, batches and plans: safe in an address, a file name and a shell.
NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
# For suites and mechanisms, which are also typed in selections and weights.
SUITE_NAME_PATTERN = "[a-z][a-z0-9_-]{0,62}"
# The service names a twin, its suite and its private batch so. Nobody may choose such a name, so none can clash.
TWIN_ID_PATTERN = "twin-[0-9a-f]{12}"
# The mechanism of a twin that has no stress, and the sweeps that can be laid over it.
UNSTRESSED = "unstressed"
TWIN_STRESSES = (
    *("level_shift", "recovery", "trend_break", "season_change", "clock_change", "spike", "stuck", "gap"),
    *("noise", "heavy_tails", "volatility", "units"),
)
# Saying in its definition that the paper's three rings are a sweep would change the suite's task ids.
_EARLY_SWEEPS = {("relations", f"ring_{coupling}"): ("ring", coupling / 100) for coupling in (26, 34, 42)}


class PairingKey(NamedTuple):
    """Where a task belongs. The replicate is the unit of all inference."""

    mechanism: str
    arm: Arm
    replicate: int
    origin: int


class Cell(NamedTuple):
    mechanism: str
    horizon: int


@dataclass(frozen=True)
class MechanismLayout:
    """A mechanism has one task for each arm, replicate and origin.

    Replicates are seeds in an open batch, where mechanisms with a seed in common share its noise.
    In a sealed batch they count from 0, and every task is independent of every other.
    In both, the mechanisms of sweeps over one Base share its tasks.
    """

    name: str
    description: str
    horizons: tuple[int, ...]
    origins: tuple[int, ...]
    replicates: tuple[int, ...]
    channels: int = 1
    # False for t3 noise: squared error then has no variance, so its intervals are unreliable.
    finite_fourth_moment: bool = True
    # False for real noise: its centre is not a conditional mean, so error cannot be attributed.
    has_oracle: bool = True
    # The sweep that it belongs to, and its strength there.
    sweep: str | None = None
    strength: float | None = None
    # The mechanism whose Base tasks it uses, if it has none of its own.
    # It names itself where the arms would be the same, and Base's tasks then stand for Shift's too.
    base_from: str | None = None
    # The kind of its shock, how many steps before the origin that strikes, and its size if it has one.
    shock: str | None = None
    shock_age: int | None = None
    shock_size: float | None = None
    # How many of a user's series it imitates. Its risk is then the twin's, and says nothing of those series' own.
    twin_of: int = 0
    # What a value of 1 is in the data's units.
    data_unit: float = 1.0

    def key(self, arm: Arm, replicate: int, origin: int) -> PairingKey:
        """The key of one of its tasks, which names another mechanism for a Base that is shared."""
        arm = "base" if self.base_from == self.name else arm
        return PairingKey((arm == "base" and self.base_from) or self.name, arm, replicate, origin)

    def task_keys(self) -> list[PairingKey]:
        """The keys of its tasks, by arm, replicate and origin."""
        return list(starmap(self.key, product(ARMS, self.replicates, self.origins)))


@dataclass(frozen=True)
class Layout:
    suite: str
    kind: BatchKind
    mechanisms: tuple[MechanismLayout, ...]
    # Half-width, in oracle standard deviations, of the band outside which forecasts are counted.
    scale_band: float | None = None

    @property
    def horizons(self) -> tuple[int, ...]:
        return tuple(sorted({horizon for mechanism in self.mechanisms for horizon in mechanism.horizons}))

    @property
    def sweeps(self) -> dict[str, dict[float, list[MechanismLayout]]]:
        """Each sweep's mechanisms by the size of their strength, which rises unless the suite lists it falling."""
        listed: dict[str, list[tuple[float, MechanismLayout]]] = {}
        for one in self.mechanisms:
            sweep, strength = _EARLY_SWEEPS.get((self.suite, one.name), (one.sweep, one.strength))
            if sweep and strength is not None:
                listed.setdefault(sweep, []).append((abs(strength), one))
        sweeps: dict[str, dict[float, list[MechanismLayout]]] = {sweep: {} for sweep in listed}
        for sweep, members in listed.items():
            falls = all(earlier[0] >= later[0] for earlier, later in pairwise(members))
            for strength, one in members if falls else sorted(members, key=lambda member: member[0]):
                sweeps[sweep].setdefault(strength, []).append(one)
        return sweeps
