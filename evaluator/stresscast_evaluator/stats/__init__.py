"""Intervals, resampling and tests over replicates."""
