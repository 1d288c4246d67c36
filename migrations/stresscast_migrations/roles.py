"""The Postgres roles and their rights. Each database has its own two, `NAME_api` and `NAME_worker`.

Roles belong to the server and not to the database, so a dump holds none. They are therefore no part of any
migration, and are set afresh after each.
"""

from collections.abc import Iterator, Mapping

from psycopg import sql
from sqlalchemy import Connection, text

from stresscast_domain.errors import ConflictError, InvalidInputError

_READ = "SELECT"
_ADD = "SELECT, INSERT"
_CHANGE = "SELECT, INSERT, UPDATE"
_REPLACE = "SELECT, INSERT, DELETE"
_REMOVE = "SELECT, DELETE"
_ALL = "SELECT, INSERT, UPDATE, DELETE"

PARTS = ("api", "worker")
# Table: the API's rights, the workers' rights.
RIGHTS = {
    "alembic_version": (_READ, _READ),
    "accounts": (f"{_ADD}, UPDATE (deleted_at)", _READ),
    "tokens": (_CHANGE, ""),
    "answers": (_REPLACE, "SELECT (created_at), DELETE"),
    "audit_log": (_ADD, ""),
    "models": (_CHANGE, _REMOVE),
    "onnx_files": (_ADD, _REMOVE),
    "suites": (_REPLACE, f"{_REMOVE}, UPDATE"),
    "plans": (_ADD, _REMOVE),
    "batches": (f"{_ADD}, UPDATE (closes_at, home)", _REMOVE),
    "twins": (_ADD, f"{_REMOVE}, UPDATE (size, description)"),
    "batch_states": (_READ, _ALL),
    "submissions": (_ADD, f"{_REPLACE}, UPDATE (size)"),
    "counted": (_READ, _REPLACE),
    "runs": (_READ, _REPLACE),
    "results": (_READ, _REPLACE),
    "shares": (_REPLACE, "SELECT (submission), DELETE"),
    "datasets": (_REPLACE, _REMOVE),
    "studies": (_REPLACE, f"{_REMOVE}, UPDATE"),
    "jobs": (_CHANGE, _ALL),
    "workers": (_READ, _REPLACE),
    "uploads": (_ADD, _REMOVE),
    "belongings": (_REPLACE, _REPLACE),
    "published": (_READ, _REPLACE),
    "vault.keys": ("", _REPLACE),
    "vault.truths": ("", _REPLACE),
}

_MAX_NAME_BYTES = 63
# Each role with each database in which, or on which, it has a right.
_HOLDINGS = (
    "pg_shdepend JOIN pg_roles ON pg_roles.oid = refobjid JOIN pg_database"
    " ON pg_database.oid = CASE dbid WHEN 0 THEN objid ELSE dbid END WHERE deptype = 'a'"
)
_SERVICE_ROLES_HERE = text(
    f"SELECT DISTINCT rolname FROM {_HOLDINGS} AND datname = current_database() AND rolname ~ '_(api|worker)$'"
)
_USED_ELSEWHERE = text(
    f"SELECT rolname, datname FROM {_HOLDINGS} AND datname <> current_database() AND rolname = ANY (:roles)"
)


def role_names(connection: Connection) -> list[str]:
    """This database's roles, in the order of `PARTS`."""
    database = connection.scalar(text("SELECT current_database()"))
    names = [f"{database}_{part}" for part in PARTS]
    if len(names[-1].encode()) > _MAX_NAME_BYTES:
        raise InvalidInputError(f"Postgres would cut the role's name {names[-1]!r} short. Use a shorter database name.")
    return names


def grant_rights(connection: Connection, passwords: Mapping[str, str | None]) -> None:
    """Create the roles and give them exactly `RIGHTS`. `passwords` holds a new one for any of `PARTS`."""
    roles = role_names(connection)
    if shared := connection.execute(_USED_ELSEWHERE, {"roles": roles}).first():
        raise ConflictError(
            f"The role {shared.rolname} has rights in the database {shared.datname}, and sharing it would let each"
            f" service into the other. Run `stresscast migrate` on {shared.datname} first, to give it its own roles."
        )
    for statement in _statements(connection, roles, passwords):
        connection.connection.cursor().execute(statement)


def _statements(
    connection: Connection, roles: list[str], passwords: Mapping[str, str | None]
) -> Iterator[sql.Composed]:
    database = sql.Identifier(connection.execute(text("SELECT current_database()")).scalar_one())
    yield sql.SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(database)
    # A restored dump or a renamed database still grants its rights to another database's roles.
    for holder in map(sql.Identifier, connection.scalars(_SERVICE_ROLES_HERE).all()):
        yield sql.SQL("REVOKE ALL ON DATABASE {} FROM {}").format(database, holder)
        for things in ("ALL TABLES IN SCHEMA public, vault", "ALL SEQUENCES IN SCHEMA public", "SCHEMA vault"):
            yield sql.SQL("REVOKE ALL ON {} FROM {}").format(sql.SQL(things), holder)
    for position, (part, name) in enumerate(zip(PARTS, roles, strict=True)):
        role = sql.Identifier(name)
        if not connection.scalar(text("SELECT 1 FROM pg_roles WHERE rolname = :name"), {"name": name}):
            yield sql.SQL("CREATE ROLE {} LOGIN").format(role)
        if password := passwords.get(part):
            yield sql.SQL("ALTER ROLE {} PASSWORD {}").format(role, password)
        yield sql.SQL("GRANT CONNECT ON DATABASE {} TO {}").format(database, role)
        yield sql.SQL("GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {}").format(role)
        for table, rights in RIGHTS.items():
            if rights[position]:
                yield sql.SQL("GRANT {} ON {} TO {}").format(sql.SQL(rights[position]), sql.SQL(table), role)
    yield sql.SQL("GRANT USAGE ON SCHEMA vault TO {}").format(sql.Identifier(roles[PARTS.index("worker")]))
