"""The generators' version, which is part of every commitment and open task id."""

# Raise it whenever a suite and its seeds or key would give other numbers than before.
VERSION = "1"
