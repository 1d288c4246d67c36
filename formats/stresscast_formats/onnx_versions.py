"""The newest ONNX versions that the installed onnxruntime loads. It has no call that says, so it is tried."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from stresscast_domain.errors import UnavailableError

# Every onnxruntime loads these, and none has come near the last.
_OLD_IR, _OLD_OPSET, _OLD_ML_OPSET, _LAST_TRIED = 7, 13, 1, 200


@dataclass(frozen=True)
class RuntimeVersions:
    release: str
    ir: int
    opsets: dict[str, int]  # by domain


@cache
def runtime_versions() -> RuntimeVersions:
    """Ask a child process, once. Only there can the runtime's telemetry be off without changing the caller's own."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "ORT_DISABLE_TELEMETRY": "1"}
    child = subprocess.run([sys.executable, "-P", "-m", __name__], capture_output=True, text=True, env=environment)
    if child.returncode != 0:
        cause = child.stderr.strip().rpartition("\n")[2]
        raise UnavailableError(f"onnxruntime does not start ({cause}). Run: pip install --force-reinstall onnxruntime")
    return RuntimeVersions(*json.loads(child.stdout))


def _loads(ir: int = _OLD_IR, opset: int = _OLD_OPSET, ml_opset: int = _OLD_ML_OPSET) -> bool:
    import onnx.parser
    import onnxruntime

    header = f'<ir_version: {ir}, opset_import: ["": {opset}, "ai.onnx.ml": {ml_opset}]>'
    model = onnx.parser.parse_model(header + "trial (float[1] x) => (float[1] y) { y = Identity (x) }")
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception:  # The runtime's errors share no base of their own.
        return False
    return True


def _newest(kind: str, old: int) -> int:
    return next(version for version in range(old, _LAST_TRIED) if not _loads(**{kind: version + 1}))


if __name__ == "__main__":
    import onnxruntime

    opsets = {"ai.onnx": _newest("opset", _OLD_OPSET), "ai.onnx.ml": _newest("ml_opset", _OLD_ML_OPSET)}
    print(json.dumps([onnxruntime.__version__, _newest("ir", _OLD_IR), opsets]))
