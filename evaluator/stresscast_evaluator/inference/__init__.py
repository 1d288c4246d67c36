"""Tests, bounds and verdicts over several models."""
