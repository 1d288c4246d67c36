"""What a statistical method forecasts: a normal distribution at each lead."""

from typing import NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats


class Normal(NamedTuple):
    """Both are `[n, lead]`. The deviation treats the fitted parameters as known, as statsmodels does."""

    mean: Floats
    deviation: Floats


def root_mean_square(errors: Floats) -> Floats:
    """That of each row of `[n, step]`, as a column. It is 0 where there are no errors."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", errors, errors) / max(1, errors.shape[1]))[:, None])


def deviations(errors: Floats, responses: Floats) -> Floats:
    """The deviation `[n, lead]` of a sum of independent errors like these, weighted by `responses[n, lead]`."""
    return np.asarray(root_mean_square(errors) * np.sqrt(np.square(responses).cumsum(axis=1)))
