"""Train a small torch model, evaluate it, and export it to ONNX.

python examples/torch_model.py
stresscast evaluate linear.onnx     # in this process
stresscast submit linear.onnx       # on a server's workers
"""

from pathlib import Path

import torch

import stresscast
from stresscast_forecasters.uploaded import export_onnx

CONTEXT, HORIZON = 512, 192


class Linear(torch.nn.Module):
    """Maps `[n, 512]` to `[n, 192]`. Shorter horizons are scored on the start of its forecast."""

    def __init__(self) -> None:
        super().__init__()
        self.head = torch.nn.Linear(CONTEXT, HORIZON, bias=False)
        torch.nn.init.zeros_(self.head.weight)

    def forward(self, contexts: torch.Tensor) -> torch.Tensor:
        level = contexts.mean(dim=1, keepdim=True)
        return level + self.head(contexts - level)


def train(model: Linear) -> Linear:
    """Teach it noisy straight lines, and nothing of the other stresses."""
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    for _ in range(100):
        paths = 0.002 * torch.randn(64, 1) * torch.arange(CONTEXT + HORIZON) + 0.2 * torch.randn(64, CONTEXT + HORIZON)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(paths[:, :CONTEXT]), paths[:, CONTEXT:]).backward()
        optimizer.step()
    return model


if __name__ == "__main__":
    torch.manual_seed(0)
    model = train(Linear())
    print(stresscast.evaluate(model))
    Path("linear.onnx").write_bytes(export_onnx(model))
