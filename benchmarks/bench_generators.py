"""Drawing batches: against plain loops with simulated variances, and as a sealed batch grows."""

import math
import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.harness import Result, format_seconds, speedup
from stresscast_generators import builtin_suite, commitment, draw_open, draw_sealed, suite_from_definition

KEY = bytes(range(32))
SIMULATED_PATHS = 2048


def run() -> Iterator[Result]:
    definition = builtin_suite("discovery").definition()
    definition["mechanisms"] = [entry for entry in definition["mechanisms"] if entry["name"] == "garch"]
    yield speedup(
        "Drawing `garch` with its oracle, against loops and 2,048 simulated paths a window",
        lambda: draw_open(suite_from_definition(definition)),
        garch_by_simulation,
        at_least=10,
    )
    for histories in (False, True):
        what = "Sealed `discovery`" + (" with histories" if histories else "")
        (small, _), (large, gigabytes) = (in_fresh_process(pairs, histories) for pairs in (256, 2560))
        detail = f"{format_seconds(large)} against {format_seconds(small)} of CPU time, with the commitment"
        yield Result(
            f"{what}: time per pair at 2,560 pairs over that at 256", large / small / 10, "x", None, 1.3, detail
        )
        yield Result(f"{what}: peak memory at 2,560 pairs", gigabytes, "GB", at_most=2)


def garch_by_simulation() -> list[np.ndarray]:
    """The paper's method, with the simulated paths of a window advanced together."""
    variances = []
    for omega, alpha, beta in ((0.0272, 0.08, 0.75), (0.0048, 0.12, 0.85)):
        for seed in range(1101, 1111):
            generator = np.random.default_rng(seed)
            scales, path = [omega / (1 - alpha - beta)], []
            for step, normal in enumerate(generator.standard_normal(4096).tolist()):
                shock = math.sqrt(scales[-1]) * normal
                path.append(0.5 + 0.002 * step + shock)
                scales.append(omega + alpha * shock**2 + beta * scales[-1])
            for origin in (3712, 3904):
                scale = np.full(SIMULATED_PATHS, scales[origin])
                shocks = generator.standard_normal((192, SIMULATED_PATHS))
                for lead in shocks:
                    lead *= np.sqrt(scale)
                    scale = omega + alpha * lead**2 + beta * scale
                variances.append(shocks.var(axis=1))
    return variances


def in_fresh_process(pairs: int, histories: bool) -> tuple[float, float]:
    # A fork server's children start small, so their peak memory is the build's own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(build_sealed, pairs, histories).result()


def build_sealed(pairs: int, histories: bool) -> tuple[float, float]:
    """CPU seconds, and the process's peak memory in GB."""
    suite = builtin_suite("discovery")
    draw_sealed(suite, KEY, 1)  # loads the cipher
    start = time.process_time()
    commitment(KEY, suite, draw_sealed(suite, KEY, pairs, histories))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.process_time() - start, peak / 1e9
