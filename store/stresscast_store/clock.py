"""The one clock of a service. Where a database server is shared by several machines, it is that server's."""

import time
from datetime import UTC, datetime

_ahead_seconds = 0.0


def now() -> datetime:
    """The present time, in UTC."""
    return datetime.fromtimestamp(time.time() + _ahead_seconds, UTC)


def set_clock(moment: datetime) -> None:
    """Go by a clock that has just said `moment`, so that a wrong one here cannot close a batch early."""
    global _ahead_seconds
    _ahead_seconds = moment.timestamp() - time.time()
