"""Scores, attribution and inference, as pure functions on arrays.

Results are frozen dataclasses of plain JSON values. Import them from their modules: `scoring`, `report`,
`profiles`, `leaderboard`, `atlas`, `comparison`, `bounds`, `omnibus`, `confirmation`, `controls`, `adaptation`.
"""

# Raise this whenever `scoring.score` would give other numbers, so that stored scores are made again.
VERSION = 1
