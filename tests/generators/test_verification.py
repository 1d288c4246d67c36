import copy
import json
from dataclasses import replace

import numpy as np
import pytest

from stresscast_generators import VERSION, builtin_suite, commitment, draw_sealed, parse_suite, verify_sealed
from tests.generators.catalogue import KEY

SUITE = builtin_suite("discovery")
DRAW = draw_sealed(SUITE, KEY, 2, histories=True)
COMMITTED = commitment(KEY, SUITE, DRAW)
ARRAYS = ["contexts", "histories", "future", "mean", "variance", "level", "scale"]


def array_of(draw, name):
    tables = {"contexts": draw.tasks, "histories": draw.histories}
    return tables[name].values if name in tables else getattr(draw.truth, name)


def test_an_honest_batch_verifies_from_its_revealed_definition():
    result = verify_sealed(KEY, parse_suite(json.dumps(SUITE.definition())), DRAW, COMMITTED)
    assert result.ok
    assert result.largest_difference == 0


def test_a_batch_from_a_processor_that_rounds_differently_verifies():
    other = copy.deepcopy(DRAW)
    for name in ARRAYS:
        array_of(other, name)[...] = np.nextafter(array_of(other, name), np.inf)
    result = verify_sealed(KEY, SUITE, other, commitment(KEY, SUITE, other))
    assert result.ok
    assert 0 < result.largest_difference < 1e-15


@pytest.mark.parametrize("name", ARRAYS)
def test_one_bit_changed_after_committing_is_caught(name):
    changed = copy.deepcopy(DRAW)
    array_of(changed, name).flat[7] = np.nextafter(array_of(changed, name).flat[7], np.inf)
    result = verify_sealed(KEY, SUITE, changed, COMMITTED)
    assert (result.ok, result.commitment_matches, result.mismatches) == (False, False, ())


@pytest.mark.parametrize(("name", "change"), [*((name, 1e-6) for name in ARRAYS), ("mean", np.nan)])
def test_a_value_changed_before_committing_is_caught(name, change):
    rigged = copy.deepcopy(DRAW)
    array_of(rigged, name).flat[7] += change
    result = verify_sealed(KEY, SUITE, rigged, commitment(KEY, SUITE, rigged))
    assert (result.ok, result.commitment_matches, result.mismatches) == (False, True, (name,))


def test_relabelled_tasks_are_caught():
    relabelled = replace(DRAW, truth=replace(DRAW.truth, keys=DRAW.truth.keys[::-1]))
    result = verify_sealed(KEY, SUITE, relabelled, COMMITTED)
    assert (result.commitment_matches, result.mismatches) == (False, ("pairing_keys",))


def test_the_commitment_binds_key_definition_and_version():
    assert commitment(bytes(32), SUITE, DRAW) != COMMITTED
    assert commitment(KEY, replace(SUITE, description="other"), DRAW) != COMMITTED
    assert commitment(KEY, SUITE, DRAW, "0") != COMMITTED
    assert not verify_sealed(bytes(32), SUITE, DRAW, COMMITTED).ok
    assert "version" in verify_sealed(KEY, SUITE, DRAW, commitment(KEY, SUITE, DRAW, "0"), "0").mismatches[0]


def test_this_version_still_draws_what_it_always_drew():
    """Closed batches are rebuilt from their keys. If this fails, raise VERSION or pin the library that changed."""
    univariate, relations = (draw_sealed(builtin_suite(name), KEY, 1) for name in ("univariate", "relations"))
    assert (VERSION, DRAW.tasks.ids[0]) == ("1", "t_0e3efbc647a15e242fd8")
    sums = [draw.tasks.values.sum() for draw in (DRAW, univariate, relations)]
    assert sums == pytest.approx([71005.17505553, 138439.96117372, 938.81626517], rel=1e-11)
