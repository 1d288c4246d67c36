"""Checking an uploaded suite, or making one from a donor series."""

from sqlalchemy import Connection, select, update

import stresscast_generators as generators
from stresscast_domain.errors import NotFoundError
from stresscast_store import blobs, documents
from stresscast_store.tables import belongings, suites
from stresscast_worker.assignment import Assignment, Outcome
from stresscast_worker.offer import describe_suite


def check_suite(assignment: Assignment) -> Outcome:
    name = assignment.job.payload["name"]
    this_upload = (suites.c.name == name, suites.c.job == assignment.job.id)
    with assignment.database.snapshot() as connection:
        if not connection.scalar(select(suites.c.name).where(*this_upload)):
            raise NotFoundError(f"Suite {name!r} has been deleted or replaced.")
        upload = blobs.read(connection, belongings, documents.suite_upload_key(name))
    if isinstance(upload, bytes):
        suite = generators.suite_from_definition({**generators.parse_suite(upload).definition(), "name": name})
    else:
        suite = generators.donor_suite(name, upload["values"], upload["period"], description=upload["description"])
    description = describe_suite(suite)

    def store(connection: Connection) -> None:
        if connection.execute(update(suites).where(*this_upload).values(description=description)).rowcount:
            blobs.write(connection, belongings, {documents.suite_key(name): suite.definition()})
            blobs.remove(connection, belongings, [documents.suite_upload_key(name)])

    return Outcome(store)
