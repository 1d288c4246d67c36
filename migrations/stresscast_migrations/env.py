"""Alembic's entry point. It runs on the connection that `alembic_config` hands it."""

from alembic import context

from stresscast_store import tables, vault

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=[tables.metadata, vault.metadata],
    include_schemas=True,
    render_as_batch=True,
)
context.run_migrations()
