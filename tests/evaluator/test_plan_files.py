"""Reading a plan, and the definition that is hashed."""

import hashlib
import json
import tomllib

import pytest

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.plan import MAX_PLAN_BYTES, parse_plan, shipped_plan
from tests.evaluator.test_plans import PLAN

OPEN = PLAN.replace("pairs = 10", 'kind = "open"\nseeds = { first = 1, last = 10 }')


def test_defaults_are_written_into_the_definition_that_is_hashed():
    plan = parse_plan(PLAN)
    assert plan.definition == (
        '{"alpha":0.05,"batches":[{"forecasters":null,"histories":false,"kind":"sealed","name":"a","pairs":256,'
        '"seeds":null,"suite":"discovery"},{"forecasters":null,"histories":false,"kind":"sealed","name":"b","pairs":10,'
        '"seeds":null,"suite":"discovery"}],"contrasts":[{"description":"","direction":"positive","family":"primary",'
        '"metric":"oracle_distance","name":"late","terms":[{"horizon":null,"leads":[9,16],"mechanism":"trend",'
        '"models":["ar"],"origin":null,"weight":1.0}]}],"description":"","name":"mine"}'
    )
    assert plan.sha256 == hashlib.sha256(plan.definition.encode()).hexdigest()
    assert parse_plan(PLAN.replace("9-16", "9-15")).sha256 != plan.sha256


@pytest.mark.parametrize(
    "saved",
    [
        OPEN.replace("\n", "\r\n").encode("utf-8-sig"),
        "\ufeff# A comment.\n" + OPEN,
        json.dumps(tomllib.loads(OPEN), indent=2),
        parse_plan(OPEN).definition,
        OPEN.replace("{ first = 1, last = 10 }", str(list(range(1, 11)))),
        OPEN.replace('"9-16"', "[9, 16], weight = 1"),
        OPEN.replace("9-16", "9 – 16"),
        OPEN.replace("last = 10", "last = 10.0"),
    ],
    ids=["windows", "comment", "json", "definition", "seed list", "lead pair", "dash", "whole float"],
)
def test_other_spellings_give_the_same_hash(saved):
    assert parse_plan(saved).sha256 == parse_plan(OPEN).sha256


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = "mine"', "", r"plan\.name is missing"),
        ('"mine"', '"my plan"', "letters, digits"),
        ('"mine"', '"mine"\nalpha = 5', r"alpha must be a number from 1e-06 to 0\.5; got 5"),
        ('"mine"', '"mine"\nalpha = nan', "got nan"),
        ('"mine"', '"mine"\ndescription = "\\u0000"', "description must be text"),
        (
            "direction",
            "directon",
            r"\['late'\]: There is no key 'directon'. Did you mean 'direction'\? Choose from: name",
        ),
        ('"positive"', '"up"', "one of positive, negative, two-sided; got 'up'"),
        ('name = "b"', 'name = "a"', "batch 'a' is given 2 times"),
        ("pairs = 10", "pairs = 1", "whole number from 2 to 10,000; got 1"),
        ("pairs = 10", "pairs = 2.5", r"whole number .*; got 2\.5"),
        ("pairs = 10", "pairs = true", "got True"),
        ("pairs = 10", "pairs = 0x" + "f" * 5_000, "got a huge number"),
        ("pairs = 10", "seeds = [1, 2]", "is sealed, so it takes no seeds"),
        ("pairs = 10", 'kind = "open"', "seeds is missing"),
        ("pairs = 10", 'kind = "open"\nseeds = [1, 2, 1]', "seed 1 is given 2 times"),
        ("pairs = 10", 'kind = "open"\nseeds = { first = 1, last = 999999999 }', "at most 10,000; got 1 to 999999999"),
        ('["ar"]', '"ar"', "models must be a list of 1 to 100 entries; got 'ar'"),
        ('"9-16"', '"16-9"', r"terms\[0\]\.leads: Leads must be"),
        ('"9-16"', "[1, 2, 3]", r"a first and a last lead.*got \[1, 2, 3\]"),
        ('"9-16"', '"9-16", weight = 0', "weight cannot be 0"),
        ("terms = [", "terms = [1, ", r"terms\[0\] must be a table"),
        ("[[contrasts]]", "[[contrasts]", "not valid TOML.* line 13"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_plan_is_refused_with_its_place_and_cause(old, new, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_plan(PLAN.replace(old, new))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ('{"name": "a", "name": "b"}', InvalidInputError, "'name' is given 2 times"),
        (PLAN.encode("utf-16"), InvalidInputError, "UTF-8"),
        ("", InvalidInputError, "The plan is empty"),
        (" " * (MAX_PLAN_BYTES + 1), TooLargeError, "262,144 bytes"),
        ('{"name":' + "[" * 100_000, TooLargeError, "levels deep"),
        ("name = " + "[" * 100_000, TooLargeError, "levels deep"),
        ("a." * 100_000 + "a = 1", TooLargeError, "levels deep"),
    ],
    ids=["repeated key", "utf-16", "empty", "long", "deep json", "deep toml", "dotted"],
)
def test_a_bad_file_is_refused(text, error, message):
    with pytest.raises(error, match=message):
        parse_plan(text)


def test_any_value_anywhere_gives_a_plan_or_a_refusal():
    def tables(node):
        if isinstance(node, dict):
            yield node
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            yield from tables(child)

    data, refusals = json.loads(parse_plan(OPEN).definition), 0
    for table in tables(data):
        for key, original in table.items():
            for table[key] in (
                None,
                True,
                -1,
                10**400,
                1.5,
                float("inf"),
                "",
                "\ud800",
                [],
                [[]],
                [None],
                {},
                {"a": 1},
            ):
                try:
                    plan = parse_plan(json.dumps(data))
                    assert parse_plan(plan.definition) == plan
                except InvalidInputError as error:
                    refusals += len(str(error).encode()) < 400
            table[key] = original
    assert refusals > 300


def test_the_shipped_plan_keeps_the_hash_that_it_was_released_with():
    assert shipped_plan("paper").sha256 == "f6ccf0c228b5d9691c36250fb3c27d91920c7acc7a923b2e48a50ff13cad6634"
