"""The check that an uploaded ONNX model passes before it is stored. Nothing in it is run."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from stresscast_domain.errors import TooLargeError, UnavailableError
from stresscast_domain.onnx_packages import require_onnx_packages
from stresscast_formats.confined import call_confined
from stresscast_formats.limits import MAX_MODEL_BYTES, Limits, Reserve, reserve_nothing
from stresscast_formats.messages import cause, fault, quoted, quoted_list

if TYPE_CHECKING:
    import onnx

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_MAX_PARTS = 2_000_000
_SIGNATURE = "The model must take contexts [batch, step] or [batch, step, channel], and optionally an int64 'horizon'."
# Versions that every onnxruntime loads: of the IR, and of each domain's opset.
_OLD_VERSIONS = {"ir": 7, "ai.onnx": 13, "ai.onnx.ml": 1}
_LAST_TRIED = 200


def check_onnx(data: bytes, *, reserve: Reserve = reserve_nothing) -> None:
    """Refuse a model that could reach outside its own bytes, lacks a forecaster's signature or is too new to load.

    It is parsed in a confined process, since two bytes of empty node parse into a hundred.
    Without onnx or onnxruntime, this raises UnavailableError.
    """
    require_onnx_packages("onnx", "onnxruntime")
    if len(data) > MAX_MODEL_BYTES:
        raise TooLargeError(f"The model has {len(data):,} bytes, and the limit is {MAX_MODEL_BYTES:,}.")
    call_confined("ONNX", _check_model, data, Limits(cells=len(data) // 8, reserve=reserve))


def _check_model(data: bytes, limits: Limits) -> None:
    import onnx

    limits.reserve(2 * len(data))
    model = onnx.load_model_from_string(data)
    functions = {(function.domain, function.name) for function in model.functions}
    # Walking every message, rather than the known places, reaches subgraphs, functions and attributes alike.
    for number, part in enumerate(_parts(model)):
        if number == _MAX_PARTS:
            raise TooLargeError(f"The model has more than the limit of {_MAX_PARTS:,} nodes, tensors and other parts.")
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise fault(f"the tensor {quoted(part.name)} is external data. Save the model as one file.")
        if isinstance(part, onnx.NodeProto | onnx.FunctionProto):
            _check_operator(part, functions)
    if not model.graph.output:
        raise fault("the file is not an ONNX model, or its graph has no output.")
    _check_signature(model.graph)
    _check_versions(model)


def _parts(message: Any) -> Iterator[Any]:
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in value if field.is_repeated else [value]:
                yield from _parts(child)


def _check_versions(model: "onnx.ModelProto") -> None:
    try:
        from onnxruntime import __version__ as release
    except ImportError as error:
        cure = "Run: pip install --force-reinstall onnxruntime"
        raise UnavailableError(f"onnxruntime does not start ({cause(error)}). {cure}") from error
    upgrade = "or upgrade onnxruntime where the model is checked and run"
    if model.ir_version > (newest := _newest("ir")):
        raise fault(
            f"the model has IR version {model.ir_version}, and onnxruntime {release} loads up to {newest}. "
            f"Set model.ir_version = {newest} before saving it, {upgrade}."
        )
    for opset in (opset for owner in (model, *model.functions) for opset in owner.opset_import):
        domain = opset.domain or "ai.onnx"
        if domain in _STANDARD_DOMAINS and opset.version > (newest := _newest(domain)):
            raise fault(
                f"the model uses opset {opset.version} of {domain}, and onnxruntime {release} loads up to "
                f"{newest}. Export it with opset {newest} or lower, {upgrade}."
            )


@cache
def _newest(kind: str) -> int:
    """The last version of a kind that the installed onnxruntime loads. It has no call that says, so each is tried."""
    versions = range(_OLD_VERSIONS[kind], _LAST_TRIED)
    return next(version for version in versions if not _loads(_OLD_VERSIONS | {kind: version + 1}))


def _loads(versions: dict[str, int]) -> bool:
    import onnx.parser
    import onnxruntime

    header = '<ir_version: {}, opset_import: ["": {}, "ai.onnx.ml": {}]>'.format(*versions.values())
    model = onnx.parser.parse_model(header + "trial (float[1] x) => (float[1] y) { y = Identity (x) }")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Each thread's stack counts towards the limit on memory.
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception:  # The runtime's errors share no base of their own.
        return False
    return True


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
        raise fault(f"its inputs are {quoted_list([value.name for value in graph.input]) or 'none'}. {_SIGNATURE}")
    ((name, contexts),) = inputs.items()
    if contexts.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE) or len(contexts.shape.dim) not in (2, 3):
        raise fault(f"the input {quoted(name)} is not float32 or float64 with two or three axes. {_SIGNATURE}")
