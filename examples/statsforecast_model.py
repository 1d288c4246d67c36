"""A statsforecast model, as a function from a long data frame to one.

python examples/statsforecast_model.py
stresscast evaluate examples/statsforecast_model.py:forecast --longest-only
"""

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import RandomWalkWithDrift

import stresscast


def forecast(df: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """`df` has the columns unique_id, ds and y. The 80% interval is read as the 0.1 and 0.9 quantiles."""
    return StatsForecast(models=[RandomWalkWithDrift()], freq="h").forecast(df=df, h=horizon, level=[80])


if __name__ == "__main__":
    print(stresscast.evaluate(forecast, longest_only=True))
