"""Exporting a torch module with the signature that uploaded models need."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stresscast_domain.onnx_packages import require_onnx_packages

if TYPE_CHECKING:
    import torch

# Fixed, since exporters move to a new version of ONNX before the runtime does.
_OPSET, _IR_VERSION = 20, 10


def export_onnx(
    module: "torch.nn.Module", *, steps: int = 512, channels: int | None = None, levels: Sequence[float] = ()
) -> bytes:
    """Export a torch module as one self-contained ONNX file with a free batch axis.

    `module` maps contexts `[batch, steps]`, or `[batch, steps, channels]`, to the point forecast. With `levels` it
    returns `(point, quantiles)`, and the quantiles have the level as a further, last axis.
    """
    require_onnx_packages("torch", "onnx", "onnxscript")
    import torch

    weight = next(module.parameters(), torch.zeros(()))
    # torch fixes any axis whose example has size 1.
    example = weight.new_zeros((2, steps) if channels is None else (2, steps, channels))
    modes = {part: part.training for part in module.modules()}
    try:
        with warnings.catch_warnings():
            # The exporter warns of deprecations inside torch itself, which its caller cannot act on.
            warnings.simplefilter("ignore", FutureWarning)
            program = torch.onnx.export(
                module.eval(),
                (example,),
                input_names=["context"],
                output_names=["point", "quantiles"] if levels else ["point"],
                dynamic_shapes=[{0: torch.export.Dim("batch")}],
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    finally:
        for part, training in modes.items():
            part.training = training
    assert program is not None
    program.model.ir_version = _IR_VERSION
    if levels:
        program.model.metadata_props["levels"] = ",".join(str(float(level)) for level in levels)
    return bytes(program.model_proto.SerializeToString())
