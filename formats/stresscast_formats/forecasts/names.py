"""What forecasting libraries call their outputs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from stresscast_domain.forecast import as_level
from stresscast_formats.forecasts.assembly import Outputs
from stresscast_formats.messages import fault, quoted, quoted_list
from stresscast_formats.naming import plain

CHOOSE_ONE = "Keep one or, in a file, say which with the 'column' option."

# In order of preference, where a file has several.
POINT_NAMES = (
    *("point", "point_forecast", "mean", "prediction", "predictions", "forecast", "forecasts"),
    *("yhat", "y_hat", "y_pred", "pred"),
)
# These may hold observations as well as forecasts.
_OBSERVED_NAMES = ("value", "y", "target")

_MODEL = r"(?:(?P<model>.+?)_)??"
_PERCENT = r"\d{1,2}(?:\.\d+)?"
_SIDE = r"(?P<side>lo|hi|lower|upper)"
# Names are matched in their plain spelling, where a minus sign has become "_".
_QUANTILE_PATTERNS = [
    re.compile(_MODEL + pattern)
    for pattern in (
        rf"{_SIDE}_?(?P<width>{_PERCENT})%?",  # M-lo-80, Lo 80
        rf"(?P<width>{_PERCENT})%?_{_SIDE}",  # 80%_lower, and sktime's (y, 0.8, lower)
        r"(?:(?:ql|q|quantile|p|x)_?)?(?P<fraction>0?\.\d+|\d(?:\.\d+)?e_\d+)",  # 0.1, M_ql0.1, 1e-01, R's X0.1
        r"(?:q|quantile|p)_?0_(?P<decimals>\d+)",  # q0_1
        rf"(?:q|quantile|p)_?(?P<percent>{_PERCENT})",  # M-q-10, p90
        r"(?:q|quantile)_?(?P<decimals>(?!100)\d{3})",  # q025
        rf"(?P<percent>{_PERCENT})%",
        "median",
    )
]
# R's read.csv turns "10%" into "X10.", whose last point the plain spelling would lose.
_PERCENT_FROM_R = re.compile(rf"X({_PERCENT})\.")
_BARE_NUMBER = re.compile(_MODEL + r"(?:q|quantile|p)_?\d+")
_SAMPLE_PATTERN = re.compile(_MODEL + r"(?:s|sample|draw)_?\d+")


class Quantile(NamedTuple):
    model: str  # "" if the name states none
    level: float
    is_interval_end: bool


def is_point_name(name: str) -> bool:
    """Whether a column of this name can be a point forecast."""
    return plain(name) in POINT_NAMES + _OBSERVED_NAMES


def is_stated(name: str) -> bool:
    """Whether the name alone shows a point or a quantile."""
    return is_point_name(name) or quantile_of(name) is not None


def quantile_of(name: str) -> Quantile | None:
    """What a column's name states, if it is a quantile's."""
    spelling = f"{percent[1]}%" if (percent := _PERCENT_FROM_R.fullmatch(name)) else plain(name)
    for pattern in _QUANTILE_PATTERNS:
        if match := pattern.fullmatch(spelling):
            parts = match.groupdict()
            level = as_level(_stated_level(parts))
            return Quantile(parts["model"] or "", level, "side" in parts) if 0 < level < 1 else None
    return None


def _stated_level(parts: dict[str, str]) -> float:
    match parts:
        case {"width": text, "side": side}:
            width = float(text) if float(text) < 1 else float(text) / 100
            return 0.5 - width / 2 if side.startswith("lo") else 0.5 + width / 2
        case {"percent": text}:
            return float(text) / 100
        case {"decimals": text}:
            return float(f"0.{text}")
        case {"fraction": text}:
            return float(text.replace("_", "-"))
    return 0.5


def levels_of(labels: Iterable[str], task: str | None = None) -> dict[float, str]:
    """Level -> label, for labels that must all be quantiles'."""
    levels: dict[float, str] = {}
    ends = []
    for label in labels:
        if (quantile := quantile_of(label)) is None:
            raise fault("a quantile's level must lie strictly between 0 and 1, such as 0.1.", task=task, column=label)
        if levels.setdefault(quantile.level, label) != label:
            raise fault(f"it gives the same quantile as {quoted(levels[quantile.level])}.", task=task, column=label)
        if quantile.is_interval_end:
            ends.append(quantile.level)
    bare = [level for level, label in levels.items() if _BARE_NUMBER.fullmatch(plain(label))]
    if len(bare) > 1 and max(bare) < 0.1:
        _refuse_unclear([levels[level] for level in bare], "percentiles, deciles or quartiles", task)
    # Ends of one interval lie equally far from the median.
    is_paired = len({round(abs(level - 0.5), 6) for level in ends}) < len(ends)
    if ends and min(ends) < 0.5 < max(ends) and not is_paired:
        _refuse_unclear([levels[level] for level in ends], "intervals' widths or quantiles' levels", task)
    return levels


def _refuse_unclear(labels: list[str], readings: str, task: str | None) -> NoReturn:
    problem = (
        f"the numbers in {quoted_list(labels)} could be {readings}. Name each quantile by its level, as in 'q0.1'."
    )
    raise fault(problem, task=task, column=labels[0])


@dataclass
class ModelColumns:
    points: list[str] = field(default_factory=list)
    quantiles: list[str] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)

    def outputs(self) -> Outputs:
        """The columns of its point, quantiles and samples."""
        return Outputs(self.points[0] if self.points else None, levels_of(self.quantiles), self.samples)


def group_by_model(names: Iterable[str]) -> dict[str, ModelColumns]:
    """Columns of numbers by the model that their names state. Those that state none are under ""."""
    models: dict[str, ModelColumns] = defaultdict(ModelColumns)
    samples = {name: _SAMPLE_PATTERN.fullmatch(plain(name)) for name in names}
    # GluonTS numbers its samples from 0.
    numbered = {name for name in samples if name.isdecimal()}
    if len(numbered) > 2 and numbered == set(map(str, range(len(numbered)))):
        samples |= {name: _SAMPLE_PATTERN.fullmatch(f"s{name}") for name in numbered}
    # Alone, "S4" is a model and no sample.
    has_samples = sum(sample is not None for sample in samples.values()) > 1
    for name, sample in samples.items():
        if quantile := quantile_of(name):
            models[quantile.model].quantiles.append(name)
        elif sample and has_samples:
            models[sample["model"] or ""].samples.append(name)
        else:
            models["" if plain(name) in POINT_NAMES else plain(name)].points.append(name)
    return dict(models)


def choose_outputs(names: Sequence[str], column: str | None) -> Outputs:
    """The outputs of the one model among the columns `names`, or of the one that `column` picks."""
    models = group_by_model(names)
    unnamed = models.pop("", ModelColumns())
    choices = unnamed.points + [columns.points[0] if columns.points else model for model, columns in models.items()]
    if column is not None:
        model, point = plain(column), [name for name in names if plain(name) == plain(column)]
        if model not in models and not point:
            raise fault(f"the file has no such forecast column. It has {quoted_list(choices or names)}.", column=column)
        if quantile := quantile_of(column):
            model = quantile.model
    else:
        # A column that may hold observations gives way only to one whose name or quantiles show a forecast.
        plainly = [model for model, columns in models.items() if columns.quantiles or columns.samples]
        observed = [model for model in _OBSERVED_NAMES if model in models and model not in plainly]
        candidates = [model for model in models if model not in observed or not (plainly or unnamed.points)]
        point = sorted(unnamed.points, key=lambda name: POINT_NAMES.index(plain(name)))[:1]
        rivals = len(unnamed.points) + ("value" in models) if point else len(candidates)
        if rivals > 1 and not (point and plain(point[0]).startswith("point")):
            raise fault(f"there are several forecasts, or columns that could be: {quoted_list(choices)}. {CHOOSE_ONE}")
        model = candidates[0] if candidates and not point else ""
        if point and len(candidates) == 1 and not (models[candidates[0]].points or unnamed.quantiles):
            model = candidates[0]  # "mean" beside "y_q0.1"
    chosen = models.get(model, unnamed)
    if len(chosen.points) > 1 and len({plain(name) for name in chosen.points}) < len(chosen.points):
        raise fault("the file has two columns of this name.", column=chosen.points[-1])
    # Quantiles that name no model go with a named one only if no other forecast could own them.
    shared = unnamed if not unnamed.points else ModelColumns()
    return ModelColumns(
        point or chosen.points, chosen.quantiles or shared.quantiles, chosen.samples or shared.samples
    ).outputs()
