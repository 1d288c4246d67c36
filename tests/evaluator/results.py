"""Checks that many results share."""

import json
from dataclasses import asdict

import msgspec
import pytest
from scipy import stats


def assert_round_trips(result):
    """The API encodes a result as it is, and the client decodes it into the same class."""
    json.dumps(asdict(result), allow_nan=False)
    assert msgspec.json.decode(msgspec.json.encode(result), type=type(result)) == result


def assert_t_interval(value, interval, replicate_values):
    expected = stats.ttest_1samp(replicate_values, 0).confidence_interval()
    assert (value, interval.low, interval.high) == pytest.approx((replicate_values.mean(), *expected), rel=1e-9)
