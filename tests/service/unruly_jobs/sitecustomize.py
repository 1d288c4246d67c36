"""Jobs that misbehave on demand. Python loads this into every process whose PYTHONPATH names this folder."""

import os
import signal
import sys
import time
from pathlib import Path


def gated(context):
    """Say which process runs the job, wait for the gate to open, then add one to a batch's revision."""
    from stresscast_store.tables import batch_states
    from stresscast_worker.context import Outcome

    folder = Path(context.job.payload["folder"])
    (folder / f"attempt-{context.job.attempt}-{os.getpid()}").touch()
    while not (folder / "gate").exists():
        time.sleep(0.02)
    count = batch_states.update().where(batch_states.c.batch == context.job.payload["counter"])
    return Outcome(lambda connection: connection.execute(count.values(revision=batch_states.c.revision + 1)))


def deadly(context):
    os.kill(os.getpid(), signal.SIGKILL)


def indiscreet(context):
    raise ValueError("the oracle says 0.123456789")


# The processes that run jobs: an embedded worker, and a child of a Celery node.
if {"stresscast_worker.runtime.polling", "--billiard-fork"} & set(sys.orig_argv):
    from stresscast_worker.jobs import JOBS

    JOBS.update(gated=gated, deadly=deadly, indiscreet=indiscreet)
