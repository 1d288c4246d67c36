"""A leaderboard as Python gives it: one that prints as a table, and draws itself in a notebook."""

from dataclasses import asdict, fields
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from stresscast.saving import as_json, save_as
from stresscast.terminal.rendering import leaderboard_columns, leaderboard_remarks, render_leaderboard
from stresscast.terminal.text import as_text, cell_text, heading
from stresscast_evaluator.ranking import leaderboard

if TYPE_CHECKING:
    import pandas as pd


class Leaderboard(leaderboard.Leaderboard):
    """One page of a ranking.

    Attributes:
        rows: The entries, best first. Each has its `model`, its `value` with `low` and `high`, and `tied_with_leader`.
            Its `rank` is None if `unranked` gives a reason, and its `place` is where it stands all the same.
        published: The paper's own figures for references that have no row.
        lines: The rows and the published figures together, in order.
        formula: How the values were made, in words.
    """

    def to_frame(self) -> "pd.DataFrame":
        """A row for each of `lines`. The column `unranked` says which are "as published"."""
        import pandas as pd

        columns = [field.name for field in fields(leaderboard.Row)]
        return pd.DataFrame(map(asdict, self.lines), columns=columns).astype({"rank": "Int64"})

    def to_latex(self) -> str:
        """Its table, for a document that loads `booktabs`."""
        from stresscast_figures.paper import leaderboard_latex

        return leaderboard_latex(self)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the leaderboard as `.json`, `.csv` or `.tex`."""
        from stresscast_figures.paper import leaderboard_csv

        return save_as(
            path,
            "A leaderboard",
            json=lambda: as_json(dict(self)),
            csv=lambda: leaderboard_csv(self),
            tex=self.to_latex,
        )

    @property
    def _title(self) -> str:
        return f"Leaderboard of {self.batch}" + ": withheld until the batch closes" * self.withheld

    def __repr__(self) -> str:
        return as_text([heading(self._title), *(() if self.withheld else render_leaderboard(self))])

    def _repr_html_(self) -> str | None:
        if self.withheld:
            return None
        columns = leaderboard_columns(self)
        head = "".join(f"<th>{escape(header)}</th>" for header in columns)
        body = "".join(
            "<tr>" + "".join(f"<td>{escape(cell_text(cell)).replace(', ', ',&nbsp;')}</td>" for cell in cells) + "</tr>"
            for cells in zip(*columns.values(), strict=True)
        )
        remarks = escape(" ".join([*leaderboard_remarks(self), self.caveat or ""]))
        # The classes keep Jupyter from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><caption>{escape(self._title)}</caption>'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><p><small>{remarks}</small></p></div>"
        )
