"""Documents, transactions and the ledger, on SQLite and on Postgres."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import insert, select

from stresscast_migrations import migrate
from stresscast_store import blobs, ledger
from stresscast_store.database import Database, embedded_url
from stresscast_store.tables import accounts, jobs, worker_blobs


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        database = Database(embedded_url(tmp_path), vault=True)
    else:
        postgres = request.getfixturevalue("postgres")
        database = Database(postgres.url(postgres.new_database()))
    with database.alter() as connection:
        migrate(connection)
    yield database
    database.close()


def test_documents_of_any_size_come_back_bit_for_bit(database, monkeypatch):
    monkeypatch.setattr(blobs, "PART_BYTES", 256)
    rng = np.random.default_rng(0)
    documents = {
        f"size {size}": {
            "floats": rng.normal(size=(size, 3)).T,
            "swapped": np.arange(size, dtype=">i4"),
            "text": "é" * size,
        }
        for size in range(70)
    }
    with database.write() as connection:
        blobs.write(connection, worker_blobs, documents)
    with database.read() as connection:
        found = dict(blobs.read_many(connection, worker_blobs, [*documents, "absent"]))
    np.testing.assert_equal(found, documents)


def test_a_transaction_that_fails_leaves_nothing(database):
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        blobs.write(connection, worker_blobs, {"half": 1})
        ledger.enqueue(connection, "score", "score", "admin", payload={"share": 1 / 0})
    with database.read() as connection:
        assert not blobs.exists(connection, worker_blobs, "half")


def claim_all(database):
    with database.read() as connection:
        return list(iter(lambda: ledger.claim(connection, ledger.QUEUES, 60), None))


def test_racing_workers_claim_each_job_once(database):
    with database.write() as connection:
        filed = [ledger.enqueue(connection, "score", "score", "admin") for _ in range(60)]
    with ThreadPoolExecutor(6) as pool:
        claimed = [job.id for share in pool.map(claim_all, [database] * 6) for job in share]
    assert sorted(claimed) == filed


def test_accounts_take_turns_and_scoring_goes_first(database):
    with database.write() as connection:
        connection.execute(insert(accounts), [{"name": name, "is_admin": False} for name in "ab"])
        for account in "aaaabb":
            ledger.enqueue(connection, "run_model", "cpu", account)
        ledger.enqueue(connection, "score", "score", "admin")
    assert [job.account for job in claim_all(database)] == ["admin", *"aababa"]


def test_a_stream_of_newcomers_cannot_starve_a_backlog(database):
    with database.write() as connection:
        connection.execute(insert(accounts), [{"name": name, "is_admin": False} for name in "abc"])
        for account in "aaaabc":
            ledger.enqueue(connection, "run_model", "cpu", account)
        served = ""
        for _ in range(12):
            served += (account := ledger.claim(connection, ["cpu"], 60).account)
            if account != "a":
                ledger.enqueue(connection, "run_model", "cpu", account)
    assert served.count("a") == 4


@pytest.mark.parametrize("max_studies", [1, 2])
def test_racing_workers_give_no_account_more_than_its_share_of_studies(database, max_studies):
    def claim(_):
        with database.write() as connection:
            return ledger.claim(connection, ["cpu-study"], 60, max_studies)

    with database.write() as connection:
        connection.execute(insert(accounts), [{"name": name, "is_admin": False} for name in "ab"])
        for account, kind in zip("aaaaaab", ["fit_twin", "forecast", "score", *["study"] * 4], strict=True):
            ledger.enqueue(connection, kind, "cpu-study", account)
    with ThreadPoolExecutor(6) as pool:
        assert sorted(job.account for job in pool.map(claim, range(6)) if job) == [*"a" * max_studies, "b"]
    with database.read() as connection:
        assert ledger.startable_counts(connection, max_studies) == {}
        assert ledger.startable_counts(connection, max_studies + 1) == {"cpu-study": 6 - max_studies}


def test_a_lapsed_claim_can_no_longer_finish_fail_or_renew(database):
    with database.write() as connection:
        assert len({ledger.enqueue(connection, "build", "cpu", "admin", key="once") for _ in range(2)}) == 1
        stale = ledger.claim(connection, ["cpu"], lease_seconds=-1)
        assert ledger.recover_expired(connection, max_losses=5) == 1
        fresh = ledger.claim(connection, ["cpu"], lease_seconds=60)
        assert ledger.recover_expired(connection, max_losses=5) == 0
        ledger.fail(connection, stale, "too late")
        assert not ledger.renew(connection, stale, 60, 0.5)
        assert not ledger.finish(connection, stale)
        assert ledger.finish(connection, fresh)
        assert connection.execute(select(jobs.c.state, jobs.c.attempt, jobs.c.error)).one() == ("done", 2, None)
