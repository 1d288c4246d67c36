"""Forecasts as JSON: {"model", "forecasts": [{"id", "point", "quantiles": {"0.1": [...]}, "samples": [...]}]}."""

import re
from typing import Any, get_args

import msgspec
import numpy as np

from stresscast_domain.arrays import Floats, Tasks
from stresscast_domain.errors import TooLargeError
from stresscast_domain.forecast import MAX_LEVELS
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.wording import counted, excerpt, refuse_unknown
from stresscast_formats.forecasts.assembly import Contents, Outputs, position_of
from stresscast_formats.forecasts.names import levels_of
from stresscast_formats.limits import Limits
from stresscast_formats.messages import cause, fault, quoted_list

_ABSENT = msgspec.Raw(b"null")
_SHAPE = 'Send {"model": "name", "forecasts": [{"id": "...", "point": [...]}]}.'


# Arrays stay undecoded until their task is known, so errors can name it and only one is Python floats at a time.
# Unknown fields are refused, since a misspelt "quantiles" would otherwise be dropped without a word.
class _Entry(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str
    point: msgspec.Raw = _ABSENT
    quantiles: dict[str, msgspec.Raw] | None = None
    samples: msgspec.Raw = _ABSENT
    # A client may send each task back with its forecast added.
    context: msgspec.Raw = _ABSENT
    horizon: msgspec.Raw = _ABSENT
    group: msgspec.Raw = _ABSENT
    history: msgspec.Raw = _ABSENT
    start: msgspec.Raw = _ABSENT


class _Body(msgspec.Struct):
    forecasts: list[_Entry]
    model: str | None = None
    protocol: str | None = None
    point: str | None = None


_SAMPLES = msgspec.json.Decoder(list[msgspec.Raw] | None)
_LEADS = msgspec.json.Decoder(list[float])
_LEADS_BY_CHANNEL = msgspec.json.Decoder(list[list[float] | float])
_NESTED = re.compile(rb"\[\s*+\[")
_NOT_FINITE = re.compile(rb"(?<=[\[,\s])(?:NaN|-?Infinity)(?=\s*+[,\]])")
_NO_NUMBER = re.compile(rb"null|\{\}")
# Longer than any honest array of one task, which may therefore be decoded before it is measured.
_MAX_COMMAS_IN_ARRAY = 1 << 20


def read_json(data: bytes, tasks: Tasks, limits: Limits) -> Contents:
    """The forecasts in a JSON file."""
    body = _decode_body(data, tasks, limits)
    if not body.forecasts:
        raise fault("the list of forecasts is empty, and every task needs one.", task=tasks.ids[0], lead=1)
    outputs = _outputs(body.forecasts[0], first := _arrays(body.forecasts[0]))
    protocol, point = _declared("protocol", body.protocol, ModelProtocol), _declared("point", body.point, PointKind)
    contents = Contents(tasks, limits, outputs, {"id": "id"}, model=body.model, protocol=protocol, point=point)
    for entry in body.forecasts:
        position, arrays = position_of(tasks, entry.id), _arrays(entry)
        own = outputs if arrays.keys() == first.keys() else _outputs(entry, arrays)
        if (own.point, own.levels, own.samples) != (outputs.point, outputs.levels, outputs.samples):
            problem = f"it gives {quoted_list(own.names)}, but the first task gives {quoted_list(outputs.names)}."
            raise fault(problem, task=entry.id, column=min(set(own.names) ^ set(outputs.names)))
        # A task with a gap may have no finite forecast, and then counts as left out.
        if tasks.has_gap[position] and any(_NO_NUMBER.search(memoryview(raw)) for raw in arrays.values()):
            continue
        for index, name in enumerate(own.names):
            values = _decode_array(arrays[name], tasks.channels[position], entry.id, name)
            if index == 0:
                place = contents.claim(position, horizon := values.shape[1], name)
            if (length := values.shape[1]) != horizon:
                problem = f"it has {counted(length, 'lead')}, and '{own.names[0]}' has {horizon}."
                raise fault(problem, task=entry.id, lead=min(length, horizon) + 1, column=name)
            place[index] = values
    return contents


def _declared(field: str, value: str | None, choices: Any) -> Any:
    if value is not None:
        refuse_unknown(value := value.lower(), get_args(choices), field)
    return value


def _decode_body(data: bytes, tasks: Tasks, limits: Limits) -> _Body:
    if len(data) > limits.cells:
        limits.check_cells(data.count(b","))
    max_fields = 100_000 + (MAX_LEVELS + 8) * len(tasks.ids) * len(tasks.horizons)
    if (fields := data.count(b":")) > max_fields:
        raise TooLargeError(f"The JSON has more fields than the limit for this batch, which is {max_fields:,}.")
    limits.reserve(200 * fields)
    try:
        try:
            return msgspec.json.decode(data, type=_Body)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, which JSON lacks. As {} they are refused with their task and lead.
            limits.reserve(2 * len(data))
            return msgspec.json.decode(_NOT_FINITE.sub(lambda word: b"{}".ljust(len(word[0])), data), type=_Body)
    except msgspec.ValidationError as error:
        raise fault(f"the JSON has the wrong shape: {cause(error)}. {_SHAPE}") from error
    except (msgspec.DecodeError, RecursionError) as error:
        offset = re.search(r"byte (\d+)", str(error))
        line = f" on line {len(data[: int(offset[1]) + 1].splitlines()):,}" if offset else ""
        raise fault(f"the file is not valid JSON{line}: {cause(error)}.") from error


def _arrays(entry: _Entry) -> dict[str, msgspec.Raw]:
    samples = _decode(entry.samples, _SAMPLES, entry.id, "samples") or []
    point = {} if entry.point == _ABSENT else {"point": entry.point}
    return point | (entry.quantiles or {}) | {f"samples[{at}]": sample for at, sample in enumerate(samples)}


def _outputs(entry: _Entry, arrays: dict[str, msgspec.Raw]) -> Outputs:
    if not arrays:
        raise fault(f"the forecast is missing. {_SHAPE}", task=entry.id, lead=1, column="point")
    samples = [name for name in arrays if name.startswith("samples[")]
    return Outputs("point" if "point" in arrays else None, levels_of(entry.quantiles or (), entry.id), samples)


def _decode_array(raw: msgspec.Raw, channels: int, task: str, name: str) -> Floats:
    """`[channel, lead]` from JSON's `[lead]` or `[lead][channel]`."""
    if channels == 1 and not _NESTED.match(memoryview(raw)):
        return np.fromiter(leads := _decode(raw, _LEADS, task, name), np.float64, len(leads))[None]
    for lead, values in enumerate(leads := _decode(raw, _LEADS_BY_CHANNEL, task, name), 1):
        if isinstance(values, float) or len(values) != channels:
            problem = f"the task has {counted(channels, 'channel')}, so each lead needs a list of that many numbers."
            raise fault(problem, task=task, lead=lead, column=name)
    return np.array(leads).reshape(-1, channels).T


def _decode(raw: msgspec.Raw, decoder: msgspec.json.Decoder[Any], task: str, name: str) -> Any:
    if len(raw) > _MAX_COMMAS_IN_ARRAY and bytes(raw).count(b",") > _MAX_COMMAS_IN_ARRAY:
        raise TooLargeError(f"An array passes the limit of {_MAX_COMMAS_IN_ARRAY:,} values.", task=excerpt(task))
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError as error:
        lead = int(path[1]) + 1 if (path := re.search(r"\$\[(\d+)", str(error))) else None
        problem = "expected a list of finite numbers. NaN, infinity, null, true and quoted numbers do not count."
        raise fault(problem, task=task, lead=lead, column=name) from error
