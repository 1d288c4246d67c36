"""The process that runs a model."""

import os
import sys
import threading
import time
from typing import Any

from stresscast_forecasters.uploaded import wire


def _confine(memory_bytes: int, seconds: int) -> None:
    import resource

    limits = {
        resource.RLIMIT_DATA: memory_bytes,
        resource.RLIMIT_CPU: seconds,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: 0,
    }
    for limit, value in limits.items():
        if limit != resource.RLIMIT_DATA or sys.platform == "linux":
            resource.setrlimit(limit, (value, value))


def _die_with(parent: int) -> None:
    """Runs in a thread. onnxruntime releases the interpreter's lock, so it does even while a model loops."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _load(model: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # The arena doubles as it grows, which would spend the limit on memory that is never used.
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _describe(session: Any) -> dict[str, Any]:
    inputs = {
        value.name: {"type": value.type, "shape": [size if isinstance(size, int) else None for size in value.shape]}
        for value in session.get_inputs()
    }
    levels = session.get_modelmeta().custom_metadata_map.get("levels", "")
    return {"inputs": inputs, "outputs": [value.name for value in session.get_outputs()], "levels": levels}


def main() -> None:
    """Limit this process, load the model that the parent sends, and run it for each request."""
    parent, memory_bytes, seconds = map(int, sys.argv[1:])
    threading.Thread(target=_die_with, args=[parent], daemon=True).start()
    # Keep the answers' pipe away from anything that a library prints.
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # By default onnxruntime records each model in the home folder, and reports to its makers over the network.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    _confine(memory_bytes, seconds)
    try:
        session = _load(wire.receive(requests, sys.maxsize)[1]["model"].tobytes())
        wire.send(answers, _describe(session) | {"version": onnxruntime.__version__}, {})
        while True:
            request, inputs = wire.receive(requests, sys.maxsize)
            outputs = session.run(request["outputs"], inputs)
            wire.send(answers, {}, dict(zip(request["outputs"], outputs, strict=True)))
    except Exception as error:
        wire.send(answers, {"error": f"{type(error).__name__}: {error}"[:2000]}, {})


if __name__ == "__main__":
    main()
