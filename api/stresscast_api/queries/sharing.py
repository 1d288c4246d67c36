"""Share links. Only a secret's digest is stored, so a link cannot be shown again."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, select

from stresscast_api.queries.accounts import digest_of
from stresscast_store.tables import shares, submissions


@dataclass(frozen=True)
class ShareLink:
    """A link that opens the report of `submission`, and that of `against` if it has a second model."""

    submission: str
    against: str | None
    created_at: datetime


def opening(submission: str) -> ColumnElement[bool]:
    """The condition that a link opens this submission, as its first model or its second."""
    return (shares.c.submission == submission) | (shares.c.against == submission)


def find_links(connection: Connection, submission: str, secret: str | None = None) -> list[ShareLink]:
    """The links that open a submission, oldest first, or only the one with this secret."""
    # The second model may have been deleted since.
    with_second = shares.outerjoin(submissions, submissions.c.id == shares.c.against)
    query = select(shares.c.submission, submissions.c.id, shares.c.created_at).select_from(with_second)
    query = query.where(opening(submission))
    if secret is not None:
        query = query.where(shares.c.digest == digest_of(secret))
    return [ShareLink(*row) for row in connection.execute(query.order_by(shares.c.created_at))]
