"""Print the requirements of `make test-lowest`: each dependency at its lower bound, and the test tools."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = ("hypothesis", "psutil", "py-rattler", "pytest", "pytest-xdist", "threadpoolctl", "xlsxwriter")


def dependencies():
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]


if __name__ == "__main__":
    pins = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    print(*(dependency.replace(">=", "==", 1) for dependency in dependencies()), sep="\n")
    print(*(pin for pin in pins if pin.partition("==")[0] in TOOLS), sep="\n")
