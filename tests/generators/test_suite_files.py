import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stresscast_domain.errors import InvalidInputError, NotFoundError, TooLargeError
from stresscast_generators import (
    BUILTIN_SUITES,
    builtin_suite,
    draw_open,
    draw_sealed,
    parse_suite,
    suite_from_definition,
)
from stresscast_generators.processes.registry import KINDS
from stresscast_generators.suites.definition import write
from tests.generators.catalogue import KEY, PROCESSES, suite_of

MANUAL = (Path(__file__).parents[2] / "docs" / "suites.md").read_text(encoding="utf-8")
HEAD = 'name = "own"\n'
ONE = '[[mechanisms]]\nname = "stress"\n'
SMALL = HEAD + ONE + "shift.scale.sigma = 0.4\n"
MARKOV = 'shift = {{ kind = "markov", means = [0, 1], sigmas = [1, 1], transitions = {} }}'


@pytest.mark.parametrize("name", BUILTIN_SUITES)
def test_a_definition_parses_back_to_the_same_suite(name):
    suite = builtin_suite(name)
    again = parse_suite(json.dumps(suite.definition(), sort_keys=True))
    assert (again, again.fingerprint, again.name) == (suite, suite.fingerprint, name)
    entry = json.loads(json.dumps(suite.describe()))
    assert entry["sealable"] is (entry["why_not_sealable"] is None) is (name not in ("controls", "shocks"))
    assert "sigma" not in json.dumps(entry)


def test_an_unknown_builtin_lists_the_choices():
    with pytest.raises(NotFoundError, match="discovery, univariate"):
        builtin_suite("../discovery")


@pytest.mark.parametrize("text", re.findall(r"```(?:toml|json)\n(.*?)```", MANUAL, re.DOTALL))
def test_the_manuals_examples_draw(text):
    suite = parse_suite(text)
    assert draw_open(suite, [1]).tasks.ids
    assert draw_sealed(suite, KEY, 1).tasks.ids


def test_the_manual_names_every_kind_and_key():
    for kinds in KINDS.values():
        for kind in kinds:
            assert all(f"`{word}`" in MANUAL for word in (kind.kind, *kind.__dataclass_fields__) if word != "kind"), (
                kind
            )


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + SMALL.encode(),
        SMALL.replace("\n", "\r\n"),
        HEAD + "length = 4096.0\nseeds = { first = 1101, last = 1110 }\n" + ONE + "shift.scale.sigma = 4e-1",
        SMALL + "base.centre.slope = -0.0",
        '\ufeff\n {"mechanisms": [{"shift": {"scale": {"sigma": 0.4}}, "name": "stress"}], "name": "own"}',
    ],
)
def test_spellings_of_one_suite_have_one_fingerprint(text):
    assert parse_suite(text).fingerprint == parse_suite(SMALL).fingerprint


def test_a_shift_keeps_what_it_does_not_change_even_when_it_restates_the_kind():
    base = {"centre": {"intercept": 3}, "scale": {"kind": "garch", "omega": 1, "alpha": 0.1, "beta": 0.2}}
    changes = {"centre": {"kind": "linear", "slope": 1}, "scale": {"kind": "garch", "beta": 0.8}}
    shift = suite_of(base=base, shift=changes).mechanisms[0].shift
    assert (shift.centre.intercept, shift.centre.slope, shift.scale.alpha, shift.scale.beta) == (3, 1, 0.1, 0.8)
    system = {"kind": "var", "matrix": [[0.5]], "sigma": 2}
    assert suite_of(base=system, shift={"kind": "var", "matrix": [[0.9]]}).mechanisms[0].shift.sigma == 2


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "shift is missing. It must be a table"),
        ("shift.scale.sigm = 1", r"\['stress'\].shift.scale: There is no key 'sigm'. Did you mean 'sigma'"),
        ('shift.scale.kind = "GARCH"', "no kind 'GARCH'. Did you mean 'garch'"),
        ("shift.scale.kind = [1]", "no kind"),
        ("shift.scale = 0.4", "must be a table"),
        ("shift.scale.sigma = nan", "must be a number from .*; got nan"),
        ("shift.scale.sigma = inf", "got inf"),
        ("shift.scale.sigma = true", "got True"),
        ('shift.scale.sigma = "0,4"', "without quotes"),
        ("shift.scale.sigma = 0x" + "f" * 5000, "a huge number"),
        ("shift.scale.sigma = [0x" + "f" * 5000 + "]", "a huge number"),
        ("shift.scale.sigma = 0", "from 1e-06 to 1,000,000; got 0"),
        ("shift.scale.sigma = 0,4", "not valid TOML.*line 4"),
        ('shift.innovation = { kind = "student_t", df = 2 }', "no finite variance"),
        ('shift.scale = { kind = "garch", omega = 1, alpha = 0.3, beta = 0.7 }', "no finite variance"),
        ('shift.scale = { kind = "stochastic", sigma = 1, persistence = 1, volatility = 1 }', "no finite variance"),
        ('shift.scale = { kind = "stochastic", sigma = 1, persistence = 0.9, volatility = 9 }', "at most 5"),
        ('shift.scale = { kind = "stochastic", persistence = 0.9, volatility = 1 }', "sigma is missing"),
        ('shift.scale = { kind = "feedback", sigma = 1, persistence = 0.5, gain = 1 }', "add events"),
        ('shift.events = { kind = "level", probability = 0.1, size = 1, persistence = 1.1 }', "explodes"),
        ('shift.centre = { kind = "piecewise", steps = [5, 5], values = [0, 1] }', "must rise"),
        ('shift.centre = { kind = "piecewise", steps = [5, 5000], values = [0, 1] }', "past the length"),
        ('shift = { kind = "var", matrix = [[1.01]] }', "not stationary: matrix has spectral radius 1.01"),
        ('shift = { kind = "var", matrix = [[0.3, 0.7], [0.6, 0.4]] }', "not stationary"),
        ('shift = { kind = "var", matrix = [[0]], matrix_after = [[-2]], change_at = 9 }', "matrix_after has spectral"),
        ('shift = { kind = "var", matrix = [[0]], change_at = 9 }', "both matrix_after and change_at"),
        ('shift = { kind = "var", matrix = [[0, 0], [0]] }', "must be square"),
        ('shift = { kind = "var", matrix = [[0, 0], [0, 0]] }', "same channels"),
        (MARKOV.format("[[0.5, 0.6], [0, 1]]"), "row 1 sums to 1.1"),
        (MARKOV.format("[[1, 0], [0, 1]]"), "no single stationary"),
        ("shift = {}\nhorizons = [24, 24]", "horizon 24 is given 2 times"),
        ("shift = {}\nhorizons = 24", "must be a list"),
        ("shift = {}\nseeds = { first = 9, last = 1 }", "must rise"),
        ("shift = {}\nhidden_steps = 512", "leaves none"),
        ('shift = {}\ndescription = "\\u001b[31m"', "control characters"),
        ("shift = {}\n" + ONE + "shift = {}", "'stress' is given 2 times"),
    ],
    ids=lambda text: text[:50],
)
def test_a_bad_mechanism_is_refused_with_its_reason(lines, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_suite(HEAD + ONE + lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "file is empty"),
        (ONE + "shift = {}", "name is missing"),
        (SMALL.replace("sigma = ", "sigma =\xa0"), r"line 4.*That line starts 'shift.scale.sigma =\\xa00.4'"),
        ("// mine\n{}", "a JSON suite must start with.*'// mine'"),
        (HEAD, "mechanisms must be a list of 1 to 256"),
        (SMALL.replace("own", "=1+1"), "lower-case letter"),
        (SMALL.replace("own", "own\\n"), "lower-case letter"),
        (SMALL.replace("[[mechanisms]]", "[mechanisms]"), r"\[\[mechanisms\]\] in TOML"),
        ("horizon = [1]\n" + SMALL, "Did you mean 'horizons'"),
        ("length = 600\n" + SMALL, "cannot hold"),
        ("origins = [4000]\n" + SMALL, "between 512 and 3904; got 4000"),
        (HEAD + "factors.a.x.scale.sigma = 1\nfactors.b.y.scale.sigma = 2", "a and b both set 'scale'"),
        ('{"name": "a", "name": "b"}', "'name' is given 2 times"),
        ('{"name": "a",}', "not valid JSON"),
        ('{"name": "a", "mechanisms": [{"name": "b", "shift": {"scale": {"sigma": NaN}}}]}', "got nan"),
        (SMALL.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_reason(text, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_suite(text)


def _inherited_many_times():
    base = {"kind": "var", "matrix": [[0.01] * 32] * 32}
    return json.dumps({"name": "a", "base": base, "mechanisms": [{"name": f"m{i}", "shift": {}} for i in range(256)]})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "#" * (2**20 + 1), "at most 1 MiB"),
        (lambda: "{" + " " * 2**24, "at most 16 MiB"),
        (lambda: '{"a": ' + "[" * 100_000, "levels deep"),
        (lambda: '{"a": ' + "[" * 20 + "]" * 20 + "}", "levels deep"),
        (lambda: "a = " + "[" * 100_000, "levels deep"),
        (lambda: "a" + ".a" * 200_000 + " = 1", "levels deep"),
        (lambda: '{"a": [' + "[]," * 2_000_000 + "[]]}", "500,000 numbers"),
        (lambda: json.dumps({"base": dict.fromkeys(map(str, range(300)))}), "256 in one table"),
        (lambda: HEAD + "".join(f"factors.f{i}.level = {{}}\n" for i in range(40)), "at most 256 mechanisms"),
        (lambda: SMALL + f"horizons = {list(range(1, 30))}", "at most 16 entries"),
        (_inherited_many_times, "counting inherited"),
    ],
)
def test_a_file_past_a_limit_is_refused(make, message):
    with pytest.raises(TooLargeError, match=message):
        parse_suite(make())


def _slots(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from _slots(value)


_EXTREMES = st.sampled_from([0, 1, -1, 2, 1e-6, 1e6, -1e6, 1e-300, 1e300, 0.999999, 2.000001, 10**400, float("nan")])
_JUNK = st.sampled_from([None, True, "", "none", "var", [], {}, [[]], [None], {"kind": None}, {"first": 1}])


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.sampled_from([name for name, process in PROCESSES.items() if process.channels <= 2]), st.data())
def test_any_damaged_suite_is_refused_or_draws_usable_numbers(name, data):
    arm = PROCESSES[name]
    mechanism = {"name": "b", "base": write(arm), "shift": write(arm), "seeds": [1], "horizons": [4]}
    definition = {"name": "a", "length": 64, "context": 32, "mechanisms": [mechanism]}
    container, key = data.draw(st.sampled_from(list(_slots(definition))))
    container[key] = data.draw(_EXTREMES | _JUNK)
    try:
        suite = suite_from_definition(definition)
        truth = draw_open(suite).truth
    except (InvalidInputError, TooLargeError):
        return
    assert suite_from_definition(suite.definition()) == suite
    assert (truth.variance > 0).all()
    assert abs(truth.mean).max() < 1e12
