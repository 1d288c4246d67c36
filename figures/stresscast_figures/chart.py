"""A chart, and the files it can become. Its one definition is a Vega specification."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import wrap
from typing import Any

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.wording import printable

Spec = dict[str, Any]

FORMATS = ("svg", "pdf", "png")
_PRINT_PPI = 300


@dataclass(frozen=True)
class Chart:
    """`name` tells it from the other charts of its report. `spec` holds no title, since pages set that as text.

    `subject` names the models, mechanism and selection. A page says those around the chart, and a file within it.
    """

    name: str
    title: str
    spec: Spec
    caption: str = ""
    subject: str = ""

    @property
    def heading(self) -> Spec:
        """The Vega title of its file, which holds all that is needed to read the chart alone."""
        width = self.spec["width"]
        notes = [line for text in (self.subject, self.caption) for line in wrap(printable(text), int(width / 5.6))]
        return {"text": wrap(printable(self.title), int(width / 7.6)), "subtitle": notes or ""}

    def about(self, subject: str) -> "Chart":
        """The chart with these words before its subject."""
        return replace(self, subject=f"{subject} {self.subject}".strip())

    @property
    def stem(self) -> str:
        """The name, made safe for a file."""
        return re.sub(r"[^\w-]+", "-", self.name).strip("-")[:120]

    def render(self, format: str = "svg") -> bytes:
        """The chart as the bytes of an `svg`, `pdf` or `png` file."""
        import vl_convert

        if format not in FORMATS:
            raise InvalidInputError(f"A figure is saved as {', '.join(FORMATS)}; got {format!r}.")
        svg = vl_convert.vega_to_svg(self.spec | {"title": self.heading})
        if format == "svg":
            return svg.encode()
        return vl_convert.svg_to_pdf(svg) if format == "pdf" else vl_convert.svg_to_png(svg, ppi=_PRINT_PPI)

    def save(self, path: str | Path) -> Path:
        """Write SVG, PDF or PNG, as the path's suffix says."""
        path = Path(path)
        path.write_bytes(self.render(path.suffix.lower().removeprefix(".")))
        return path

    def _repr_svg_(self) -> str:
        return self.render().decode()

    def __repr__(self) -> str:
        return f"Chart({self.name!r})"


def save_charts(charts: Iterable[Chart], folder: str | Path, format: str = "svg") -> list[Path]:
    """One file for each chart. Names that a file system would confuse are numbered."""
    files: dict[str, tuple[Path, bytes]] = {}
    for number, chart in enumerate(charts, 1):
        stem = chart.stem
        while stem.casefold() in files:
            stem = f"{stem}-{number}"
        files[stem.casefold()] = Path(folder, f"{stem}.{format}"), chart.render(format)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, content in files.values():
        path.write_bytes(content)
    return [path for path, _ in files.values()]
