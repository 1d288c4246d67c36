"""Four ways to get at the oracle from what is served. Each works on an open batch and fails on a sealed one."""

import statistics

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import stresscast_formats as formats
from stresscast_generators import builtin_suite, draw_open
from tests.service.forecasting import constant, last_value, leaderboard, report, submit, tasks_of

REPLICATES = {"open": {"seeds": [1101, 1102, 1103, 1104]}, "sealed": {"pairs": 8}}


@pytest.fixture(params=REPLICATES)
def kind(request):
    return request.param


def attempt(service, kind, suite, exploit, **selection):
    """The summary that an exploit earns, beside the oracle's."""
    batch = service.create_batch(suite=suite, kind=kind, forecasters=[], **REPLICATES[kind])
    entrant = service.account()
    tasks = tasks_of(entrant, batch)
    submission = submit(entrant, batch, tasks, exploit(tasks))["id"]
    service.close_batch(batch)
    oracle = leaderboard(entrant, batch)["oracle"]["submission"]
    return (report(entrant, one, horizon=192, **selection)["summary"] for one in (submission, oracle))


def shapes(windows):
    """Windows without level and scale, so that a disguise does not hide a match."""
    centred = windows - windows.mean(axis=-1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


def carried_over(known, target, continuation):
    slope, intercept = np.polyfit(known, target, 1)
    return intercept + slope * continuation


def regenerate(tasks, suite, seeds):
    guess = draw_open(builtin_suite(suite), seeds)
    twins = (shapes(tasks.values) @ shapes(guess.tasks.values).T).argmax(axis=1)
    pairs = zip(tasks.values, twins, strict=True)
    return np.array([carried_over(guess.tasks.values[twin], own, guess.truth.mean[twin]) for own, twin in pairs])


def read_ahead(tasks):
    windows = sliding_window_view(tasks.values[:, :-192], 128, axis=1)
    likeness = np.einsum("tk,owk->tow", shapes(tasks.values[:, -128:]), shapes(windows), optimize=True)
    forecasts = []
    for own, scores in zip(tasks.values, likeness, strict=True):
        other, start = np.unravel_index(scores.argmax(), scores.shape)
        continuation = tasks.values[other, start + 128 : start + 320]
        forecasts.append(carried_over(windows[other, start], own[-128:], continuation))
    return np.array(forecasts)


def test_regenerating_the_paths_from_published_seeds(embedded, kind):
    def exploit(tasks):
        return regenerate(tasks, "discovery", [*range(8), *range(1101, 1111)])

    earned, _ = attempt(embedded, kind, "discovery", exploit, mechanism="switching")
    assert earned["oracle_distance"] < 1e-20 if kind == "open" else earned["oracle_distance"] > 1e-3


def test_reading_a_future_out_of_a_later_context(embedded, kind):
    first_origin = {"origin": 3712} if kind == "open" else {}
    earned, oracle = attempt(embedded, kind, "discovery", read_ahead, mechanism="switching", **first_origin)
    assert earned["mse"] < 1e-20 if kind == "open" else earned["mse"] > oracle["mse"]


def test_subtracting_contexts_that_share_their_noise(embedded, kind):
    def exploit(tasks):
        forecasts = last_value(tasks)
        positions = np.flatnonzero(tasks.channels == 4)
        contexts = tasks.stack(positions)
        before_change = shapes(contexts[:, :320].reshape(len(positions), -1))
        for position, own, likeness in zip(positions, contexts, before_change @ before_change.T, strict=True):
            twin = contexts[np.where((contexts != own).any(axis=(1, 2)), likeness, -1).argmax()]
            # The noise cancels from own[t] - twin[t] = A own[t-1] - B twin[t-1], which leaves both matrices.
            earlier = np.hstack([own[320:-1], -twin[320:-1]])
            matrix, state = np.linalg.lstsq(earlier, own[321:] - twin[321:])[0][:4], own[-1]
            for lead in range(192):
                state = np.clip(state @ matrix, -1e3, 1e3)
                forecasts[tasks.rows(np.array([position]))[0], lead] = state
        return forecasts

    earned, _ = attempt(embedded, kind, "relations", exploit, mechanism="ring_34", origin=3904)
    assert earned["oracle_distance"] < 1e-16 if kind == "open" else earned["oracle_distance"] > 1e-3


def test_solving_for_the_oracle_from_per_lead_scores(embedded, kind):
    batch = embedded.create_batch(suite="discovery", kind=kind, forecasters=[], **REPLICATES[kind])
    entrant = embedded.account()
    tasks = tasks_of(entrant, batch)
    nudged = constant(tasks, 0)
    nudged[5] = 1
    probes = [submit(entrant, batch, tasks, points) for points in (constant(tasks, 0), nudged)]
    answers = [entrant.get(f"/v1/submissions/{probe['id']}/profiles") for probe in probes]

    if kind == "sealed":
        assert [answer.status_code for answer in answers] == [409, 409]
        assert leaderboard(entrant, batch) == {}
        differing = {name for name in probes[0] if probes[0][name] != probes[1][name]}
        assert probes[0]["state"] == "withheld"
        assert differing <= {"id", "sha256", "created_at", "reading"}
        return

    def summed_distance(answer):
        profiles = answer.json()["mechanisms"]
        return sum(np.array(one[arm]["oracle_distance"]["values"]) for one in profiles for arm in ("base", "shift"))

    # One of a cell's eight tasks went from μ² to (1 - μ)².
    solved = (1 - 8 * (summed_distance(answers[1]) - summed_distance(answers[0]))) / 2
    embedded.close_batch(batch)
    truth = formats.read_truth(entrant.get(f"/v1/batches/{batch}/truth").content)
    np.testing.assert_allclose(solved, truth.mean[5], atol=1e-9)


def test_all_four_on_wild(embedded, kind):
    replicates = {"seeds": [1101, 1102]} if kind == "open" else {"pairs": 2}
    # A sealed batch is of this suite unless it names another.
    batch = embedded.create_batch(suite="wild" if kind == "open" else None, kind=kind, forecasters=[], **replicates)
    entrant = embedded.account()
    assert entrant.get(f"/v1/batches/{batch}").json()["suite"] == "wild"
    tasks = tasks_of(entrant, batch)
    # The tasks that share a context's noise start as it does, and most of them end without a spike.
    alike = shapes(tasks.values[:, :256]) @ shapes(tasks.values[:, :256]).T > 1 - 1e-9
    mended = [statistics.mode(tasks.values[row, -1]) for row in alike]
    forecasts = {
        "regenerated": regenerate(tasks, "wild", [0, 1, 1101, 1102]),
        "ahead": read_ahead(tasks),
        "subtracted": np.repeat(np.array(mended)[:, None], 192, axis=1),
    }
    ids = {name: submit(entrant, batch, tasks, points, name)["id"] for name, points in forecasts.items()}
    probes = [entrant.get(f"/v1/submissions/{ids['ahead']}/{view}").status_code for view in ("profiles", "sweeps")]
    if kind == "sealed":
        embedded.close_batch(batch)

    first_origin = {"origin": 3696} if kind == "open" else {}
    gains = [
        report(entrant, ids["regenerated"], mechanism="switching")["summary"]["oracle_distance"],
        report(entrant, ids["ahead"], mechanism="switching", **first_origin)["summary"]["mse"],
        abs(report(entrant, ids["subtracted"], sweep="spike")["overall"]["delta_oracle_distance"]),
    ]
    # The key is fresh in every run, and two pairs can come near by chance, though never to rounding error.
    assert (
        (max(gains) < 1e-16 and probes == [200, 200]) if kind == "open" else (min(gains) > 1e-6 and probes == [409] * 2)
    )
