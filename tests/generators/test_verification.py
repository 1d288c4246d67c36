import copy
import json
from dataclasses import fields, replace

import numpy as np
import pytest

from stresscast_domain.calendar import Calendar
from stresscast_domain.errors import UnavailableError
from stresscast_generators import VERSION, builtin_suite, commitment, draw_sealed, stored_suite, verify_sealed
from stresscast_generators.draw.versions import DRAW_FORMATS
from tests.generators.catalogue import KEY

SUITE = builtin_suite("discovery")
DRAW = draw_sealed(SUITE, KEY, 2, histories=True)
COMMITTED = commitment(KEY, SUITE, DRAW)
ARRAYS = ["contexts", "histories", "future", "mean", "variance", "level", "scale"]


def array_of(draw, name):
    tables = {"contexts": draw.tasks, "histories": draw.histories}
    return tables[name].values if name in tables else getattr(draw.truth, name)


def test_an_honest_batch_verifies_from_its_revealed_definition():
    result = verify_sealed(KEY, stored_suite(json.loads(json.dumps(SUITE.definition()))), DRAW, COMMITTED)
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


def test_the_commitment_binds_key_definition_and_draw_format(monkeypatch):
    assert commitment(bytes(32), SUITE, DRAW) != COMMITTED
    assert commitment(KEY, replace(SUITE, description="other"), DRAW) != COMMITTED
    assert not verify_sealed(bytes(32), SUITE, DRAW, COMMITTED).ok
    monkeypatch.setitem(DRAW_FORMATS, "other", DRAW_FORMATS[VERSION])
    assert not verify_sealed(KEY, SUITE, DRAW, COMMITTED, "other").commitment_matches


def test_a_published_definition_is_checked_as_it_stands_and_not_as_it_reads():
    respelt = SUITE.definition() | {"length": 4096.0}
    assert stored_suite(respelt) == SUITE
    assert not verify_sealed(KEY, stored_suite(respelt), DRAW, COMMITTED).commitment_matches


def test_a_later_draw_format_asks_for_a_newer_release():
    with pytest.raises(UnavailableError, match=r"needs a newer Stresscast: its draw format is '99'.* knows 1"):
        verify_sealed(KEY, SUITE, DRAW, COMMITTED, "99")


def altered(value):
    if isinstance(value, Calendar):
        return replace(value, step="1d")
    if isinstance(value, np.ndarray):
        return value + 1
    return value[1:] if isinstance(value, tuple | str) and value else not value


def draws_with_one_field_changed():
    for name in ("layout", "tasks", "histories", "truth"):
        part = getattr(DRAW, name)
        for field in fields(part):
            other = replace(part, **{field.name: altered(getattr(part, field.name))})
            yield f"{name}.{field.name}", replace(DRAW, **{name: other})
    *others, last = DRAW.layout.mechanisms
    for field in fields(last):
        mechanisms = (*others, replace(last, **{field.name: altered(getattr(last, field.name))}))
        yield f"mechanism.{field.name}", replace(DRAW, layout=replace(DRAW.layout, mechanisms=mechanisms))


def test_the_newest_draw_format_checks_every_field_of_a_draw():
    """A server could lie about a field that is left out. To cover a new one, add an entry to `DRAW_FORMATS`."""
    unchecked = [name for name, draw in draws_with_one_field_changed() if verify_sealed(KEY, SUITE, draw, COMMITTED).ok]
    assert unchecked == ["tasks.groups"]  # they only schedule a model's calls
