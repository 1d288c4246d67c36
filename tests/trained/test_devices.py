"""A GPU that torch cannot use, and kernels that need a compiler. The card and its driver are stand-ins."""

import logging
import os
import subprocess
import sys

import pytest
import torch

from stresscast_forecasters import registry
from stresscast_forecasters.gpu import gpu_problem
from stresscast_forecasters.interface import Workload
from stresscast_forecasters.trained.devices import best_device
from stresscast_worker import catalogue

# torch's own route for outer products, moved from CUDA to the CPU, and failing as Triton does without a compiler.
WITHOUT_A_COMPILER = """
import pytest, torch, stresscast
from torch._native import registry
from torch._native.ops.bmm_outer_product.triton_impl import _is_outer_product
from stresscast_forecasters.trained.devices import best_device
from stresscast_forecasters.trained.recipe import Recipe, Split
from stresscast_forecasters.trained.training import fit

def compile_and_run(a, b):
    raise RuntimeError("no C compiler")

registry.register_op_override("triton", "aten", "bmm", "CPU", _is_outer_product, compile_and_run)
registry._register_all_overrides()

# Some random weights make forecasts that are refused as standardised.
torch.manual_seed(0)

class Outer(torch.nn.Linear):
    def forward(self, contexts):
        last = contexts.reshape(len(contexts), -1, 1)[:, -1:]
        return torch.bmm(self.weight.expand(len(contexts), -1, -1), last)

def choose_device():
    best_device()
    Outer(1, 4)(torch.ones(2, 8, 1))

def train():
    fit(Outer(1, 4), torch.randn(60, 1), Split.at(40, 20, 8), Recipe(epochs=1), lookback=8, horizon=4, seed=1)

for use in choose_device, train, lambda: stresscast.evaluate(Outer(1, 192), seeds=[1], progress=False):
    with pytest.raises(RuntimeError, match="no C compiler"):
        Outer(1, 4)(torch.ones(2, 8, 1))
    use()
    torch.backends.python_native.triton.enable()
"""


def test_networks_run_without_a_c_compiler():
    subprocess.run([sys.executable, "-W", "ignore", "-c", WITHOUT_A_COMPILER], check=True)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives this machine a card, and torch a build."""

    def equip(cuda, starts=True, capability=(9, 0)):
        tool = tmp_path / "nvidia-smi"
        tool.write_text("#!/bin/sh\necho 'GPU 0: Tesla V100 (UUID: GPU-0)'\n")
        tool.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda) and starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(cuda)))
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
        gpu_problem.cache_clear()

    yield equip
    gpu_problem.cache_clear()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ({"cuda": None}, "built without CUDA. Run: pip install"),
        ({"cuda": "13.0", "starts": False}, "cannot start CUDA 13.0 on this driver. Update the NVIDIA driver"),
        ({"cuda": "13.0", "capability": (7, 0)}, "as old as the Tesla V100. Run: pip install .*cu126"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_never_passed_over_in_silence(machine, build, message, caplog):
    machine(**build)
    with pytest.warns(RuntimeWarning, match=message):
        forecaster = registry.REFERENCES["dlinear"].load({})
    assert forecaster.provenance()["device"] == "cpu (torch cannot use this machine's GPU)"

    with caplog.at_level(logging.INFO, "stresscast"):
        offered = {one["name"]: one for one in catalogue.describe_forecasters(["cpu", "gpu"])}
        catalogue.Announcer(["gpu"])
    assert [record.fields["cause"] for record in caplog.records] == [gpu_problem()]
    assert (offered["dlinear"]["warning"], offered["ar"]["warning"]) == (gpu_problem(), None)


def test_estimates_are_for_the_device_that_will_be_used(machine):
    def seconds(**build):
        machine(**build)
        return registry.parse("patchtst").estimate_seconds(Workload(10, 10, 1, (192,)))

    assert seconds(cuda="13.0", starts=False) == seconds(cuda=None) > 10 * seconds(cuda="13.0")


def test_a_working_gpu_and_a_hidden_one_get_no_warning(machine, monkeypatch):
    machine(cuda="13.0", capability=(7, 5))
    assert best_device().type == "cuda"
    machine(cuda="13.0", starts=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert best_device().type == "cpu"
