"""Whether torch can use this machine's GPU. Where there is none, asking does not import torch."""

import os
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec

_BUILDS = "https://download.pytorch.org/whl"


@cache
def gpu_problem() -> str | None:
    """Why the installed torch cannot use this machine's NVIDIA GPU, with the cure. None if nothing is amiss.

    An empty CUDA_VISIBLE_DEVICES, or -1, asks for the CPU, which is no problem.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not find_spec("torch") or not _has_card():
        return None
    import torch

    def install(build: str) -> str:
        release = torch.__version__.partition("+")[0]
        return f"pip install --force-reinstall torch=={release} --index-url {_BUILDS}/{build}"

    if torch.version.cuda is None:
        cause, cure = "is built without CUDA", f"Run: {install('cu130')}"
    elif not torch.cuda.is_available():
        cause = f"cannot start CUDA {torch.version.cuda} on this driver"
        cure = f"Update the NVIDIA driver (CUDA 13 needs 580 or later), or run: {install('cu126')}"
    elif _card_is_too_old():
        cause, cure = f"has no code for a card as old as the {torch.cuda.get_device_name()}", f"Run: {install('cu126')}"
    else:
        return None
    return f"This machine has a GPU, but networks run on the CPU, since torch {torch.__version__} {cause}. {cure}"


def _has_card() -> bool:
    """The driver's own tool lists the cards whatever torch makes of them."""
    if not (tool := shutil.which("nvidia-smi")):
        return False
    listing = subprocess.run([tool, "--list-gpus"], capture_output=True, text=True)
    # After an upgrade and before a reboot, the tool cannot reach the driver, and neither can torch.
    return listing.stdout.startswith("GPU ") or "version mismatch" in listing.stdout


def _card_is_too_old() -> bool:
    import torch

    major, minor = torch.cuda.get_device_capability()
    # Names run like sm_75, sm_90a and compute_120.
    built_for = [int(name.partition("_")[2].rstrip("af")) for name in torch.cuda.get_arch_list()]
    return 10 * major + minor < min(built_for, default=0)
