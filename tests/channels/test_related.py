import numpy as np
import pytest
from scipy import stats

from stresscast_channels import compare_rankings, run_study
from stresscast_channels.measures import correlation
from stresscast_channels.measures.correlation import CrossLag
from stresscast_channels.measures.rankings import borda_consensus, spearman, top_sources
from stresscast_channels.measures.related import neighbourhood_size
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.study_fit import choose_block
from tests.channels.samples import QUICK, coupled, matrix, prepared


def by_corrcoef(values, offset, block):
    rows, channels = np.arange(len(values) - offset), values.shape[1]
    subsets = rows, rows[rows // block % 2 == 0], rows[rows // block % 2 == 1]
    result = np.abs([np.corrcoef(values[at + offset].T, values[at].T)[:channels, channels:] for at in subsets])
    return np.where(np.eye(channels), np.nan, result)


@pytest.mark.parametrize("offset", [1, 7, 100])
def test_dependency_matches_corrcoef_across_pieces(offset, monkeypatch):
    monkeypatch.setattr(correlation, "_PIECE_ROWS", 64)
    trending = coupled() + np.arange(900)[:, None]
    training = prepared(trending)[0].training
    expected = by_corrcoef(training, offset, 50)
    np.testing.assert_allclose(CrossLag(training, 50).dependency(offset), expected, atol=1e-6)


def test_a_channel_that_is_constant_in_one_half_is_unrelated_there():
    values = coupled()
    values[:, :2] = 3.7
    values[10, :2] = 50
    second_half = CrossLag(prepared(values)[0].training, 50).dependency(1)[2]
    assert np.nansum(second_half[:2]) == np.nansum(second_half[:, :2]) == 0


def test_drift_matches_the_formula_at_both_budgets():
    values = coupled(channels=45)
    related = run_study(values, None, QUICK | {"block": 40, "models": [], "gates": False}).horizons[1].related
    early, late = (np.nan_to_num(by_corrcoef(values[:630], offset, 40), nan=-1) for offset in (1, 6))

    def adjusted(similarity):
        def distance(first, second):
            return np.array([1 - similarity(*rows) for rows in zip(first, second, strict=True)])

        return distance(early[0], late[0]) - (distance(*early[1:]) + distance(*late[1:])) / 2

    for drift, size in zip(related.drifts, (5, 3), strict=True):

        def jaccard(*rows, size=size):
            first, second = (set(np.argsort(-row)[:size]) for row in rows)
            return len(first & second) / len(first | second)

        assert drift.neighbours == size
        np.testing.assert_allclose(drift.by_channel, adjusted(jaccard), atol=1e-6)
    ranks = adjusted(lambda first, second: stats.spearmanr(first[first >= 0], second[second >= 0]).statistic)
    assert related.rank_drift.value == pytest.approx(ranks.mean(), abs=1e-4)


def test_rows_are_targets_and_columns_are_sources():
    result = run_study(coupled(3000), None, QUICK).horizons[0]
    for key in ("related:endpoint", "useful", "used:ridge"):
        assert np.nanargmax(matrix(result, key), axis=1).tolist() == [4, 0, 1, 2, 3]


def test_neighbourhood_sizes_are_those_of_tables_1_and_12():
    assert [neighbourhood_size(channels, 10) for channels in (321, 21, 137, 7, 2)] == [20, 2, 14, 2, 1]
    assert [neighbourhood_size(channels, 5) for channels in (321, 137)] == [16, 7]


@pytest.mark.parametrize(
    ("step", "pairs", "block"), [(3600, 8000, 168), (None, 8000, 168), (86400, 500, 7), (2.6e6, 500, 7), (1, 800, 200)]
)
def test_the_default_block_is_a_week_where_that_fits(step, pairs, block):
    assert choose_block(None, step, pairs)[0] == block


def test_ranks_match_scipy_and_a_stable_sort_under_ties():
    first, second = np.random.default_rng(0).integers(0, 6, (2, 40, 15)).astype(float)
    expected = [stats.spearmanr(*rows).statistic for rows in zip(first, second, strict=True)]
    np.testing.assert_allclose(spearman(first, second), expected, atol=1e-12)
    first[:, 3] = np.nan
    np.testing.assert_array_equal(top_sources(first, 4), np.argsort(-first, kind="stable")[:, :4])


def test_agreement_by_hand():
    agreement = compare_rankings([[4, 3, 2, 1, None]], [[1, 5, 3, -2, 9]], top=2)
    assert agreement.spearman == pytest.approx(0.4)
    assert (agreement.jaccard, agreement.recall) == pytest.approx((1 / 3, 1 / 2))
    assert agreement.ndcg == pytest.approx((1 + 5 / np.log2(3)) / (5 + 3 / np.log2(3)))


def test_agreement_does_not_depend_on_the_order_of_tied_sources():
    rng = np.random.default_rng(1)
    first, second = rng.integers(0, 3, (2, 6, 9))
    order = rng.permutation(9)
    one, other = compare_rankings(first, second), compare_rankings(first[:, order], second[:, order])
    assert (one.jaccard, one.ndcg) == pytest.approx((other.jaccard, other.ndcg))
    assert compare_rankings(first, first).jaccard == pytest.approx(1)


def test_a_ranking_that_is_one_tie_agrees_with_nothing():
    agreement = compare_rankings(np.zeros((2, 4)), [[1, 2, 3, 4]] * 2)
    assert (agreement.targets, agreement.spearman, agreement.jaccard) == (0, None, None)
    with pytest.raises(InvalidInputError, match="share a shape"):
        compare_rankings([[1, 2]], [[1, 2, 3]])


def test_borda_breaks_ties_by_frequency_then_utility():
    # Sources 0, 1 and 2 all get two points, and only 1 gets them at two horizons.
    assert borda_consensus(np.array([[[5.0, 1, 0, 0]], [[0, 1, 9, 0]]]), 2).tolist() == [[1, 2]]
