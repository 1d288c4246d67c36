"""The names under which a batch's reference rows are entered."""

# Owns the reference forecasters' submissions. It has no token.
REFERENCE_ACCOUNT = "reference"


def oracle_name(offset: float = 0.0) -> str:
    """The name of the oracle's row. The controls add rows that stand a known offset from it."""
    return f"oracle+{offset:g}" if offset else "oracle"


def oracle_offset(name: str) -> float:
    """The inverse of `oracle_name`."""
    return float(name.partition("+")[2] or 0)


def stem_of(name: str) -> str:
    """A reference forecaster's name without its settings."""
    return name.partition("@")[0]
