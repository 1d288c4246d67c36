"""How much an account may store and queue. The API and the workers both ask before they store for one."""

import shutil
from pathlib import Path

from sqlalchemy import Connection, Text, bindparam, func, select

from stresscast_domain.errors import RateLimitError, TooLargeError
from stresscast_store.database import lock
from stresscast_store.settings import MEBIBYTE, Settings
from stresscast_store.tables import datasets, jobs, onnx_files, studies, submissions, suites, twins

DISK_FULL = "The service's disk is full. An admin can delete a batch or enlarge the disk, and work then goes on."
# Left for the service's own work, such as closing a batch or deleting one.
RESERVED_DISK_BYTES = 256 * MEBIBYTE

_OWN = bindparam("account", type_=Text)
_USAGE = select(
    select(func.count()).where(jobs.c.state == "queued", jobs.c.account == _OWN).scalar_subquery(),
    *(
        select(func.coalesce(func.sum(table.c.size), 0)).where(table.c.account == _OWN).scalar_subquery()
        for table in (submissions, onnx_files, datasets, studies, suites, twins)
    ),
)


def usage(connection: Connection, account: str) -> tuple[int, int]:
    """The account's queued jobs and stored bytes."""
    queued, *sizes = connection.execute(_USAGE, {"account": account}).one()
    return queued, int(sum(sizes))


def hold_account(connection: Connection, account: str) -> None:
    """Let one transaction at a time change what the account holds."""
    lock(connection, f"account {account}")


def free_disk_bytes(connection: Connection, settings: Settings) -> int | None:
    """The room that the database can still fill, or None where its disk is out of sight."""
    if connection.dialect.name == "sqlite":
        freed = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        folder = settings.disk_path or Path(str(connection.engine.url.database)).parent
        return shutil.disk_usage(folder).free + int(connection.exec_driver_sql(freed).scalar_one())
    return shutil.disk_usage(settings.disk_path).free if settings.disk_path else None


def check_quota(connection: Connection, settings: Settings, account: str, new_bytes: int) -> None:
    """Refuse a request that would pass the account's limit of queued jobs or of storage."""
    queued, stored = usage(connection, account)
    if queued >= settings.max_queued_jobs:
        raise RateLimitError(f"This account has {queued:,} queued jobs, which is the limit. Wait for some to finish.")
    check_storage(settings, stored, new_bytes, free_disk_bytes(connection, settings))


def check_storage(settings: Settings, stored: int, new_bytes: int, free: int | None) -> None:
    """Refuse `new_bytes` for an account that holds `stored`.

    Besides its quota, an account never holds more than it leaves `free`, so it cannot fill the disk for the others.
    """
    needs = f"This needs {new_bytes / MEBIBYTE:,.1f} MiB, and the account has used {stored / MEBIBYTE:,.1f}"
    cure = "`stresscast delete` makes room."
    if stored + new_bytes > settings.max_storage_mib * MEBIBYTE:
        raise TooLargeError(f"{needs} of its {settings.max_storage_mib:,} MiB. {cure}")
    if free is not None and stored + new_bytes > free - new_bytes - RESERVED_DISK_BYTES:
        raise TooLargeError(f"{needs} MiB. The service's disk is too full to give one account more. {cure}")
