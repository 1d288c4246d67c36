"""Small forecasters that work over HTTP, as an entrant's would."""

import secrets

import numpy as np

import stresscast_formats as formats
from stresscast_domain.arrays import Forecasts


def tasks_of(client, batch):
    return formats.read_tasks(client.get(f"/v1/batches/{batch}/tasks?format=npz").raise_for_status().content)


def last_value(tasks, offset=0.0):
    return np.repeat(tasks.values[:, -1:], tasks.horizons[-1], axis=1) + offset


def as_json(tasks, points, model="mine"):
    rows = zip(tasks.ids, points.tolist(), strict=True)
    return {"model": model, "forecasts": [{"id": task, "point": point} for task, point in rows]}


def as_npz(tasks, points):
    return formats.write_forecasts(Forecasts({tasks.horizons[-1]: points}), tasks, "npz")


def post(client, batch, tasks, points, model="mine", headers=None, **params):
    address = f"/v1/batches/{batch}/submissions"
    return client.post(address, params={"model": model, **params}, content=as_npz(tasks, points), headers=headers)


def submit(client, batch, tasks, points, model="mine", **params):
    """Submit, and return the submission once it is scored or withheld."""
    answer = post(client, batch, tasks, points, model, **params)
    assert answer.status_code == 202, answer.text
    return report(client, answer.json()["id"])


def report(client, submission, **selection):
    answer = client.get(f"/v1/submissions/{submission}", params={"wait": 60, **selection})
    assert answer.status_code == 200, answer.text
    return answer.json()


def leaderboard(client, batch, **params):
    """The rows, by model name."""
    answer = client.get(f"/v1/batches/{batch}/leaderboard", params=params)
    assert answer.status_code == 200, answer.text
    return {row["model"]: row for row in answer.json()["rows"]}


def by_name(items):
    return {item["name"]: item for item in items}


SMALL_SUITE = """
name = "small"
length = 256
context = 32
origins = [240]
horizons = [4, 16]
seeds = [1, 2, 3]

[[mechanisms]]
name = "private_mechanism"
base.centre.intercept = 0.0
base.scale.sigma = 0.2
shift.scale.sigma = 0.4
"""


def upload_suite(client, text=SMALL_SUITE):
    """Upload a suite and return its name. The small one's oracle mean is zero, so a constant c has distance c²."""
    name = f"suite-{secrets.token_hex(4)}"
    client.post("/v1/suites", params={"name": name}, content=text).raise_for_status()
    suite = client.get(f"/v1/suites/{name}?wait=60").json()
    assert suite["state"] == "ready", suite
    return name


def constant(tasks, value):
    return np.full((len(tasks.values), tasks.horizons[-1]), float(value))


def small_sealed(service, **request):
    """A sealed batch of a small suite whose author does not compete, and its tasks."""
    batch = service.create_batch(**{"suite": upload_suite(service.account()), "pairs": 4, "forecasters": [], **request})
    return batch, tasks_of(service.anonymous, batch)


def finish(client, answer):
    """The job that an answer holds, once it has ended."""
    assert answer.status_code == 202, answer.text
    return client.get(f"/v1/jobs/{answer.json()['id']}?wait=60").json()
