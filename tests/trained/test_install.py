"""Which build of torch `make install` asks for. Python, pip and the driver's tool are stand-ins."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does torch bring CUDA")
@pytest.mark.parametrize(
    ("has_gpu", "pip_finds_it", "asked"),
    [(True, False, []), (False, True, ["+cpu"]), (False, False, ["+cpu", "https://download.pytorch.org/whl/cpu"])],
)
def test_without_a_gpu_the_cpu_build_is_installed_first(has_gpu, pip_finds_it, asked, tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    script(tmp_path / "tools/nvidia-smi", f"exit {int(not has_gpu)}")
    script(tmp_path / ".venv/bin/python", f'echo "$*" >> calls; case "$*" in *+cpu) exit {int(not pip_finds_it)}; esac')
    path = f"{tmp_path / 'tools'}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["make", "install"], cwd=tmp_path, env={"PATH": path}, check=True, capture_output=True)
    *first, last = (tmp_path / "calls").read_text().splitlines()
    assert last.endswith(".[torch,foundation,dev]")
    assert all(" torch==" in call and call.endswith(end) for call, end in zip(first, asked, strict=True))
