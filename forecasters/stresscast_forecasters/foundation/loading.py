"""Turn a checkpoint into a network on this machine's best device, in a precision that its hardware has."""

import json
from dataclasses import dataclass
from pkgutil import resolve_name

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from stresscast_domain.errors import UnavailableError
from stresscast_forecasters.foundation.checkpoints import CONFIGURATION_FILE, WEIGHTS_FILE, LocalCopy
from stresscast_forecasters.foundation.families import Family
from stresscast_forecasters.foundation.layers import Projection
from stresscast_forecasters.foundation.network import FoundationNetwork
from stresscast_forecasters.trained.devices import best_device, device_name

# What the shorter of a model's two checkpoints forecasts in one step. Only TTM has two.
SHORT_HORIZON = 96


@dataclass(frozen=True)
class Source:
    """All that decides which networks a forecaster runs."""

    family: Family
    copy: LocalCopy
    long_copy: LocalCopy | None
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def of(cls, family: Family, precision: str) -> "Source":
        """Choose the device and the precision, and download the weights if they are missing."""
        device = best_device()
        if precision == "bfloat16" and not has_bfloat16(device):
            raise UnavailableError(f"This {device.type} has no bfloat16 arithmetic. Use precision=auto or float32.")
        # TTM has no transformer, and its products are too small to gain anything.
        reduced = precision != "float32" and family.uses_lora and has_bfloat16(device)
        return cls(family, *family.obtain(), device, torch.bfloat16 if reduced else torch.float32)

    def copy_for(self, horizon: int) -> LocalCopy:
        """The checkpoint that serves this horizon."""
        return self.long_copy if self.long_copy and horizon > SHORT_HORIZON else self.copy

    def build(self, copy: LocalCopy, *, pretrained: bool = True, frozen: bool = False) -> FoundationNetwork:
        """A network of its own, in evaluation mode and with no parameter trainable."""
        network_class: type[FoundationNetwork] = resolve_name(f"{__package__}.{self.family.network}")
        try:
            configuration = json.loads((copy.folder / CONFIGURATION_FILE).read_bytes())
            with torch.device("meta" if pretrained else "cpu"):
                network = network_class(configuration)
            if pretrained:
                network.load_state_dict(network.translate(load_file(copy.folder / WEIGHTS_FILE)), assign=True)
        except (SafetensorError, OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
            raise UnavailableError(
                f"The files of {copy.checkpoint.name} are damaged or are not a checkpoint of {self.family.title}. "
                f"`{self.family.download_command}` prints their folder: remove it and run that again."
            ) from error
        network.requires_grad_(False).eval().to(self.device, torch.float32)
        if pretrained:
            network.simplify()
        if frozen:
            network.freeze()
        for layer in network.modules():
            if isinstance(layer, Projection):
                layer.to(self.dtype)
        return network

    def provenance(self) -> dict[str, str]:
        """What a result records about the weights, the precision and the device."""
        record = self.copy.provenance()
        if self.long_copy:
            record |= {f"long_{key}": value for key, value in self.long_copy.provenance().items()}
        elif self.family.long_checkpoint:
            record["long_revision"] = f"missing, so {self.copy.checkpoint.name} was rolled forward"
        return record | {
            "precision": str(self.dtype).removeprefix("torch."),
            "device": device_name(self.device),
            "torch": str(torch.__version__),
        }


def has_bfloat16(device: torch.device) -> bool:
    """Whether it is native. Emulated, it is both slower and less exact than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("amx_bf16") or capabilities.get("avx512_bf16"))
