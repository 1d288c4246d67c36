"""Reports as HTML: a file that stands alone, a notebook's output, and the templates that the pages share."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from stresscast_domain.likeness import Likeness
from stresscast_domain.study import KEEP_EXPLAINED, MEASURES_EXPLAINED, Study
from stresscast_domain.wording import capitalised
from stresscast_evaluator.inference.choice import Choice
from stresscast_evaluator.reports.calibration import relative_width
from stresscast_evaluator.reports.printing import UNRELIABLE
from stresscast_evaluator.scoring.losses import LOSSES
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC
from stresscast_figures import comparison_tables, numerals, report, study
from stresscast_figures.chart import Chart
from stresscast_figures.comparison import differences_chart
from stresscast_figures.likeness import likeness_charts
from stresscast_figures.report import Diagnosed
from stresscast_figures.svg import write_svg


def report_html(
    first: Diagnosed, second: Diagnosed | None = None, *, metric: str = DEFAULT_METRIC, notebook: bool = False
) -> str:
    """The report with no script and no outside reference. A notebook gets a fragment with its details folded."""
    return _document("report.html", first.model, notebook, first=first, second=second, metric=metric)


def study_html(study: Study, name: str = "", *, loss: str = "mse", notebook: bool = False) -> str:
    """A channel study of the data set `name`, likewise."""
    title = f"Channels of {name}" if name else "Channel study"
    return _document("study.html", title, notebook, study=study, loss=loss)


def comparison_html(
    choice: Choice, title: str, notes: list[str], likeness: Likeness | None = None, *, notebook: bool = False
) -> str:
    """A comparison of models, likewise."""
    content = {"choice": choice, "chart": differences_chart(choice), "notes": notes, "tables": comparison_tables}
    return _document("comparison.html", title, notebook, likeness=likeness, **content)


def charts_html(charts: Sequence[Chart], sentences: Sequence[tuple[str, str]], note: str = "") -> str:
    """Some charts for a notebook, after any sentences under their names."""
    return _document("charts.html", "", True, charts=charts, sentences=sentences, note=note)


def environment(*packages: str, live: bool) -> Environment:
    """Templates from here and from `packages`. A `live` chart is drawn by the browser, and any other is an image."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "stresscast_figures")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    made.filters |= {"figure": numerals.figure, "percent": numerals.percent, "capitalised": capitalised}
    made.globals |= {
        "UNRELIABLE": UNRELIABLE,
        "live": live,
        "interval": numerals.interval,
        "image_of": _image_of,
        "likeness_charts": likeness_charts,
        "keep_explained": KEEP_EXPLAINED,
        "losses": LOSSES,
        "measures_explained": MEASURES_EXPLAINED,
        "relative_width": relative_width,
        "reports": report,
        "studies": study,
    }
    return made


def stylesheet() -> str:
    """The CSS of reports."""
    return files("stresscast_figures").joinpath("static/report.css").read_text(encoding="utf-8")


def _image_of(chart: Chart) -> str:
    return "data:image/svg+xml;base64," + b64encode(write_svg(chart.spec).encode()).decode()


@cache
def _still_environment() -> Environment:
    return environment(live=False)


def _document(body: str, title: str, notebook: bool, **content: object) -> str:
    template = _still_environment().get_template("document.html")
    return template.render(body=body, title=title, notebook=notebook, stylesheet=stylesheet(), **content)
