"""Scores, attribution and inference, as pure functions on arrays.

Results are frozen dataclasses of plain JSON values. Import them from the modules of `scoring`, `reports`, `ranking`
and `inference`. Scores may load lazily, so every function takes a metric from them, reduces it and lets it go.
"""

# Raise this whenever `Scorer.score` would give other numbers, so that stored scores are made again.
VERSION = 2
