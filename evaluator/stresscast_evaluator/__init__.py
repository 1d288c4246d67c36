"""Scores, attribution and inference: pure functions on arrays."""
