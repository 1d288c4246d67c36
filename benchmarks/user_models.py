"""Two models as a user would write them, for the command line to load."""

import numpy as np


def context_mean(contexts: np.ndarray, horizon: int) -> np.ndarray:
    return np.nanmean(contexts, axis=1, keepdims=True).repeat(horizon, axis=1)


def with_deciles(contexts: np.ndarray, horizon: int) -> dict[str, object]:
    levels = np.arange(1, 10) / 10
    quantiles = np.quantile(contexts, levels, axis=1)[..., None].repeat(horizon, axis=-1)
    return {"point": context_mean(contexts, horizon), "quantiles": dict(zip(levels.tolist(), quantiles, strict=True))}
