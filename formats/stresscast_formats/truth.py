"""What a closed batch publishes: its pairing keys, futures and oracle moments, as npz with every bit kept."""

import numpy as np

from stresscast_domain.arrays import Truth
from stresscast_domain.layout import PairingKey
from stresscast_formats import npz
from stresscast_formats.limits import NO_LIMITS
from stresscast_formats.media import decoding

_ARRAYS = ("channels", "future", "mean", "variance", "level", "scale")


def write_truth(truth: Truth) -> bytes:
    """A batch's truth as an npz file."""
    keys = dict(zip(PairingKey._fields, map(np.array, zip(*truth.keys, strict=True)), strict=True))
    return npz.write_arrays(keys | {name: getattr(truth, name) for name in _ARRAYS})


def read_truth(data: bytes) -> Truth:
    """The inverse of `write_truth`."""
    arrays = npz.read_arrays(data, NO_LIMITS)
    with decoding("a batch's truth"):
        keys = zip(*(arrays[name].tolist() for name in PairingKey._fields), strict=True)
        return Truth(tuple(map(PairingKey._make, keys)), **{name: arrays[name] for name in _ARRAYS})
