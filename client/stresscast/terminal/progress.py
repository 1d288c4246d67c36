"""A progress bar on standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from importlib import import_module

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from stresscast.terminal.text import console, escaped


@contextmanager
def progress_bar(description: str, enabled: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yield `progress(done, total)`. The bar shows in terminals and notebooks, and is gone afterwards."""
    screen = console(stderr=True)
    if enabled and screen.is_jupyter:
        yield from _notebook_bar(description)
        return
    if not (enabled and screen.is_terminal):
        yield lambda done, total: None
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escaped(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _notebook_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Rich's own bar needs ipywidgets there, and prints a warning without it."""
    ipython = import_module("IPython.display")
    output, shown = ipython.display(ipython.HTML(""), display_id=True), -1

    def advance(done: int, total: int) -> None:
        nonlocal shown
        if (percent := 100 * done // max(total, 1)) != shown:
            shown = percent
            output.update(ipython.HTML(f'{escape(description)} <progress max="100" value="{percent}"></progress>'))

    try:
        advance(0, 1)
        yield advance
    finally:
        output.update(ipython.HTML(""))
