"""How contexts and a horizon are handed to a user's code."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final, Literal, Self, get_args

from stresscast.adapters.outputs import FrameReader, is_frame
from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_domain.wording import refuse_unknown
from stresscast_forecasters.interface import Background
from stresscast_forecasters.outputs import read_forecast

# arrays: [n, step], with a channel axis only if there are several. univariate: always [n, step], a row per channel.
# multivariate: always [n, step, channel]. The rest are long data frames with that library's column names.
Inputs = Literal["arrays", "univariate", "multivariate", "nixtla", "autogluon", "chronos"]

_FRAME_STYLES: Final = ("nixtla", "autogluon", "chronos")
_HORIZON_NAMES = {"horizon", "h", "H", "forecast_horizon", "prediction_length", "pred_len", "steps", "n_steps"}
_FRAME_NAMES = {"df", "frame", "data_frame", "dataframe"}
_FITTING_NAMES = {"fit", "fit_predict", "partial_fit", "train", "backward"}


@dataclass(frozen=True)
class Method:
    """A user's callable, with what its signature says about calling it."""

    function: Callable[..., Any]
    inputs: Inputs
    wants_polars: bool = False
    # None if it takes no horizon, "" if that is its second argument, else the keyword.
    horizon_keyword: str | None = ""
    frames: FrameReader = field(default_factory=FrameReader)

    @classmethod
    def of(cls, function: Callable[..., Any], inputs: Inputs | None) -> Self:
        """Read from a callable's signature how to call it, or refuse one that needs more than it would get."""
        refuse_unknown(inputs or "arrays", get_args(Inputs), "form of inputs")
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Compiled functions often have no signature.
            return cls(function, inputs or "arrays")
        if not parameters or parameters[0].name in _HORIZON_NAMES:
            raise InvalidInputError(
                f"{getattr(function, '__qualname__', 'The model')} does not take the contexts first. Wrap the model "
                "in a function forecast(contexts, horizon), or forecast(df, horizon) for a data frame."
            )
        first, *others = parameters
        annotation = str(first.annotation)
        keyword = _horizon_keyword(first, others)
        supplied = others[0].name if keyword == "" and others else keyword
        unfilled = [other.name for other in others if _is_required(other) and other.name != supplied]
        # A decorator may fill in what the signature under it asks for.
        if unfilled and not hasattr(function, "__wrapped__"):
            raise InvalidInputError(
                f"{getattr(function, '__qualname__', 'The model')} also needs {', '.join(unfilled)}, and gets only "
                "the contexts and the horizon. Give it a default, or wrap it in forecast(contexts, horizon)."
            )
        takes_frame = "DataFrame" in annotation or first.name in _FRAME_NAMES
        return cls(
            function,
            inputs or ("nixtla" if takes_frame else "arrays"),
            wants_polars=_names_polars_alone(annotation),
            horizon_keyword=keyword,
        )

    @property
    def takes_horizon(self) -> bool:
        """Whether the callable is told the horizon."""
        return self.horizon_keyword is not None

    @property
    def may_fit(self) -> bool:
        """Whether it looks as if it trains something: it takes a data frame, or its code calls `fit` or the like."""
        code = getattr(inspect.unwrap(getattr(self.function, "func", self.function)), "__code__", None)
        return self.inputs in _FRAME_STYLES or bool(code and _FITTING_NAMES.intersection(code.co_names))

    def call(self, data: Any, horizon: int) -> Any:
        """Call it on `data`, with the horizon if it takes one."""
        if self.horizon_keyword is None:
            return self.function(data)
        if self.horizon_keyword:
            return self.function(data, **{self.horizon_keyword: horizon})
        return self.function(data, horizon)

    def present(self, series: Floats, background: Background) -> Any:
        """`series[n, step, channel]` in the form that the callable takes."""
        if self.inputs not in _FRAME_STYLES:
            return series[..., 0] if series.shape[2] == 1 and self.inputs != "multivariate" else series
        from stresscast_formats import contexts_frame

        frame = contexts_frame(series, style=self.inputs, calendar=background.calendar, starts=background.starts)
        return frame if self.wants_polars else frame.to_pandas()

    def predict(self, contexts: Floats, horizon: int, background: Background) -> Forecast:
        """Call the function on `contexts[n, step, channel]`, and read what it returns."""
        count, steps, channels = contexts.shape
        if self.inputs == "univariate" and channels > 1:
            rows = self.predict(contexts.swapaxes(1, 2).reshape(-1, steps, 1), horizon, Background())
            return join_channels(rows, count)
        output = self.call(self.present(contexts, background), horizon)
        # A model that got arrays knows no ids, so a frame from it is only an array with labels.
        if self.inputs in _FRAME_STYLES and is_frame(output):
            return self.frames.read(output, contexts, horizon, background)
        if isinstance(output, list | tuple) and output and hasattr(output[0], "all_values"):
            from stresscast.adapters.libraries.darts import read_series

            output = read_series(output)
        return read_forecast(
            output,
            contexts,
            horizon,
            may_be_longer=not self.takes_horizon,
            may_be_single=background.one_channel_suffices,
        )


def join_channels(rows: Forecast, count: int) -> Forecast:
    """Turn a forecast with a row for each channel of each of `count` contexts into one with a channel axis."""
    return rows.map(lambda values: values.reshape(count, -1, values.shape[1]).swapaxes(1, 2))


def _names_polars_alone(annotation: str) -> bool:
    """A parameter that takes either kind of frame gets pandas, which every library handles best."""
    return bool(re.search(r"polars|\bpl[._]", annotation)) and not re.search(r"pandas|\bpd\.", annotation)


def _horizon_keyword(first: inspect.Parameter, others: list[inspect.Parameter]) -> str | None:
    for parameter in others:
        if parameter.name in _HORIZON_NAMES and parameter.kind is not parameter.POSITIONAL_ONLY:
            return parameter.name
    if first.kind is first.VAR_POSITIONAL:
        return ""
    # An optional second argument by another name, such as a mask, is not the horizon. Nor is scikit-learn's y.
    second = others[0] if others else None
    is_horizon = second and second.name != "y" and _is_required(second) and second.kind <= second.POSITIONAL_OR_KEYWORD
    return "" if is_horizon else None


def _is_required(parameter: inspect.Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic
