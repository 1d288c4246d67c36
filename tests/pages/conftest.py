import os
import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pages.reading import MARKUP
from tests.service.forecasting import last_value, post, submit, tasks_of, upload_suite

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

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    installed = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("STRESSCAST_BROWSER") or next(filter(None, installed), None)
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@pytest.fixture
def page(browser, embedded):
    """A tab that fails its test on a script error, a violation of the policy or a request to another host."""
    context = browser.new_context(
        base_url=embedded.url, viewport={"width": 1200, "height": 900}, reduced_motion="reduce"
    )
    page, faults = context.new_page(), []

    def heard(message):
        # Chromium also logs each refusal that a test asks for.
        if message.type in ("error", "warning") and not re.search(r"status of 4\d\d|net::ERR_FAILED", message.text):
            faults.append(message.text)

    page.on("console", heard)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(f"{embedded.url}/") or faults.append(request.url))
    yield page
    context.close()
    assert not faults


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


@pytest.fixture(scope="session")
def small_batch(embedded):
    """An open batch that is scored in a moment, and that no test closes."""
    return embedded.create_batch(suite=upload_suite(embedded.admin), kind="open", forecasters=["naive", "ar"])


@pytest.fixture(scope="session")
def small_suite(embedded, small_batch):
    """That batch has published its suite, so several sealed ones may share it."""
    return embedded.settle(small_batch)["suite"]


@pytest.fixture(scope="session")
def crowd(embedded, small_suite):
    """An account that sees 24 models on its `batch`, most of them with `long_names` that are much alike."""
    owner = embedded.account()
    owner.long_names = [f"transformer-finetuned-on-retail-run{number:02}-with-dropout-final" for number in range(19)]
    owner.batch = embedded.create_batch(
        suite=small_suite, kind="open", seeds=list(range(12)), forecasters=["naive", "ar"]
    )
    tasks = tasks_of(owner, owner.batch)
    for number, model in enumerate([*owner.long_names, "net", "net-adapted", "net-random"]):
        points = 0.1 * last_value(tasks) + number / 10 * tasks.values.std(axis=1, keepdims=True)
        post(owner, owner.batch, tasks, points, model).raise_for_status()
    embedded.settle(owner.batch)
    return owner
