"""A backup restores into either mode, and the copy publishes nothing until an admin acts."""

import pytest
from sqlalchemy import text

from stresscast_domain.errors import ConflictError
from stresscast_store.database import Database, embedded_url
from stresscast_worker.backup import copy_database
from tests.servers.processes import eventually
from tests.servers.services import Embedded, Production, restore
from tests.service.forecasting import constant, leaderboard, post, report, small_sealed, submit, tasks_of, upload_suite


@pytest.fixture(scope="module", params=["embedded", "production"])
def original(request, tmp_path_factory, postgres):
    """A service that went on after its `backup`, and then closed one of its two sealed batches."""
    folder = tmp_path_factory.mktemp("original")
    service = Embedded(folder, empty=True) if request.param == "embedded" else Production(folder, postgres)
    request.addfinalizer(service.stop)
    entrant = service.entrant = service.account()
    opened = service.create_batch(suite=upload_suite(entrant), kind="open", forecasters=["naive"])
    service.batches = [(opened, tasks_of(entrant, opened)), small_sealed(service), small_sealed(service)]
    entries = [submit(entrant, batch, tasks, constant(tasks, 1))["id"] for batch, tasks in service.batches[:2]]
    service.backup = folder / "backup"
    service.operate("backup", service.backup)
    service.close_batch(service.batches[1][0])
    service.reports = [report(entrant, entry) for entry in entries]
    return service


def state_of(service, batch):
    return service.anonymous.get(f"/v1/batches/{batch}").json()["state"]


def let_deadlines_pass(service, *batches):
    """Also waits until the scheduler has closed a new batch whose deadline passed with theirs."""
    witness, _ = small_sealed(service)
    with service.database.write() as connection:
        overdue = text("UPDATE batches SET closes_at = created_at WHERE name = :name")
        connection.execute(overdue, [{"name": name} for name in (*batches, witness)])
    eventually(lambda: state_of(service, witness) == "closed", "the witness to close")


def check_restored_copy(original, copy):
    (opened, open_tasks), (closed, _), (resumed, tasks) = original.batches
    entrant = copy.client(original.entrant.token)
    let_deadlines_pass(copy, closed, resumed)
    for batch in (closed, resumed):
        assert state_of(copy, batch) == "held"
        assert {copy.admin.get(f"/v1/batches/{batch}/{part}").status_code for part in ("revelation", "truth")} == {409}
    assert state_of(original, resumed) == "accepting"
    refusal = post(entrant, resumed, tasks, constant(tasks, 0))
    assert (refusal.status_code, "copy" in refusal.json()["detail"]) == (409, True)

    assert "deadline" in copy.admin.post(f"/v1/batches/{resumed}/resume").json()["detail"]
    copy.admin.put(f"/v1/batches/{resumed}/deadline", json={"closes_at": None}).raise_for_status()
    assert copy.admin.post(f"/v1/batches/{resumed}/resume").json()["state"] == "accepting"
    assert submit(entrant, resumed, tasks, constant(tasks, 0))["state"] == "withheld"

    copy.close_batch(closed)
    assert [report(entrant, one["id"]) for one in original.reports] == original.reports
    assert leaderboard(entrant, closed)["mine"]["submission"] == original.reports[1]["id"]
    assert submit(entrant, opened, open_tasks, constant(open_tasks, 2))["state"] == "scored"


def test_a_restored_copy_has_everything_and_holds_its_sealed_batches_until_an_admin_acts(original, tmp_path, postgres):
    for mode in ("embedded",) if original.database.embedded else ("embedded", "production"):
        copy = restore(original.backup, mode, tmp_path / mode, postgres)
        try:
            check_restored_copy(original, copy)
        finally:
            copy.stop()


def test_a_database_in_use_is_never_overwritten(original):
    source = Database(embedded_url(original.backup), vault=True)
    with pytest.raises(ConflictError, match="never overwritten"):
        copy_database(source, original.database)
    source.close()
