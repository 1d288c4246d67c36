"""One submission's results."""
