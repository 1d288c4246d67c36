"""The check that an uploaded ONNX model passes before it is stored. Nothing in it is run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from stresscast_domain.errors import TooLargeError
from stresscast_domain.onnx_packages import require_onnx_packages
from stresscast_formats.limits import MAX_MODEL_BYTES, Reserve, reserve_nothing
from stresscast_formats.media import decoding
from stresscast_formats.messages import fault, listed, quoted
from stresscast_formats.onnx_versions import runtime_versions

if TYPE_CHECKING:
    import onnx

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_MAX_PARTS = 2_000_000
_SIGNATURE = "The model must take contexts [batch, step] or [batch, step, channel], and optionally an int64 'horizon'."


def check_onnx(data: bytes, *, reserve: Reserve = reserve_nothing) -> None:
    """Refuse a model that could reach outside its own bytes, lacks a forecaster's signature or is too new to load.

    Without onnx or onnxruntime, this raises UnavailableError.
    """
    require_onnx_packages("onnx", "onnxruntime")
    import onnx

    if len(data) > MAX_MODEL_BYTES:
        raise TooLargeError(f"The model has {len(data):,} bytes, and the limit is {MAX_MODEL_BYTES:,}.")
    with decoding("an ONNX model"):
        reserve(_parsed_size(memoryview(data), onnx.ModelProto.DESCRIPTOR))
        model = onnx.load_model_from_string(data)
        if not model.graph.output:
            raise fault("the file is not an ONNX model, or its graph has no output.")
        functions = {(function.domain, function.name) for function in model.functions}
        # Walking every message, rather than the known places, reaches subgraphs, functions and attributes alike.
        for part in _parts(model):
            if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
                raise fault(f"the tensor {quoted(part.name)} is external data. Save the model as one file.")
            if isinstance(part, onnx.NodeProto | onnx.FunctionProto):
                _check_operator(part, functions)
        _check_signature(model.graph)
        _check_versions(model)


def _check_versions(model: "onnx.ModelProto") -> None:
    runtime = runtime_versions()
    upgrade = "or upgrade onnxruntime where the model is checked and run"
    if model.ir_version > runtime.ir:
        raise fault(
            f"the model has IR version {model.ir_version}, and onnxruntime {runtime.release} loads up to {runtime.ir}. "
            f"Set model.ir_version = {runtime.ir} before saving it, {upgrade}."
        )
    for opset in (opset for owner in (model, *model.functions) for opset in owner.opset_import):
        domain = opset.domain or "ai.onnx"
        if opset.version > (newest := runtime.opsets.get(domain, opset.version)):
            raise fault(
                f"the model uses opset {opset.version} of {domain}, and onnxruntime {runtime.release} loads up to "
                f"{newest}. Export it with opset {newest} or lower, {upgrade}."
            )


def _parsed_size(model: memoryview, descriptor: Any) -> int:
    """The most bytes that an encoded model takes once parsed: two bytes of empty node would parse into a hundred."""
    size, parts = len(model), 0
    for field, length in _fields(model, descriptor):
        if (parts := parts + 1) > _MAX_PARTS:
            raise TooLargeError(
                f"The model has more than the limit of {_MAX_PARTS:,} fields outside its tensors' data."
            )
        # A packed whole number of one byte takes eight, in an array that doubles as it grows.
        is_packed = field is not None and field.type in (field.TYPE_INT32, field.TYPE_INT64, field.TYPE_UINT64)
        size += 200 + (24 * length if is_packed else 0)
    return size


def _fields(message: memoryview, descriptor: Any) -> Iterator[tuple[Any, int]]:
    """Every field of an encoded message, at any depth, with the length of its contents."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        field, length = descriptor.fields_by_number.get(tag >> 3), 0
        if tag & 7 == 0:
            _, position = _varint(message, position)
        elif tag & 7 == 2:
            length, position = _varint(message, position)
            if field is not None and field.message_type is not None:
                yield from _fields(message[position : position + length], field.message_type)
        elif tag & 7 in (1, 5):
            position += 8 if tag & 7 == 1 else 4
        else:
            raise fault("the file is not an ONNX model.")
        yield field, min(length, len(message))
        position += length


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, position + index + 1
    raise fault("the file is not an ONNX model, or is cut short.")


def _parts(message: Any) -> Iterator[Any]:
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None and (field.is_repeated or message.HasField(field.name)):
            value = getattr(message, field.name)
            for child in value if field.is_repeated else [value]:
                yield from _parts(child)


def _check_operator(part: "onnx.NodeProto | onnx.FunctionProto", functions: set[tuple[str, str]]) -> None:
    import onnx

    name = part.name if isinstance(part, onnx.FunctionProto) else part.op_type
    # The runtime would run its own extension of the same name, not the function that stands in for it.
    is_local = (part.domain, name) in functions and part.domain not in _STANDARD_DOMAINS
    is_local &= not part.domain.startswith(("com.microsoft", "com.ms.", "ai.onnx", "org.pytorch"))
    is_standard = part.domain in _STANDARD_DOMAINS and (onnx.defs.has(name) or onnx.defs.has(name, "ai.onnx.ml"))
    if not (is_local or is_standard):
        raise fault(
            f"{quoted(f'{part.domain}::{name}')} is a custom operator. Export with standard ONNX operators only."
        )


def _check_signature(graph: "onnx.GraphProto") -> None:
    from onnx import TensorProto

    weights = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value.type.tensor_type for value in graph.input if value.name not in weights}
    horizon = inputs.pop("horizon", None)
    if len(inputs) != 1 or (horizon is not None and horizon.elem_type != TensorProto.INT64):
        raise fault(f"its inputs are {listed([value.name for value in graph.input]) or 'none'}. {_SIGNATURE}")
    ((name, contexts),) = inputs.items()
    if contexts.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE) or len(contexts.shape.dim) not in (2, 3):
        raise fault(f"the input {quoted(name)} is not float32 or float64 with two or three axes. {_SIGNATURE}")
