"""Write python.md from the docstrings of the public names: `python docs/make_reference.py`."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from textwrap import dedent, fill

import stresscast
from stresscast.leaderboard import Leaderboard
from stresscast.study_report import StudyReport

PAGE = Path(__file__).with_name("python.md")
SECTIONS = {
    "Functions": "evaluate compare twin inspect reference breaking_points channels load_supported_model",
    "Results": "Report Comparison Leaderboard StudyReport",
    "Your own model": "Forecast Forecaster",
    "Your own suite": "Suite Mechanism sweep Process Simulation Oracle Law NormalLaw StudentLaw",
    "A server": "Client",
}
# Users get these from other calls, and never import them.
RETURNED = {"Leaderboard": Leaderboard, "StudyReport": StudyReport}
ELSEWHERE = {
    "stresscast_generators": "parse_suite draw_open donor_suite var_systems",
    "stresscast_forecasters.uploaded": "export_onnx OnnxForecaster",
    "stresscast_channels": "compare_rankings hierarchical_mean",
}
# These classes' other members serve Stresscast itself.
ONLY = {
    "Forecast": (),
    "Mechanism": (),
    "NormalLaw": (),
    "StudentLaw": (),
    "Suite": ("save", "definition", "fingerprint"),
    "Process": ("simulate", "sample", "channels", "finite_fourth_moment", "has_seasons", "change_points"),
}
LEFT_OUT = {"render", "comparable", "title"}


def page() -> str:
    """The whole reference, in Markdown."""
    parts = [
        "<!-- Made by docs/make_reference.py. Change the docstrings, and run that. -->",
        "# Python reference",
        "These names are in `stresscast`, and `help()` gives their types. A result prints as text, and draws itself "
        "in a notebook.",
    ]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts.extend(entry(name, RETURNED.get(name) or getattr(stresscast, name)))
    errors = [stresscast.StresscastError, *stresscast.StresscastError.__subclasses__()]
    raised = {error.__name__: error.__doc__ for error in errors if error.__name__ in stresscast.__all__}
    parts += ["## Errors", "Each of the others is a `StresscastError`.", table("Error", raised)]
    others = {
        f"{package}.{name}": inspect.getdoc(getattr(import_module(package), name)).partition("\n\n")[0]
        for package, names in ELSEWHERE.items()
        for name in names.split()
    }
    parts += ["## In other packages", table("Name", others)]
    return "\n\n".join(parts) + "\n"


def entry(name: str, thing: object) -> Iterator[str]:
    """A function or class: its call, its docstring and its members."""
    yield f"### {name}"
    if name not in SECTIONS["Results"].split() and not inspect.isabstract(thing):
        call = fill(name + signature(thing), 110, subsequent_indent="    ")
        yield code(call)
    yield from paragraphs(inspect.getdoc(thing))
    if inspect.isclass(thing) and (found := dict(members(thing))):
        yield table("Member", found)


def members(kind: type) -> Iterator[tuple[str, str]]:
    """The call and the docstring of each member that users need."""
    public = [name for name in vars(kind) if not name.startswith("_") and name not in LEFT_OUT]
    for name in ONLY.get(kind.__name__, public):
        member = inspect.getattr_static(kind, name)
        if inspect.isfunction(member):
            yield name + signature(member), inspect.getdoc(member)
        elif isinstance(member, property | cached_property):
            yield name, inspect.getdoc(member)


def signature(function: object) -> str:
    """The parameters with their defaults, and without `self` or types."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters]))


def paragraphs(docstring: str) -> Iterator[str]:
    """A docstring in Markdown: an indented paragraph is code, and `Args` or `Attributes` is a table."""
    # A blank line between two indented lines does not end their paragraph.
    for paragraph in re.split(r"\n\n(?=\S)|(?<=[.:])\n\n", docstring):
        heading, _, rest = paragraph.partition("\n")
        if heading in ("Args:", "Attributes:"):
            described = re.findall(r"^(\w+): (.*(?:\n +.*)*)", dedent(rest), re.MULTILINE)
            yield table("Parameter" if heading == "Args:" else "Attribute", dict(described))
        else:
            yield code(dedent(paragraph)) if paragraph.startswith(" ") else paragraph


def code(text: str) -> str:
    """A fenced block. Calls and docstrings' examples name things that only the reader has, so no test runs them."""
    return f"```python not-run\n{text}\n```"


def table(heading: str, meanings: dict[str, str]) -> str:
    """A row for each name, with its meaning on one line and without examples."""
    rows = [f"| {heading} | Meaning |", "|---|---|"]
    for name, meaning in meanings.items():
        prose = " ".join(part for part in meaning.split("\n\n") if not part.startswith(" "))
        words = re.sub(r"^ +(\w+):", r"`\1`:", prose.replace("Args:", ""), flags=re.MULTILINE).split()
        rows.append(f"| `{name}` | {' '.join(words)} |")
    return "\n".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
