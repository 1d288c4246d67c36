from types import SimpleNamespace

import pytest

from tests.pages.reading import MARKUP
from tests.service.forecasting import last_value, submit, tasks_of

_PLAN = """
name = "{name}"
batches = [{{ name = "{name}", suite = "discovery", pairs = 4, forecasters = ["naive", "ar"] }}]
[[contrasts]]
name = "trend"
description = '''{markup} end'''
direction = "positive"
terms = [{{ models = ["naive"], mechanism = "trend", leads = "169-192" }}]
[[contrasts]]
name = "tails"
direction = "two-sided"
terms = [{{ models = ["naive"], mechanism = "heavy_tails" }}]
[[contrasts]]
name = "absent"
direction = "two-sided"
terms = [{{ models = ["ets"], mechanism = "trend" }}]
"""


@pytest.fixture(scope="session")
def contest(embedded):
    """A plan's sealed batch, closed, which a model named with markup has entered."""
    owner = embedded.account()
    name = f"contest-{owner.name}"
    embedded.admin.post("/v1/plans", content=_PLAN.format(name=name, markup=MARKUP)).raise_for_status()
    embedded.settle(name)
    tasks = tasks_of(owner, name)
    submission = submit(owner, name, tasks, last_value(tasks, 0.1), MARKUP, protocol="trained")["id"]
    references = {run["name"]: run["submission"] for run in embedded.close_batch(name)["forecasters"]}
    return SimpleNamespace(name=name, owner=owner, submission=submission, references=references)
