import numpy as np

from stresscast_channels import run_study, study_system
from stresscast_generators import VectorAutoregression
from tests.channels.samples import QUICK, coupled, last_value, matrix


def words(result):
    return " ".join(finding.text for finding in result.findings)


def test_what_cannot_differ_is_not_counted_as_a_loss():
    one_horizon = run_study(coupled(), None, QUICK | {"horizons": [6]})
    assert "With one horizon Adaptive and Shared are the same" in words(one_horizon)
    assert "rolling gate" not in words(one_horizon.horizons[0])
    two_channels = run_study(coupled(channels=2), None, QUICK)
    assert "choose the same sources at every horizon" in words(two_channels)
    assert "drift" not in words(two_channels) and "cannot drift" in words(two_channels.horizons[0])
    assert "of 1 horizon, the most related" in words(run_study(coupled(), None, QUICK | {"horizons": [1, 6]}))


def test_the_right_ranking_of_a_sparse_system_agrees_with_the_truth():
    ring = VectorAutoregression(matrix=tuple(map(tuple, (0.7 * np.roll(np.eye(8), 1, axis=1)).tolist())))
    (result,) = study_system(ring, QUICK | {"horizons": [1], "windows": 128}, rows=2000).horizons
    # One source of seven is needed and six tie, so ρ is at most √(3/8).
    assert "truly needed largely agrees with what is related (ρ = 0.61, where ties allow 0.61)" in words(result)


def test_reliance_that_only_cancels_a_near_copy_is_called_so():
    scaled = coupled() / coupled().std(axis=0)
    # What drives the first channel shows only in the tiny difference of the other two.
    values = np.column_stack([scaled[:, 1], scaled[:, 3], scaled[:, 3] + 0.01 * scaled[:, 0]])

    def cancelling(contexts, horizon):
        return last_value(contexts + 100 * np.diff(contexts[..., 1:] - values[:, 1:].mean(axis=0)), horizon)

    result = run_study(values, None, QUICK, model=cancelling).horizons[0]
    theirs, ours = (finding.text for finding in result.findings if finding.topic == "used")
    assert "near-copies" in theirs and "near-copies" not in ours
    assert np.nanmax(matrix(result, "used:ridge")) < 100 < 1e5 < np.nanmax(matrix(result, "used:model"))


def test_rounding_between_copies_of_one_channel_earns_no_verdict():
    study = run_study(coupled()[:, :1] * [1, 1.8, 1, -1, 3], None, QUICK)
    assert "beat both at 0 of 2" in words(study)
    for result in study.horizons:
        assert "gives the same MSE as Shared. Other channels give no clear gain" in words(result)
