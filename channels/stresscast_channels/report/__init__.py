"""A study's matrices side by side, and its findings in words."""
