import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_generators import builtin_suite, draw_open, open_layout, parse_suite
from tests.generators.catalogue import mechanism_named, rows_by_key, suite_of

DISCOVERY = builtin_suite("discovery")


@pytest.fixture(scope="module")
def draw():
    return draw_open(DISCOVERY)


def test_arrays_are_windows_of_the_seeded_path(draw):
    path = mechanism_named("discovery", "garch").shift.sample([1104], 4096)[0, :, 0]
    row = rows_by_key(draw)["garch", "shift", 1104, 3712].start
    np.testing.assert_array_equal(draw.tasks.values[row], path[3200:3712])
    np.testing.assert_array_equal(draw.truth.future[row], path[3712:3904])
    history = draw.histories.values[draw.histories.positions[draw.tasks.history_ids[row]]]
    np.testing.assert_array_equal(history, path[:3277])
    assert set(draw.truth.level) == {0}
    assert set(draw.truth.scale) == {1}
    assert draw.layout == open_layout(DISCOVERY)


def test_ids_are_opaque_and_identical_contexts_stay_separate(draw):
    assert list(draw.tasks.ids) == sorted(set(draw.tasks.ids))
    assert all(re.fullmatch(r"t_[0-9a-f]{20}", name) for name in draw.tasks.ids)
    assert (len(draw.tasks.ids), len(np.unique(draw.tasks.values, axis=0))) == (200, 180)


def test_a_task_is_the_same_in_every_batch_of_its_suite_and_in_no_other(draw):
    part = draw_open(DISCOVERY, np.array([1109, 1102]))
    np.testing.assert_array_equal(
        part.tasks.values, draw.tasks.values[[draw.tasks.positions[i] for i in part.tasks.ids]]
    )
    assert part.layout.mechanisms[0].replicates == (1102, 1109)
    assert not set(draw_open(replace(DISCOVERY, context=256), [1102]).tasks.ids) & set(draw.tasks.ids)


def test_paths_do_not_depend_on_how_they_are_chunked(draw, monkeypatch):
    monkeypatch.setattr("stresscast_generators.draw.assembly._CHUNK_VALUES", 3 * 4096)
    chunked = draw_open(DISCOVERY)
    np.testing.assert_array_equal(chunked.tasks.values, draw.tasks.values)
    np.testing.assert_allclose(chunked.truth.mean, draw.truth.mean, atol=1e-14)


def test_identical_histories_are_stored_once(draw):
    assert len(draw.histories.ids) == len(np.unique(draw.histories.values, axis=0)) == 90
    assert set(draw.tasks.history_ids) == set(draw.histories.ids)


def test_relation_arms_are_identical_until_the_change():
    draw = draw_open(builtin_suite("relations"), [1, 2])
    rows, contexts = rows_by_key(draw), draw.tasks.values
    for name in ("hub", "communities"):
        np.testing.assert_array_equal(contexts[rows[name, "base", 1, 3712]], contexts[rows[name, "shift", 1, 3712]])
        differs = contexts[rows[name, "base", 1, 3904]] != contexts[rows[name, "shift", 1, 3904]]
        assert np.flatnonzero(differs.any(axis=0))[0] == 512 - 192
    assert sorted(draw.histories.channels) == [4] * 6 + [8] * 2  # ring, block and hub, and the communities


def test_groups_share_no_seed_and_rise_with_the_origin(draw):
    placed = [(group, key.replicate) for group, key in zip(draw.tasks.groups, draw.truth.keys, strict=True)]
    assert len(set(placed)) == len(placed)
    origins = np.array([key.origin for key in draw.truth.keys])
    assert draw.tasks.groups[origins == 3712].max() < draw.tasks.groups[origins == 3904].min()
    assert len(set(draw.tasks.groups)) == 20


def test_a_history_never_holds_a_future():
    text = 'name = "a"\nlength = 300\ncontext = 64\nhorizons = [10]\norigins = [100, 290]\n[[mechanisms]]\n'
    draw = draw_open(parse_suite(text + 'name = "b"\nshift.scale.sigma = 1'))
    assert (draw.histories.values.shape[1], draw.tasks.values.shape[1], draw.truth.future.shape[1]) == (100, 64, 10)


@pytest.mark.parametrize(
    ("seeds", "message"),
    [([], "a list of 1 to"), ([3, 3], "3 is given 2 times"), ([-1], "from 0 to"), ([1.5], "whole"), (["1"], "number")],
)
def test_bad_seeds_are_refused(seeds, message):
    with pytest.raises(InvalidInputError, match=message):
        draw_open(DISCOVERY, seeds)


@pytest.mark.parametrize("seeds", [range(10_000), range(10**12)])
def test_too_many_seeds_are_refused_before_drawing(seeds):
    with pytest.raises(TooLargeError):
        draw_open(DISCOVERY, seeds)


def test_a_stationary_system_that_overflows_is_refused():
    chain = (0.9 * np.eye(32) + 1e6 * np.eye(32, k=1)).tolist()
    with pytest.raises(InvalidInputError, match="base arm of stress reaches values beyond"):
        draw_open(suite_of(base={"kind": "var", "matrix": chain}, shift={}), [1])


def test_an_open_draw_needs_only_numpy():
    script = (
        "import sys, stresscast_generators as g; g.draw_open(g.builtin_suite('discovery'));"
        "print({'scipy', 'statsmodels', 'randomgen', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
