"""Processes, their oracles, suites, and drawing a batch."""
