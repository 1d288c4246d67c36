"""Forecasts as JSON: {"model", "forecasts": [{"id", "point", "quantiles": {"0.1": [...]}, "samples": [...]}]}."""

import re
from typing import Any

import msgspec
import numpy as np

from stresscast_domain.arrays import Floats, Tasks
from stresscast_domain.errors import TooLargeError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_formats.forecasts.assembly import Block, Contents, Outputs, add_block, position_of, wrong_length
from stresscast_formats.forecasts.names import levels_of
from stresscast_formats.limits import MAX_LEVELS, Limits
from stresscast_formats.media import check_choice
from stresscast_formats.messages import cause, counted, fault, listed, printable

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


class _Body(msgspec.Struct):
    forecasts: list[_Entry]
    model: str | None = None
    protocol: str | None = None
    point: str | None = None


_BODY = msgspec.json.Decoder(_Body)
_SAMPLES = msgspec.json.Decoder(list[msgspec.Raw] | None)
_LEADS = msgspec.json.Decoder(list[float])
_LEADS_BY_CHANNEL = msgspec.json.Decoder(list[list[float]])
_NESTED = re.compile(rb"\[\s*+\[")
_NOT_FINITE = re.compile(rb"(?<=[\[,\s])(?:NaN|-?Infinity)(?=\s*+[,\]])")
_NO_NUMBER = re.compile(rb"null|\{\}")
_FOUND = {
    "`object`": "NaN, infinity or an object",
    "`str`": "text",
    "`null`": "null",
    "`bool`": "true or false",
    "`array`": "a list in it",
    "`float`": "a lone number",
    "`int`": "a lone number",
}
# Longer than any honest array of one task, which may therefore be decoded before it is measured.
_MAX_COMMAS_IN_ARRAY = 1 << 20


def read_json(data: bytes, tasks: Tasks, limits: Limits) -> Contents:
    body = _decode_body(data, tasks, limits)
    if not body.forecasts:
        raise fault("the list of forecasts is empty, and every task needs one.", task=tasks.ids[0], lead=1)
    protocol, point = _declared("protocol", body.protocol, ModelProtocol), _declared("point", body.point, PointKind)
    first = body.forecasts[0]
    outputs = _outputs(first)
    blocks: dict[int, Block] = {}
    for entry in body.forecasts:
        position = position_of(tasks, entry.id)
        channels = int(tasks.channels[position])
        rows = slice(tasks.first_rows[position], tasks.first_rows[position] + channels)
        block, arrays = None, _arrays(entry, first, outputs)
        # A task with a gap may have no finite forecast, and then counts as left out.
        if tasks.has_gap[position] and any(_NO_NUMBER.search(memoryview(raw)) for _, raw in arrays):
            continue
        for index, (name, raw) in enumerate(arrays):
            values = _decode_array(raw, channels, entry.id, name)
            length = values.shape[1]
            if block is None:
                if length not in tasks.horizons:
                    raise wrong_length(tasks, entry.id, length, name)
                if length not in blocks:
                    add_block(blocks, length, tasks, outputs, limits)
                block = blocks[length]
                if block.given[rows.start]:
                    raise fault(f"the task is repeated at horizon {length}.", task=entry.id, lead=1)
                block.given[rows] = True
            if length != (horizon := block.values.shape[2]):
                problem = f"it has {counted(length, 'lead')}, and '{outputs.names[0]}' has {horizon}."
                raise fault(problem, task=entry.id, lead=min(length, horizon) + 1, column=name)
            block.values[index, rows] = values
    return Contents(outputs, blocks, {"id": "id"}, model=body.model, protocol=protocol, point=point)


def _declared(field: str, value: str | None, choices: Any) -> Any:
    if value is not None:
        check_choice(field, value := value.lower(), choices)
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
            return _BODY.decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, which JSON lacks. As {} they are refused with their task and lead.
            limits.reserve(2 * len(data))
            return _BODY.decode(_NOT_FINITE.sub(lambda word: b"{}".ljust(len(word[0])), data))
    except msgspec.ValidationError as error:
        raise fault(f"the JSON has the wrong shape: {cause(error)}. {_SHAPE}") from error
    except (msgspec.DecodeError, RecursionError) as error:
        offset = re.search(r"byte (\d+)", str(error))
        line = f" on line {len(data[: int(offset[1]) + 1].splitlines()):,}" if offset else ""
        raise fault(f"the file is not valid JSON{line}: {cause(error)}.") from error


def _outputs(entry: _Entry) -> Outputs:
    point = None if entry.point == _ABSENT else "point"
    samples = [f"samples[{index}]" for index in range(len(_samples(entry)))]
    if point is None and not entry.quantiles and not samples:
        raise fault(f"the forecast is missing. {_SHAPE}", task=entry.id, lead=1, column="point")
    return Outputs(point, levels_of(entry.quantiles or (), entry.id), samples)


def _samples(entry: _Entry) -> list[msgspec.Raw]:
    _check_length(entry.samples, entry.id)
    try:
        return _SAMPLES.decode(entry.samples) or []
    except msgspec.ValidationError as error:
        raise fault("expected a list of sampled forecasts.", task=entry.id, column="samples") from error


def _check_length(raw: msgspec.Raw, task: str) -> None:
    if len(raw) > _MAX_COMMAS_IN_ARRAY and bytes(raw).count(b",") > _MAX_COMMAS_IN_ARRAY:
        raise TooLargeError(f"An array passes the limit of {_MAX_COMMAS_IN_ARRAY:,} values.", task=printable(task))


def _arrays(entry: _Entry, first: _Entry, outputs: Outputs) -> list[tuple[str, msgspec.Raw]]:
    """The entry's arrays in the order of `outputs`, which are the first entry's."""
    quantiles, samples = entry.quantiles or {}, _samples(entry)
    own = outputs
    if (
        quantiles.keys() != (first.quantiles or {}).keys()
        or len(samples) != len(outputs.samples)
        or (entry.point == _ABSENT) != (outputs.point is None)
    ):
        own = _outputs(entry)
        if (own.point, own.levels, own.samples) != (outputs.point, outputs.levels, outputs.samples):
            problem = f"it gives {listed(own.names)}, but the first task gives {listed(outputs.names)}."
            raise fault(problem, task=entry.id, column=min(set(own.names) ^ set(outputs.names)))
    arrays = [*([entry.point] if own.point else []), *(quantiles[own.quantiles[level]] for level in own.levels)]
    return list(zip(own.names, arrays + samples, strict=True))


def _decode_array(raw: msgspec.Raw, channels: int, task: str, name: str) -> Floats:
    """`[channel, lead]` from JSON's `[lead]` or `[lead][channel]`."""
    _check_length(raw, task)
    nested = _NESTED.match(memoryview(raw)) is not None
    shape = f"the task has {counted(channels, 'channel')}, so each lead needs a list of that many numbers"
    if channels > 1 and not nested:
        raise fault(f"{shape}.", task=task, lead=1, column=name)
    try:
        leads: list[Any] = (_LEADS_BY_CHANNEL if nested else _LEADS).decode(raw)
    except msgspec.ValidationError as error:
        complaint, _, path = str(error).partition(" - at `$[")
        lead = int(path.partition("]")[0]) + 1 if path else None
        found = _FOUND.get(complaint.rpartition("got ")[2], "a number out of range")
        problem = f"expected a list of finite numbers, and found {found}."
        raise fault(problem, task=task, lead=lead, column=name) from error
    if not nested:
        return np.fromiter(leads, np.float64, len(leads))[None]
    for lead, values in enumerate(leads, 1):
        if len(values) != channels:
            raise fault(f"{shape}, not {len(values)}.", task=task, lead=lead, column=name)
    return np.array(leads).T
