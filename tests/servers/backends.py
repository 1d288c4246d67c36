"""A real Postgres and a real Redis, on loopback, in temporary folders."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis

from tests.servers.install import program
from tests.servers.processes import Process, eventually, free_port

PASSWORDS = {"owner": "owner-pw", "api": "api-pw", "worker": "worker-pw"}


class Postgres:
    def __init__(self, copy_of=None):
        self.folder = Path(tempfile.mkdtemp(prefix="stresscast-postgres-"))
        self.port = free_port()
        (self.folder / "password").write_text(PASSWORDS["owner"])
        options = {"cwd": self.folder}
        if os.geteuid() == 0:
            # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        setup = ["-U", "owner", "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
        if copy_of:
            setup = ["--dbname", copy_of.url("postgres"), "--checkpoint", "fast", "--no-sync"]
        make = program("pg_basebackup" if copy_of else "initdb")
        subprocess.run([make, "-D", "data", *setup], check=True, capture_output=True, **options)
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        self.process = Process(command, self.folder / "log", **options)
        eventually(self._answers, "Postgres")

    def url(self, database, role="owner"):
        user = role if role == "owner" else f"{database}_{role}"
        return f"postgresql://{user}:{PASSWORDS[role]}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return name

    def new_database_on(self, disk):
        """A database whose tables lie in a folder of another disk."""
        space = disk / f"space_{secrets.token_hex(4)}"
        space.mkdir(0o700)
        os.chown(space, self.folder.stat().st_uid, self.folder.stat().st_gid)
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE TABLESPACE {space.name} LOCATION '{space}'")
        return self.new_database(f"TABLESPACE {space.name}")

    def crash(self):
        """An immediate shutdown: no checkpoint, so the next start must recover from the log."""
        self.process.stop(signal.SIGQUIT)

    def start(self):
        self.process.start()
        eventually(self._answers, "Postgres")

    def remove(self):
        self.crash()
        shutil.rmtree(self.folder)

    def _answers(self):
        self.process.require_alive()
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis:
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.process = Process(command, folder / "redis.log", cwd=folder)
        eventually(self._answers, "Redis")

    def command(self, *words):
        with redis.Redis(port=self.port, retry=None) as connection:
            return connection.execute_command(*words)

    def start(self):
        self.process.start()
        eventually(self._answers, "Redis")

    def _answers(self):
        self.process.require_alive()
        try:
            return self.command("PING")
        except redis.ConnectionError:
            return False
