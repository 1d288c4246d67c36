"""What differs between a CPU and a GPU: the choice, arithmetic, random state and replayed steps."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from stresscast_forecasters.gpu import gpu_problem
from stresscast_forecasters.trained.recipe import Precision


def best_device() -> torch.device:
    """The GPU, ready for use, or else the CPU. A GPU that torch cannot use gets a warning with the cure."""
    avoid_triton()
    if problem := gpu_problem():
        warnings.warn(problem, RuntimeWarning, stacklevel=1)
    elif torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def device_name(device: torch.device) -> str:
    """The device as a result records it."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "cpu (torch cannot use this machine's GPU)" if gpu_problem() else "cpu"


def avoid_triton() -> None:
    """Keep this process on torch's ready-built kernels.

    torch hands some CUDA operations, such as `bmm` with an inner size of 1, to Triton, which fails without a C
    compiler. The variable TORCH_DISABLE_NATIVE_JIT would not do, since torch reads it only as it is imported.
    """
    # Releases from before Triton was used this way lack the switch.
    if (switches := getattr(torch.backends, "python_native", None)) and switches.triton.enabled:
        switches.triton.disable()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and `device`, and give the caller's state back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


def usable_precision(precision: Precision, device: torch.device) -> Precision:
    """Both short formats need a GPU of the Ampere generation or later."""
    return precision if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8 else "float32"


@contextmanager
def arithmetic(precision: Precision) -> Iterator[None]:
    """Allow TF32 products unless told not to, and flush denormals, which Adam's decaying moments reach."""
    backends = torch.backends
    before = backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32
    backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = precision != "float32"
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32 = before


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, because libraries keep a workspace for each stream that they meet."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class Replayed:
    """Runs `step(index)` as a CUDA graph, one for each batch size, which removes the cost of launching kernels.

    A size's first step runs plainly, since libraries and the optimiser allocate their state then.
    """

    def __init__(self, step: Callable[[Tensor], None]) -> None:
        self.step = step
        self.indices: dict[int, Tensor] = {}
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}

    def __call__(self, index: Tensor) -> None:
        size, stream = len(index), _capture_stream(index.device)
        if size not in self.indices:
            self.indices[size] = index.clone()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self.step(index)
            torch.cuda.current_stream().wait_stream(stream)
            return
        if size not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            pool = next((other.pool() for other in self.graphs.values()), None)
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                self.step(self.indices[size])
            self.graphs[size] = graph
        self.indices[size].copy_(index)
        self.graphs[size].replay()
