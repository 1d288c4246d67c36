"""What a channel study reports: frozen dataclasses of JSON values, with None where a figure is undefined.

Losses are in units of each channel's training deviation. Gains and importances are percentages.
Stored studies decode with `msgspec.convert(stored, Study)`, so a new field needs a default.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from stresscast_domain.study_fit import list_names

Grid = tuple[tuple[float | None, ...], ...]
ChannelSets = tuple[tuple[int, ...], ...]  # positions in `Study.channels`, best first
Measure = Literal["related", "useful", "used", "latent", "needed"]
Loss = Literal["mse", "mae", "endpoint"]
SoftMechanism = Literal["horizon gate", "horizon query", "grouped query", "predictive bias"]
Calibration = Literal["uncalibrated", "global", "channel-shrunk", "cross-fitted"]

KEEP_EXPLAINED = (
    "A source is kept if, beside the others kept, it lowers a ridge's error on held-out blocks of the training rows. "
    "Own history includes the target's season. Each MSE is over all leads, on scaled test rows."
)
MEASURES_EXPLAINED = {
    "Related": "a source correlates with the target some rows later (the offset). Drift is how far the most related "
    "sources change from offset 1 to the horizon.",
    "Useful": "a source, taken alone, lowers a simple ridge's error. Adaptive is a fixed number of the most useful "
    "sources at this horizon, and Shared one such set for all horizons.",
    "Used": "a forecaster's error rises when the source's history is taken from another time.",
}


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class KeptSource:
    """A channel worth keeping for one target."""

    name: str
    # Rows from a change in it to the target's response. It is 0 only if known ahead, and None if no lag stands out.
    lag: int | None
    last_lead: int | None  # the last lead at which it is read; None if it is read at all of them
    worth: float  # the percentage of held-out training error that it removes, given the other kept sources
    near_copies: tuple[str, ...]  # any one of these could take its place

    @property
    def details(self) -> str:
        """Its lag, reach and near-copies in words."""
        parts = ["no clear lag" if self.lag is None else f"lag {self.lag}"]
        if self.last_lead:
            parts.append(f"up to lead {self.last_lead}")
        if self.near_copies:
            parts.append(f"interchangeable with {' or '.join(self.near_copies)}")
        return ", ".join(parts)

    def __str__(self) -> str:
        return f"{self.name} ({self.details})"


@dataclass(frozen=True)
class Mismatch:
    """Where one forecaster's reliance departs from a target's kept sources."""

    model: str
    needed_but_unused: tuple[str, ...]
    used_but_not_needed: tuple[str, ...]


@dataclass(frozen=True)
class Keep:
    """The sources to keep for one target, and a ridge's test errors over the leads up to the horizon."""

    sources: tuple[KeptSource, ...]  # in order of worth; empty if the target's own history suffices
    mse: float  # with these sources
    own_mse: float  # from the target's own history and season alone
    all_mse: float | None  # with every channel; None above 64 channels
    gain: Estimate  # of `mse` over `own_mse`
    endpoint_mse: float  # these two are at the last lead alone, as the paper's are
    own_endpoint_mse: float
    mismatches: tuple[Mismatch, ...] = ()  # one for each of your own models, if the target is a shown one

    @property
    def names(self) -> tuple[str, ...]:
        """The kept sources' names, in order of worth."""
        return tuple(source.name for source in self.sources)

    @property
    def departures(self) -> tuple[str, ...]:
        """The mismatches in words."""
        return tuple(
            f"{'your model' if one.model == 'model' else one.model} {words.format(list_names(names))}"
            for one in self.mismatches
            for names, words in (
                (one.needed_but_unused, "does not use what is needed: {}"),
                (one.used_but_not_needed, "uses what is not needed: {}"),
            )
            if names
        )


@dataclass(frozen=True)
class Matrix:
    """One score for each shown target and shown source. A larger score means that the source matters more."""

    key: str  # unique within a horizon, such as `related`, `useful:mae` or `used:ridge:endpoint`
    measure: Measure
    loss: Loss  # matrices are compared with those of the same loss
    title: str
    unit: str
    values: Grid  # [shown target][shown source], None where the source is the target


@dataclass(frozen=True)
class Agreement:
    """How well the ranking `first` recovers the ranking `second`, over the targets for which both rank anything."""

    first: str
    second: str
    targets: int
    top: int
    spearman: float | None  # the median over targets; the next three are means at `top`
    jaccard: float | None
    recall: float | None
    ndcg: float | None


@dataclass(frozen=True)
class Drift:
    """How far the top `neighbours` sources change between offset 1 and the horizon."""

    budget_percent: int
    neighbours: int
    adjusted: Estimate  # raw - noise
    raw: float
    noise: float
    positive_share: float
    over_offset_pairs: float  # the mean adjusted drift over every pair of offsets
    by_channel: tuple[float, ...]


@dataclass(frozen=True)
class Related:
    """Which sources correlate most with each target, and how that changes with the offset."""

    offsets: tuple[int, ...]
    drifts: tuple[Drift, ...]  # at the 10% budget, then at 5%
    rank_drift: Estimate | None
    overlap: Grid  # [offset][offset], the mean Jaccard similarity of neighbourhoods
    neighbourhoods: tuple[ChannelSets, ...]  # [offset][shown target]
    # Of the null that the first drift is chance. None if there can be no drift, and in studies of release 0.1.0.
    drift_p_value: float | None = None


@dataclass(frozen=True)
class TargetGain:
    """One target's part in a `PolicyComparison`."""

    target: str
    own_mse: float
    shared_mse: float
    adaptive_mse: float
    adaptive_gain: float  # over Shared
    adaptive_over_own: float


@dataclass(frozen=True)
class PolicyComparison:
    """Test endpoint MSE from the target's own history, with Shared sources and with Adaptive sources."""

    own_mse: float
    shared_mse: float
    adaptive_mse: float
    adaptive_gain: Estimate  # over Shared
    shared_over_own: Estimate
    adaptive_over_own: Estimate
    win_share: float  # of targets on which Adaptive beats Shared
    by_target: tuple[TargetGain, ...]


@dataclass(frozen=True)
class Gates:
    """Test gains over Shared when each target uses Adaptive only if a rule says so."""

    rolling_gain: float
    rolling_share: float  # of targets sent to Adaptive
    last_window_gain: float
    last_window_share: float
    hindsight_gain: float  # chosen on test outcomes: a bound, not a policy


@dataclass(frozen=True)
class CapGain:
    """The Adaptive gain when each target chooses only among its most correlated `candidates`."""

    candidates: int
    adaptive_gain: float


@dataclass(frozen=True)
class Sensitivity:
    """The Adaptive gain under other choices of targets and candidates."""

    best_target: str
    without_best_target: float | None
    subset_size: int
    subset_gains: tuple[float, ...]
    cap_targets: int
    cap_gains: tuple[CapGain, ...]


@dataclass(frozen=True)
class Useful:
    """Which sources lower a simple predictor's error, and by how much."""

    budget: int  # sources per target
    ridge: PolicyComparison
    mlp: PolicyComparison | None
    shared_sources: ChannelSets  # [target], in the order of `ridge.by_target`
    adaptive_sources: ChannelSets
    overlap: float  # their mean Jaccard similarity
    gates: Gates | None
    sensitivity: Sensitivity


@dataclass(frozen=True)
class Reliability:
    """Median Spearman agreement of importance rankings with themselves."""

    loss: Loss
    donor_halves: float | None
    window_halves: float | None
    time_blocks: float | None


@dataclass(frozen=True)
class GroupReliance:
    """The rise in loss when a whole group of histories comes from one donor; means over shown targets."""

    group: Literal["adaptive", "shared", "random", "all-others", "own"]
    mse: float
    endpoint: float
    by_target: tuple[float, ...]  # full-horizon MSE


@dataclass(frozen=True)
class OffsetReliance:
    """A forecaster's importances for the squared error at one lead."""

    offset: int
    values: Grid  # [shown target][shown source]
    with_utility: Agreement  # utility at the same offset
    with_endpoint: Agreement  # importance at the last offset


@dataclass(frozen=True)
class NeedScore:
    """How closely a model's importances I match the oracle's N, over other channels."""

    match: float | None  # Σ min(I⁺, N) / Σ max(I⁺, N): 1 for the oracle, 0 for a channel-independent model
    missed: float | None  # the share of N that the model leaves unused
    excess: float | None  # the share of I⁺ that the oracle does not need
    match_by_offset: tuple[float | None, ...]


@dataclass(frozen=True)
class Used:
    """One forecaster's reliance. Its single-source importances are among the horizon's matrices."""

    model: str
    mse: float  # on the windows and shown targets that importance is measured on
    mae: float
    uses_other_channels: bool
    groups: tuple[GroupReliance, ...]
    offsets: tuple[OffsetReliance, ...]
    reliability: tuple[Reliability, ...]
    need: NeedScore | None


@dataclass(frozen=True)
class MaskResult:
    """iTransformer's test losses under one mask."""

    mask: Literal["pretrained", "dense", "shared", "adaptive"]
    mse: float
    mae: float
    endpoint_mse: float


@dataclass(frozen=True)
class Transfer:
    """iTransformer's test losses after its last block is fine-tuned under each mask."""

    masks: tuple[MaskResult, ...]
    adaptive_gain: Estimate  # over the shared mask, in full-horizon MSE
    endpoint_gain: Estimate
    adaptive_over_dense: Estimate


@dataclass(frozen=True)
class SoftResult:
    """What a mechanism that may differ by lead gains over a frozen iTransformer, beside its matched control."""

    mechanism: SoftMechanism
    frozen_mse: float
    gain: float
    control_gain: float
    advantage: Estimate  # gain - control_gain, in percentage points


@dataclass(frozen=True)
class SupportResult:
    """Bounded support's test loss under one way of setting α."""

    calibration: Calibration
    mse: float  # the mean over seeds
    gain: float  # over the frozen forecast
    gain_by_seed: tuple[float, ...]
    alpha_by_seed: tuple[float, ...]  # means over channels


@dataclass(frozen=True)
class Support:
    """What a bounded correction from other channels adds to a frozen PatchTST."""

    frozen_mse: float
    seeds: tuple[int, ...]
    calibrations: tuple[SupportResult, ...]


@dataclass(frozen=True)
class SupportGain:
    """The mean gain over horizons and seeds, with a hierarchical bootstrap interval."""

    calibration: Calibration
    gain: Estimate


@dataclass(frozen=True)
class Finding:
    """A result in plain words."""

    topic: Literal["keep", "related", "useful", "used", "agreement", "needed", "transfer", "support"]
    text: str


@dataclass(frozen=True)
class HorizonStudy:
    """Every measure at one horizon."""

    horizon: int
    keep: dict[str, Keep] = field(default_factory=dict, kw_only=True)  # by target; empty in studies of release 0.1.0
    drift: float  # related.drifts[0].adjusted.value
    adaptive_gain: float  # useful.ridge.adaptive_gain.value
    related: Related
    useful: Useful
    used: tuple[Used, ...]
    transfer: Transfer | None
    support: Support | None
    matrices: tuple[Matrix, ...]
    agreement: tuple[Agreement, ...]  # of matrices, named by key
    findings: tuple[Finding, ...]
    soft: tuple[SoftResult, ...] = ()


@dataclass(frozen=True)
class Study:
    """Which channels of a series to keep, and which are related, useful and used. It prints as its findings."""

    rows: int
    channels: tuple[str, ...]
    split: tuple[int, int, int]  # training, validation and test rows
    block: int
    shown_targets: tuple[str, ...]  # the rows of every matrix
    shown_sources: tuple[str, ...]  # the columns
    settings: dict[str, Any]
    notes: tuple[str, ...]  # every rule that was applied to the data, those of the file's reader first
    horizons: tuple[HorizonStudy, ...]
    across_horizons: tuple[Agreement, ...]  # each full-horizon matrix with the next horizon's, named as in `useful@96`
    support: tuple[SupportGain, ...]  # empty unless there are several horizons or seeds to resample
    needed_by_lead: tuple[Grid, ...]  # [lead][shown target][shown source]; only for a known system
    findings: tuple[Finding, ...]  # those that span horizons

    def to_dict(self) -> dict[str, Any]:
        """The study as nested dictionaries, as the API serves it."""
        return asdict(self)

    def __repr__(self) -> str:
        """What to keep, the other findings and the notes; the fields would fill many screens."""
        lines = [f"Study of {len(self.channels):,} channels and {self.rows:,} rows"]
        lines += [finding.text for finding in self.findings if finding.topic == "keep"]
        for study in (study for study in self.horizons if study.keep):
            lines += ["", f"To keep at horizon {study.horizon}"]
            lines += [finding.text for finding in study.findings if finding.topic == "keep"]
        lines += ["", *(f"{name}: {text}" for name, text in MEASURES_EXPLAINED.items())]
        lines += [finding.text for finding in self.findings if finding.topic != "keep"]
        for study in self.horizons:
            lines += ["", f"Horizon {study.horizon}"]
            lines += [finding.text for finding in study.findings if finding.topic != "keep"]
        return "\n".join([*lines, "", *self.notes]).rstrip()
