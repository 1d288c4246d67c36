"""Suites: their definition, their files, and those that are built in."""
