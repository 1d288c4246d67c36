"""Checking an uploaded suite, or making one from a donor series or an offered twin."""

import json
from dataclasses import replace

from sqlalchemy import Connection, select, update

import stresscast_generators as generators
from stresscast_domain.errors import NotFoundError
from stresscast_store import blobs, documents
from stresscast_store.tables import suites, user_blobs
from stresscast_worker.catalogue import describe_suite
from stresscast_worker.context import JobContext, Outcome


def check_suite(context: JobContext) -> Outcome:
    """Read an uploaded suite or donor, and store its definition in place of the upload."""
    name = context.job.payload["name"]
    this_upload = (suites.c.name == name, suites.c.job == context.job.id)
    with context.database.snapshot() as connection:
        if not connection.scalar(select(suites.c.name).where(*this_upload)):
            raise NotFoundError(f"Suite {name!r} has been deleted or replaced.")
        upload = blobs.read(connection, user_blobs, documents.suite_upload_key(name))
        twin = connection.scalar(select(suites.c.twin).where(*this_upload))
        offered = twin and blobs.read(connection, user_blobs, documents.suite_key(twin))
    if offered:
        suite = generators.stored_suite(offered)
        # A gap cannot be sealed.
        suite = replace(suite, name=name, mechanisms=tuple(one for one in suite.mechanisms if one.sweep != "gap"))
    elif isinstance(upload, bytes):
        suite = generators.suite_from_definition({**generators.parse_suite(upload).definition(), "name": name})
    else:
        suite = generators.donor_suite(
            name, upload["values"], upload["period"], filled=upload.get("filled"), description=upload["description"]
        )
    description = describe_suite(suite)

    def store(connection: Connection) -> None:
        if connection.execute(update(suites).where(*this_upload).values(description=description)).rowcount:
            # Inheritance and crossed factors can make a definition far larger than its file.
            size = blobs.write(connection, user_blobs, {documents.suite_key(name): suite.definition()})
            connection.execute(update(suites).where(*this_upload).values(size=size + len(json.dumps(description))))
            blobs.remove(connection, user_blobs, [documents.suite_upload_key(name)])

    return Outcome(store)
