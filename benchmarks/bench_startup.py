"""How long a fresh process takes to import the package and to print its help."""

import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Result, format_seconds, time_side_by_side

COMMANDS = {
    "import numpy": [sys.executable, "-c", "import numpy"],
    "import stresscast": [sys.executable, "-c", "import stresscast"],
    "stresscast --help": [str(Path(sysconfig.get_path("scripts"), "stresscast")), "--help"],
}


def run() -> Iterator[Result]:
    calls = (partial(subprocess.run, command, check=True, capture_output=True) for command in COMMANDS.values())
    seconds = dict(zip(COMMANDS, time_side_by_side(*calls, repeats=11), strict=True))
    numpy_seconds = seconds.pop("import numpy")
    for name, ours in seconds.items():
        detail = f"{format_seconds(ours)} against {format_seconds(numpy_seconds)}"
        yield Result(f"`{name}` over `import numpy`", ours / numpy_seconds, at_most=2, detail=detail)
