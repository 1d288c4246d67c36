"""Stresscast as operators run it: real processes started from the command line, in either mode."""

import os
import secrets
import subprocess
import sys

import httpx
from sqlalchemy import insert

from stresscast_migrations import migrate
from stresscast_store.database import Database, embedded_url
from stresscast_store.tables import audit_log
from tests.servers.backends import PASSWORDS, Redis
from tests.servers.processes import Process, eventually, free_port

STRESSCAST = [sys.executable, "-P", "-m", "stresscast"]


def environment(inherited=os.environ, **settings):
    """An environment with only the given settings of Stresscast's, and its weights folder."""
    kept = {name: value for name, value in inherited.items() if not name.startswith("STRESSCAST_") or "WEIGHTS" in name}
    return kept | {f"STRESSCAST_{name.upper()}": str(value) for name, value in settings.items()}


class RunningService:
    """`admin` and `anonymous` are httpx clients; `database` is the owner's view, vault included."""

    def __init__(self, folder, settings):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.admin_token = f"admin-{secrets.token_hex(16)}"
        self.settings = {"requests_per_second": 100_000, **settings}
        self.log = folder / "service.log"
        self._clients = []
        self.anonymous, self.admin = self.client(None), self.client(self.admin_token)

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)
        client.token = token
        self._clients.append(client)
        return client

    def account(self, name=None):
        """A client for a new account, with its `name` and `token` as attributes."""
        name = name or f"user-{secrets.token_hex(4)}"
        client = self.client(self.admin.post("/v1/accounts", json={"name": name}).raise_for_status().json()["token"])
        client.name = name
        return client

    def create_batch(self, **request):
        """Ask for a batch, wait for all its jobs, and return its name."""
        request.setdefault("name", f"batch-{secrets.token_hex(4)}")
        request.setdefault("suite", "discovery")  # a third the size of a sealed batch's own default
        answer = self.admin.post("/v1/batches", json=request)
        assert answer.status_code == 202, answer.text
        batch = self.settle(request["name"])
        assert batch["state"] == "accepting", batch
        return request["name"]

    def close_batch(self, name):
        self.admin.post(f"/v1/batches/{name}/close").raise_for_status()
        batch = self.settle(name)
        assert batch["state"] == "closed", batch
        return batch

    def settle(self, name, seconds=300):
        """The batch, once no job of it is pending."""

        def settled():
            batch = self.admin.get(f"/v1/batches/{name}", params={"wait": 10}).raise_for_status().json()
            return not batch["jobs_pending"] and batch

        return eventually(settled, f"the jobs of batch {name}", seconds)

    def await_idle(self):
        """Wait out the jobs that other tests have left behind."""
        pending = [f"/v1/jobs?state={state}" for state in ("queued", "running", "queued")]
        eventually(lambda: not any(self.admin.get(jobs).json()["total"] for jobs in pending), "all jobs to end")

    def await_ready(self):
        def ready():
            self.api.require_alive()
            try:
                return self.anonymous.get("/health").is_success
            except httpx.TransportError:
                return False

        eventually(ready, "the service to be ready")

    def stop(self):
        for client in self._clients:
            client.close()
        self.api.stop()
        self.database.close()


class Embedded(RunningService):
    """`stresscast serve`. An `empty` one starts in half the time, as one whose first batch has been deleted."""

    def __init__(self, folder, *, data_dir=None, empty=False, **settings):
        super().__init__(folder, settings)
        self.data_dir = data_dir or folder / "data"
        if empty:
            self.data_dir.mkdir()
            with Database(embedded_url(self.data_dir), vault=True).alter() as connection:
                migrate(connection)
                deletion = {"account": "admin", "action": "delete batch", "subject": "discovery", "detail": {}}
                connection.execute(insert(audit_log), deletion)
        command = [*STRESSCAST, "serve", "--port", self.port, "--data-dir", self.data_dir]
        self.api = Process(command, self.log, env=environment(admin_token=self.admin_token, **self.settings))
        self.await_ready()
        self.database = Database(embedded_url(self.data_dir), vault=True)

    def worker_processes(self):
        return self.api.descendants()

    def operate(self, *words):
        """Run `backup` or `restore` on this service's database."""
        subprocess.run([*STRESSCAST, *map(str, words), "--data-dir", self.data_dir], check=True, env=environment())


class Production(RunningService):
    """Postgres, Redis and Celery, each part under its own role. It starts from a backup if given one."""

    def __init__(self, folder, postgres, *, backup=None, workers=1, database_name=None, **settings):
        super().__init__(folder, settings)
        self.postgres, self.redis = postgres, Redis(folder)
        self._inherited = dict(os.environ)
        self.database_name = database_name or postgres.new_database()
        self.database = Database(postgres.url(self.database_name))
        if backup:
            self.operate("restore", backup)
        else:
            with self.database.alter() as connection:
                migrate(connection, {role: PASSWORDS[role] for role in ("api", "worker")})
        self.workers = [self.start_worker() for _ in range(workers)]
        api_settings = self.environment_of("api", admin_token=self.admin_token)
        self.api = Process([*STRESSCAST, "api", "--port", self.port], self.log, env=api_settings)
        self.await_ready()

    def environment_of(self, role, **more):
        database_url = self.postgres.url(self.database_name, role)
        return environment(
            self._inherited, database_url=database_url, redis_url=self.redis.url, **self.settings, **more
        )

    def start_worker(self, *options):
        return Process([*STRESSCAST, "worker", *options], self.log, env=self.environment_of("worker"))

    def worker_processes(self):
        return [process for worker in self.workers for process in worker.descendants()]

    def operate(self, *words):
        passwords = {"api_password": PASSWORDS["api"], "worker_password": PASSWORDS["worker"]}
        subprocess.run([*STRESSCAST, *map(str, words)], check=True, env=self.environment_of("owner", **passwords))

    def stop(self):
        for worker in self.workers:
            worker.kill()
        super().stop()
        self.redis.process.kill()


def restore(backup, mode, folder, postgres):
    """A running service of either mode, restored from a backup into a new folder."""
    folder.mkdir()
    if mode == "production":
        return Production(folder, postgres, backup=backup)
    subprocess.run([*STRESSCAST, "restore", backup, "--data-dir", folder / "data"], check=True, env=environment())
    return Embedded(folder)
