"""What forecasting libraries call their outputs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from stresscast_formats.forecasts.assembly import Outputs
from stresscast_formats.messages import fault, listed, quoted
from stresscast_formats.naming import plain

# In order of preference, where a file has several.
POINT_NAMES = (
    *("point", "point_forecast", "mean", "prediction", "predictions", "forecast", "forecasts"),
    *("yhat", "y_hat", "y_pred", "pred"),
)
# These often hold observations, so they are taken for the forecast only when nothing else can be.
_LAST_RESORT_NAMES = ("value", "y", "target")

_MODEL = r"(?:(?P<model>.+?)_)??"
_FRACTION = r"(?P<fraction>0?\.\d+)"
_PERCENT = r"(?P<percent>\d{1,2}(?:\.\d+)?)"
_WIDTH = r"(?P<width>\d{1,2}(?:\.\d+)?)"
_QUANTILE_PATTERNS = [
    re.compile(_MODEL + pattern)
    for pattern in (
        rf"(?P<side>lo|hi|lower|upper)_?{_WIDTH}%?",  # M-lo-80, Lo 80
        rf"{_WIDTH}%?_(?P<side>lower|upper)",  # 80%_lower
        rf"(?:(?:ql|q|quantile|p|x)_?)?{_FRACTION}",  # 0.1, M_ql0.1, y_q0.100, and R's X0.1
        rf"(?:q|quantile|p)_?{_PERCENT}",  # M-q-10, p90
        rf"{_PERCENT}%",
        "median",
    )
]
_SAMPLE_PATTERN = re.compile(_MODEL + r"(?:s|sample|draw)_?\d+")


def is_point_name(name: str) -> bool:
    return plain(name) in POINT_NAMES + _LAST_RESORT_NAMES


def quantile_of(name: str) -> tuple[str, float] | None:
    """The model (perhaps "") and level that a column's name states, if it is a quantile's."""
    for pattern in _QUANTILE_PATTERNS:
        if match := pattern.fullmatch(plain(name)):
            parts = match.groupdict()
            if "width" in parts:
                level = 0.5 + float(parts["width"]) / (-200 if parts["side"].startswith("lo") else 200)
            else:
                level = float(parts["percent"]) / 100 if "percent" in parts else float(parts.get("fraction", 0.5))
            return (parts["model"] or "", round(level, 10)) if 0 < round(level, 10) < 1 else None
    return None


def levels_of(labels: Iterable[str], task: str | None = None) -> dict[float, str]:
    """Level -> label, for labels that must all be quantiles'."""
    levels: dict[float, str] = {}
    for label in labels:
        if (quantile := quantile_of(label)) is None:
            raise fault("a quantile's level must lie strictly between 0 and 1, such as 0.1.", task=task, column=label)
        if levels.setdefault(quantile[1], label) != label:
            raise fault(f"it gives the same quantile as {quoted(levels[quantile[1]])}.", task=task, column=label)
    return levels


@dataclass
class ModelColumns:
    points: list[str] = field(default_factory=list)
    quantiles: list[str] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)

    def outputs(self) -> Outputs:
        return Outputs(self.points[0] if self.points else None, levels_of(self.quantiles), self.samples)


def group_by_model(names: Iterable[str]) -> dict[str, ModelColumns]:
    """Columns of numbers by the model that their names state. Those that state none are under ""."""
    models: dict[str, ModelColumns] = defaultdict(ModelColumns)
    samples = {name: _SAMPLE_PATTERN.fullmatch(plain(name)) for name in names}
    # Alone, "S4" is a model and no sample.
    has_samples = sum(sample is not None for sample in samples.values()) > 1
    for name, sample in samples.items():
        if quantile := quantile_of(name):
            models[quantile[0]].quantiles.append(name)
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
            raise fault(f"the file has no such forecast column. It has {listed(choices or names)}.", column=column)
        if quantile := quantile_of(column):
            model = quantile[0]
    else:
        observed = [model for model in _LAST_RESORT_NAMES if model in models and not models[model].quantiles]
        candidates = [model for model in models if model not in observed] or observed
        explicit = [name for name in unnamed.points if plain(name) in POINT_NAMES[:3]]
        point = sorted(explicit or unnamed.points, key=lambda name: POINT_NAMES.index(plain(name)))[:1]
        if not explicit and len(unnamed.points) + (0 if point else len(candidates)) > 1:
            raise fault(f"the file has several forecasts: {listed(choices)}. Say which with the 'column' option.")
        model = candidates[0] if candidates and not point else ""
        if point and len(candidates) == 1 and not models[candidates[0]].points:
            model = candidates[0]  # "mean" beside "y_q0.1"
    chosen = models.get(model, unnamed)
    if len(chosen.points) > 1 and len({plain(name) for name in chosen.points}) < len(chosen.points):
        raise fault("the file has two columns of this name.", column=chosen.points[-1])
    # Quantiles that name no model go with a named one only if no other forecast could own them.
    shared = unnamed if not unnamed.points else ModelColumns()
    return ModelColumns(
        point or chosen.points, chosen.quantiles or shared.quantiles, chosen.samples or shared.samples
    ).outputs()
