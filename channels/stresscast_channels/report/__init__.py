"""A study's results, and their reading in words."""
