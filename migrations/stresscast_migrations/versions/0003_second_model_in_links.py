"""Let a share link open a second submission."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Add the column, which earlier links leave empty."""
    op.add_column("shares", sa.Column("against", sa.Text))
    op.create_index("ix_shares_against", "shares", ["against"])
