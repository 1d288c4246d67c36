import numpy as np


def last_value(contexts, horizon):
    return np.repeat(contexts[:, -1:], horizon, axis=1)


def with_band(contexts, horizon):
    point = last_value(contexts, horizon)
    return {"point": point, "quantiles": {0.9: point + 0.5, 0.1: point - 0.5}}


def chatty(contexts, horizon):
    print("epoch 1")
    return last_value(contexts, horizon)
