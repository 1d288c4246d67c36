import random
from dataclasses import fields, replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import Cell
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.comparison import compare
from stresscast_evaluator.ranking.atlas import build_atlas, reordering
from stresscast_evaluator.ranking.entries import Entry
from stresscast_evaluator.ranking.leaderboard import Leaderboard, Ranking, Row
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import score
from stresscast_evaluator.weights import parse_weights, preset_choices
from tests.evaluator.batches import (
    LAYOUT,
    SELECTIONS,
    by_arm,
    layout_of,
    mechanism,
    random_scores,
    random_truth,
    replicate_values,
    scores_from,
)
from tests.evaluator.results import assert_round_trips, assert_t_interval

MODELS = {f"m{number}": random_scores(LAYOUT, number) for number in range(12)}


class Service:
    """Stands where the database and the API's cache would, and notes what is read."""

    def __init__(self, models, layout=LAYOUT):
        self.models, self.layout, self.kept, self.means_read, self.scores_read = models, layout, {}, [], []

    def means(self, ids, metric):
        self.means_read += ids
        return ({cell: values.mean(axis=1) for cell, values in self.models[name][metric].items()} for name in ids)

    def scores(self, id, metric):
        self.scores_read.append(id)
        return self.models[id][metric]

    def remember(self, key, make):
        if key not in self.kept:
            self.kept[key] = make()
            self.kept[key].flags.writeable = False
        return self.kept[key]

    def ranking(self, names=None, unranked=(), levels=()):
        entries = (
            Entry(id=name, model=name, unranked="It is late." if name in unranked else None, levels=levels)
            for name in (self.models if names is None else names)
        )
        return Ranking(self.layout, entries, self)


def with_distances(**distances):
    return {name: scores_from(LAYOUT, oracle_distance=values) for name, values in distances.items()}


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("metric", ["oracle_distance", "expected_risk", "delta_smse"])
def test_order_intervals_and_ties_match_a_loop_and_scipy(selection, metric):
    selection = replace(selection, arms=()) if metric.startswith("delta") else selection
    board = Service(MODELS).ranking().leaderboard(selection, metric)
    values = {name: replicate_values(scores, LAYOUT, selection, metric) for name, scores in MODELS.items()}
    order = sorted(values, key=lambda name: values[name].mean())
    assert [(row.rank, row.model) for row in board.rows] == list(enumerate(order, 1))
    assert (board.leader, board.rows[0].tied_with_leader) == (order[0], True)
    for row in board.rows[1:]:
        assert_t_interval(row.value, row, values[row.model])
        assert row.tied_with_leader == (stats.ttest_rel(values[row.model], values[order[0]]).pvalue >= 0.05)
    assert_round_trips(board)


@pytest.mark.parametrize("horizon", [1, 2, 8, 11, 24, 67])
def test_every_range_of_leads_is_right(horizon):
    layout = layout_of(mechanism("only", (horizon,), replicates=(1, 2)))
    scores = random_scores(layout)
    ranking = Service({"m": scores}, layout).ranking()
    for start, stop in combinations(range(horizon + 1), 2):
        [row] = ranking.leaderboard(Selection(leads=(start + 1, stop))).rows
        assert row.value == pytest.approx(scores["oracle_distance"][Cell("only", horizon)][..., start:stop].mean())


def test_an_absurd_first_lead_does_not_hide_the_error_of_later_ones():
    models = with_distances(honest=1.0, absurd=lambda _, shape: np.r_[1e24, np.full(shape[-1] - 1, 2.0)])
    rows = Service(models).ranking().leaderboard(Selection(leads=(2, 16))).rows
    assert [(row.model, row.value) for row in rows] == [("honest", pytest.approx(1)), ("absurd", pytest.approx(2))]


def test_mechanisms_with_different_seeds_get_the_reports_interval():
    layout = layout_of(mechanism("a"), mechanism("b", replicates=range(50, 54)), mechanism("c", (16,), origins=(7,)))
    scores = random_scores(layout)
    [row] = Service({"m": scores}, layout).ranking().leaderboard().rows
    summary = build_report(scores, layout).summary
    interval = summary.intervals["oracle_distance"]
    assert (row.value, row.low, row.high) == pytest.approx((summary.oracle_distance, interval.low, interval.high))


def test_a_small_steady_gap_is_told_from_the_leader_although_the_intervals_overlap():
    noise = by_arm(np.arange(10.0), np.arange(10.0))
    models = with_distances(leader=noise, steady=noise + 0.01, erratic=noise[:, ::-1] + 0.5)
    leader, steady, erratic = Service(models).ranking().leaderboard().rows
    assert steady.low < leader.value
    assert (steady.tied_with_leader, erratic.tied_with_leader) == (False, True)


def test_unranked_entries_are_placed_and_equal_entries_share_a_rank():
    models = with_distances(worst=0.9, oracle=0.0, twin=0.3, mine=0.5, other_twin=0.1 + 0.2)
    ranking = Service(models).ranking(unranked=("oracle", "mine"))
    board = ranking.leaderboard()
    assert [(row.rank, row.place) for row in board.rows] == [(None, 1), (1, 1), (1, 1), (None, 3), (3, 3)]
    assert [row.tied_with_leader for row in board.rows] == [False, True, True, False, False]
    assert "twin" in board.leader
    assert [row for offset in (0, 2, 4, 6) for row in ranking.leaderboard(offset=offset, limit=2).rows] == board.rows


def test_empty_rankings_and_those_with_no_leader_or_no_spread():
    service = Service(MODELS)
    assert service.ranking([]).leaderboard().rows == []
    assert build_atlas(service.ranking([])).mechanisms[0].profiles == ()
    assert reordering(service.ranking([])).spearman is None
    board = service.ranking(["m1"], unranked=["m1"]).leaderboard()
    assert (board.leader, board.rows[0].tied_with_leader) == (None, None)
    layout = layout_of(mechanism("only", replicates=(1,)))
    [row] = Service({"m": random_scores(layout)}, layout).ranking().leaderboard().rows
    assert (row.rank, row.low, row.high, row.tied_with_leader) == (1, None, None, None)


def test_replicates_are_read_once_and_only_for_the_rows_shown_and_the_leader():
    service = Service(MODELS)
    ranking = service.ranking()
    board = ranking.leaderboard(Selection(leads=(2, 9)), offset=4, limit=3)
    ranking.leaderboard(Selection(leads=(2, 9)), offset=4, limit=3)
    ranking.leaderboard(Selection(mechanisms=("trend",), leads=(5, 6)), limit=0)
    assert sorted(service.scores_read) == sorted([board.leader, *(row.model for row in board.rows)])
    assert service.means_read == list(MODELS)


def numbered(count):
    return with_distances(**{f"m{number}": by_arm(number, 2.0 * number) for number in range(count)})


def test_a_new_entry_reloads_few_others_and_stays_hidden_from_older_rankings():
    service = Service(numbered(300))
    older = service.ranking(list(service.models)[:-1])
    before = older.leaderboard(offset=290)
    service.means_read.clear()
    rows = service.ranking().leaderboard(offset=290).rows
    assert [(row.rank, row.value) for row in rows] == [(n + 1, pytest.approx(1.5 * n)) for n in range(290, 300)]
    assert len(service.means_read) < 50
    assert older.leaderboard(offset=290) == before


def test_a_filtered_atlas_of_many_entries_gives_each_its_own_changes():
    service = Service(numbered(300))
    entries = [Entry(id=f"m{n}", model=str(n), protocol="frozen" if n % 130 < 2 else "trained") for n in range(300)]
    atlas = build_atlas(Ranking(LAYOUT, entries, service), protocols=["frozen"])
    expected = [0, 1, 130, 131, 260, 261]
    assert [int(model.model) for model in atlas.models] == expected
    assert [profile[3] for profile in atlas.mechanisms[2].profiles] == expected
    assert [changes.delta_oracle_distance for changes in atlas.mechanisms[0].late] == expected


def test_a_source_that_forgets_reads_again_and_gives_the_same_answer():
    service = Service(MODELS)
    ranking = service.ranking()
    before = ranking.leaderboard()
    service.kept.clear()
    assert ranking.leaderboard() == before
    assert service.means_read == 2 * list(MODELS)


def test_a_board_has_the_documented_fields_and_its_rows_describe_their_entries():
    about = {"submission": "s1", "account": "ann", "models_entered": 2, "protocol": "frozen", "point": "median"}
    about |= {"reduction": "Fewer epochs.", "unranked": "It is late.", "model": "mine"}
    board = Ranking(LAYOUT, [Entry(id="m0", **about)], Service(MODELS), batch="spring").leaderboard()
    assert board.batch == "spring"
    assert {name: getattr(board.rows[0], name) for name in about} == about
    assert {each.name for each in fields(Row)} == {
        *about,
        "rank",
        "place",
        "value",
        "low",
        "high",
        "tied_with_leader",
        "failed",
        "levels",
    }
    assert_round_trips(Leaderboard("spring", "mse", withheld=True))


def test_protocols_filter_and_quantile_metrics_rank_only_the_deciles():
    losses = {"second": 0.6, "first": 0.5, "other-levels": 0.1}
    models = {name: scores_from(LAYOUT, pinball=value) for name, value in losses.items()} | {"point": MODELS["m0"]}
    entries = [Entry(id=name, model=name, protocol="frozen", levels=DECILES) for name in ("second", "first")]
    entries += [
        Entry(id=name, model=name, protocol="trained", levels=levels)
        for name, levels in (("other-levels", (0.45, 0.55)), ("point", ()))
    ]
    ranking = Ranking(LAYOUT, entries, Service(models))
    assert [row.model for row in ranking.leaderboard(metric="pinball").rows] == ["first", "second"]
    board = ranking.leaderboard(protocols=["trained"])
    assert (board.total, {row.model for row in board.rows}) == (2, {"other-levels", "point"})
    assert ranking.leaderboard(protocols=["adapted"]).total == 0


@pytest.fixture(scope="module")
def honest_and_useless():
    """Noisy deciles that are a little narrow, and ±1e12 on exactly 80% of each cell's tasks."""
    truth, levels = random_truth(LAYOUT), np.array(DECILES)[:, None, None]
    normal = stats.norm.ppf(levels) + np.random.default_rng(0).normal(0, 0.2, (9, *truth.mean.shape))
    honest = truth.level[:, None] + truth.scale[:, None] * (truth.mean + 0.8 * normal * truth.variance**0.5)
    is_wide = np.array([key.replicate <= 8 for key in truth.keys])[:, None]
    useless = np.broadcast_to(np.where(is_wide, 2.5e12 * (levels - 0.5), 1e12), honest.shape)
    return {
        name: score(truth, LAYOUT, [Forecasts({16: honest[4]}, DECILES, {16: quantiles})])
        for name, quantiles in {"useless": useless, "honest": honest}.items()
    }


@pytest.mark.parametrize("change", ["", "delta_"])
@pytest.mark.parametrize("rate", ["coverage", "crossing_lead", "crossing_pair", "crossing_path"])
def test_a_useless_forecast_with_a_perfect_rate_ranks_by_its_pinball_loss(rate, change, honest_and_useless):
    ranking, metric = Service(honest_and_useless).ranking(levels=DECILES), change + rate
    board = ranking.leaderboard(metric=metric)
    honest, useless = board.rows
    assert [(row.rank, row.model) for row in board.rows] == [(1, "honest"), (2, "useless")]
    assert (board.leader, honest.tied_with_leader, useless.tied_with_leader) == ("honest", True, False)
    assert useless.value == pytest.approx(0.8 if metric == "coverage" else 0)
    values = replicate_values(honest_and_useless["honest"], LAYOUT, Selection(), metric)
    assert honest.value == pytest.approx(values.mean())
    assert honest.high - honest.value == pytest.approx(stats.t.ppf(0.975, 9) * stats.sem(values))
    moves = reordering(ranking, metric=metric)
    assert [(row.model, row.short_rank, row.long_rank) for row in moves.rows] == [("honest", 1, 1), ("useless", 2, 2)]
    assert moves.rows[1].long_value == pytest.approx(useless.value)
    assert "follow mean pinball loss" in board.formula and "follow mean pinball loss" in moves.formula


def weighted_value(text):
    ranking = Service(MODELS).ranking(["m0"])
    board = ranking.leaderboard(metric="delta_oracle_distance", weights=parse_weights(text, LAYOUT))
    return board.rows[0].value


@pytest.mark.parametrize(
    ("text", "by_mechanism", "by_lead"),
    [
        ("uniform", [1, 1, 1], [1] * 16),
        ("short-lead", [1, 1, 1], [1, 1] + [0] * 14),
        ("Long_Lead", [1, 1, 1], [0] * 8 + [1] * 8),
        ("trend-heavy", [4, 1, 1], [1] * 16),
        ("regime-heavy", [1, 4, 1], [1] * 16),
        ("tail-heavy", [1, 1, 4], [1] * 16),
        ("switching:0.7, trend = .3,", [0.3, 0.7, 0], [1] * 16),
        ("trend:3,*:1,9-16:1,1:5,2-4:0.5", [3, 1, 1], [5, 0.5, 0.5, 0.5, 0, 0, 0, 0] + [1] * 8),
    ],
)
def test_weights_give_the_weighted_stress_profile(text, by_mechanism, by_lead):
    cells = [MODELS["m0"]["oracle_distance"][Cell(each.name, 16)] for each in LAYOUT.mechanisms]
    profile = [(shift - base).mean(axis=(0, 1)) for base, shift in cells]
    assert weighted_value(text) == pytest.approx(np.average(profile, weights=np.outer(by_mechanism, by_lead)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("heavy", r"a preset \(uniform, short-lead, long-lead, trend-heavy"),
        ("trend:-1", "weights of 0 or from"),
        ("trend:nan", "weights of 0 or from"),
        ("trend:1e999", "weights of 0 or from"),
        ("trend:1e-320", "weights of 0 or from"),
        ("trend:0,5", "got '5'"),
        ("garch:1", "Choose from trend, switching, outliers"),
        ("trend:1,trend:2", "weighted twice"),
        ("1-8:1,8-9:2", "Lead 8 is weighted twice"),
        ("1-17:1", "longest horizon, 16"),
        ("trend:0", "give nothing to the selection"),
        ("x" * 9_000, "8,192 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_weights_are_refused(text, message):
    with pytest.raises(InvalidInputError, match=message):
        weighted_value(text)


def test_a_preset_is_offered_only_where_it_tells_mechanisms_apart():
    assert list(preset_choices(layout_of(mechanism("ring_26"), mechanism("hub")))) == [
        "uniform",
        "short-lead",
        "long-lead",
    ]


def test_the_formula_states_the_selection_and_the_weights():
    selection = Selection(mechanisms=("trend", "switching"), arms=("shift",), origins=(200,), leads=(3, 9))
    board = Service(MODELS).ranking().leaderboard(selection, weights=parse_weights("trend:3,*:1", LAYOUT))
    assert board.formula == (
        "Mean oracle distance (Shift) over trend, switching; horizon 16; leads 3–9; origin 200; with own weights "
        "scaled to sum to 1 (trend ×3, switching ×1, outliers ×1; leads alike). Lowest ranks first."
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "mape"}, "Choose from oracle_distance, mse, smse"),
        ({"metric": "outside_band"}, "no metric 'outside_band'"),
        ({"metric": "delta_mse", "selection": Selection(arms=("base",))}, "takes no arm"),
        ({"offset": -1}, "cannot be negative"),
    ],
)
def test_bad_queries_are_refused(options, message):
    with pytest.raises(InvalidInputError, match=message):
        Service(MODELS).ranking().leaderboard(**options)


def mean_of(name, metric, **selection):
    return replicate_values(MODELS[name], LAYOUT, Selection(**selection), metric).mean()


def test_the_atlas_matches_a_loop_and_reads_no_replicates():
    service = Service(MODELS)
    atlas = build_atlas(service.ranking(["m7", "m3"]), Selection(origins=(200,)))
    panel, where = atlas.mechanisms[1], {"mechanisms": ("switching",), "origins": (200,)}
    assert (panel.name, panel.early_leads, panel.late_leads) == ("switching", (1, 2), (15, 16))
    expected = [mean_of("m3", "delta_oracle_distance", leads=(lead, lead), **where) for lead in panel.leads]
    assert panel.profiles[1] == pytest.approx(expected)
    assert panel.late[0].delta_smse == pytest.approx(mean_of("m7", "delta_smse", leads=(15, 16), **where))
    assert panel.overall[0].delta_mse == pytest.approx(mean_of("m7", "delta_mse", horizons=(16,), **where))
    assert service.scores_read == []
    assert_round_trips(atlas)


def test_the_change_of_order_matches_scipy():
    result = reordering(Service(MODELS).ranking())
    short, long = (
        [mean_of(row.model, "delta_oracle_distance", leads=leads) for row in result.rows] for leads in ((1, 2), (9, 16))
    )
    assert [row.short_rank for row in result.rows] == stats.rankdata(short).tolist() == list(range(1, 13))
    assert [row.long_rank for row in result.rows] == stats.rankdata(long).tolist()
    assert result.spearman == pytest.approx(stats.spearmanr(short, long).statistic)
    assert_round_trips(result)


def test_on_a_ragged_layout_any_selection_is_refused_or_agrees_with_the_report_and_compare():
    layout = layout_of(
        mechanism("a", (1, 5), origins=(1, 2, 3)),
        mechanism("b", (5, 13), origins=(2,), replicates=range(8, 14)),
        mechanism("c", (2,), origins=(3, 4), replicates=(40, 41, 42), has_oracle=False),
        mechanism("d", (13,), origins=(1, 4), replicates=(7,)),
    )
    models = {name: random_scores(layout, seed) for seed, name in enumerate("xy")}
    ranking, rng, answered = Service(models, layout).ranking(), random.Random(0), 0

    def some(*choices):
        return tuple(rng.choices(choices, k=rng.choice([0, 0, 1, 2])))

    for _ in range(300):
        leads = rng.choice([None, tuple(sorted(rng.choices([1, 2, 5, 9, 14], k=2)))])
        selection = Selection(some(*"abcd"), some("base", "shift"), some(1, 2, 3, 4), some(1, 2, 5, 13), leads)
        try:
            rows = {row.model: row for row in ranking.leaderboard(selection, "mse").rows}
        except InvalidInputError:
            continue
        answered += 1
        report, x, y = build_report(models["x"], layout, selection), rows["x"], rows["y"]
        interval = report.summary.intervals.get("mse")
        ends = (interval.low, interval.high) if interval else (None, None)
        assert (x.value, x.low, x.high) == pytest.approx((report.summary.mse, *ends))
        gap = compare(models["x"], models["y"], layout, selection, "mse").overall
        assert gap.difference == pytest.approx(x.value - y.value)
        assert (x.tied_with_leader and y.tied_with_leader) == (gap.interval and not gap.interval.sign())
        assert_round_trips(report)
        assert_round_trips(build_atlas(ranking, selection))
    assert 100 < answered < 250
