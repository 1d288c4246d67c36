"""Several models' sweeps side by side."""

from collections.abc import Iterable, Mapping

from stresscast.report import Report
from stresscast_domain.errors import InvalidInputError
from stresscast_figures.chart import Chart
from stresscast_figures.sweeps import breaking_points_chart


def breaking_points(reports: Iterable[Report] | Mapping[str, Report]) -> Chart:
    """One chart of where each model breaks under every sweep. It shows itself in a notebook, and has `save`.

        stresscast.breaking_points([stresscast.evaluate(name, "shocks") for name in ("ar", "ets")]).save("breaks.pdf")

    Args:
        reports: Reports on the same suite, or a dictionary of them by the name to show.
    """
    pairs = list(reports.items() if isinstance(reports, Mapping) else ((one.about["model"], one) for one in reports))
    sweeps = {name: report.sweeps for name, report in pairs}
    if len(sweeps) < len(pairs):
        raise InvalidInputError("Two reports have the same model name. Pass a dictionary that names each.")
    if not any(sweeps.values()):
        raise InvalidInputError("These reports have no sweep. Evaluate on a suite with some, such as shocks.")
    if len({(report.about["batch"], report.selection.loss) for _, report in pairs}) > 1:
        raise InvalidInputError("Breaking points compare only on one suite or batch, and under one loss.")
    return breaking_points_chart(sweeps)
