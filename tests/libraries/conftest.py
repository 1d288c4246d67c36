import re
from pathlib import Path

import pytest

import stresscast
from stresscast import evaluation
from stresscast_generators import builtin_suite, suite_from_definition
from tests.client.conftest import cli, no_server_named  # noqa: F401

DOCS = Path(__file__).parents[2] / "docs" / "models.md"


@pytest.fixture
def run_example(monkeypatch):
    """Evaluates a library's model from the docs, on one mechanism and one seed of the default suite."""
    whole = builtin_suite("discovery").definition()
    first = whole["mechanisms"][0] | {"seeds": [1]}
    monkeypatch.setattr(evaluation, "DEFAULT_SUITE", suite_from_definition(whole | {"mechanisms": [first]}))

    def run(library, **names):
        code = re.search(rf"\n# {library}\n(.*?)(\n# |```)", DOCS.read_text(encoding="utf-8"), re.DOTALL)[1]
        exec(code, names)
        return stresscast.evaluate(names["model"])

    return run
