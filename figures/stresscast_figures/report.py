"""One model's report: what it holds, and its charts."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import UNSTRESSED
from stresscast_domain.likeness import Likeness
from stresscast_domain.selection import Selection
from stresscast_domain.wording import capitalised, refuse_unknown
from stresscast_evaluator.reports.examples import Example
from stresscast_evaluator.reports.findings import Findings, build_findings
from stresscast_evaluator.reports.profiles import Curve, Profile, Profiles
from stresscast_evaluator.reports.report import Attribution, ReportData
from stresscast_evaluator.reports.sweeps import Sweep
from stresscast_evaluator.scope import EVERYTHING, narrowing_words
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC, METRICS
from stresscast_figures.chart import Chart
from stresscast_figures.lettering import NAME_ROOM, shortened
from stresscast_figures.likeness import likeness_charts
from stresscast_figures.numerals import figure, interval
from stresscast_figures.palette import BLUE, GREEN, GREY, INK, MUTED, THRESHOLD, VERMILION, Pen
from stresscast_figures.plot import Axis, Plot
from stresscast_figures.sweeps import WIDE, Sweeps, breaking_points_chart, broken_line, sweep_charts

_RISK, _DISTANCE = "delta_environmental_risk", "delta_oracle_distance"
_RISK_PEN = Pen(BLUE, "ΔB, less predictable future")
_DISTANCE_PEN = Pen(VERMILION, "ΔD, farther from the oracle")
_SECOND_DASH = (5, 3)


@dataclass(frozen=True)
class Diagnosed:
    """A model's results on one selection. `about` is a line of context."""

    model: str
    report: ReportData
    profiles: Profiles
    examples: Sequence[Example] = ()
    about: str = ""
    findings: Findings | None = None
    sweeps: Sweeps = dataclasses.field(default_factory=dict)
    likeness: Likeness | None = None
    batch: str = ""
    selection: Selection = EVERYTHING

    @property
    def unswept(self) -> list[Attribution]:
        """The mechanisms that are shown one by one: all but the many of which sweeps of shocks consist."""
        shocks = (sweep for sweep in self.sweeps.values() if sweep.shock and len(self.report.mechanisms) > 1)
        swept = {name for sweep in shocks for point in sweep.points for name in point.mechanisms}
        swept |= {UNSTRESSED} if swept and self.report.is_twin else set()
        return [mechanism for mechanism in self.report.mechanisms if mechanism.name not in swept]


@dataclass(frozen=True)
class Section:
    attribution: Attribution
    charts: list[Chart]


def findings_of(model: Diagnosed) -> Findings:
    """Its findings, which have no rank if it came without them."""
    return model.findings or build_findings(model.report, {}, sweeps=model.sweeps.values())


def report_charts(first: Diagnosed, second: Diagnosed | None = None, *, metric: str = DEFAULT_METRIC) -> list[Chart]:
    """Every chart of the report. `second` is laid over `first`, and `metric` is the one shown Base beside Shift."""
    if foresight := first.report.foresight or (second and second.report.foresight):
        raise InvalidInputError(foresight)
    by_mechanism = (chart for section in sections(first, second, metric) for chart in section.charts)
    by_sweep = (chart for sweep in first.sweeps.values() for chart in charts_of_sweep(sweep, first, second))
    overviews = [attribution_chart(first, second)] if first.unswept else []
    overviews += [breaking_chart(first, second)] if first.sweeps else []
    return [*overviews, *likeness_charts(first.likeness), *by_sweep, *by_mechanism]


def breaking_chart(first: Diagnosed, second: Diagnosed | None, width: int = WIDE) -> Chart:
    """Where the model breaks under each sweep, beside a second one."""
    other = {_name_of_second(first, second): second.sweeps} if second else {}
    return breaking_points_chart({first.model: first.sweeps} | other, width).about(_subject(first, second))


def charts_of_sweep(sweep: Sweep, first: Diagnosed, second: Diagnosed | None) -> list[Chart]:
    """One sweep's charts, with the second model laid over them."""
    overlay = (_label(first, second), second.sweeps[sweep.name]) if second and sweep.name in second.sweeps else None
    return [chart.about(_subject(first, second, sweep.name)) for chart in sweep_charts(sweep, first.examples, overlay)]


def sections(first: Diagnosed, second: Diagnosed | None, metric: str) -> list[Section]:
    """The charts of each mechanism, with Base beside Shift in `metric`."""
    refuse_unknown(metric, METRICS, "metric")
    made = []
    for attribution in first.unswept:
        name, charts = attribution.name, []
        profiles = [profile for profile in first.profiles.mechanisms if profile.name == name]
        for profile in profiles:
            others = second.profiles.mechanisms if second else ()
            other = next((one for one in others if (one.name, one.horizon) == (name, profile.horizon)), None)
            overlay = (_label(first, second), other) if second and other else None
            shown = metric if metric in profile.base else DEFAULT_METRIC
            pair = [_change_chart(profile, overlay), _level_chart(profile, overlay, shown, first.report)]
            charts += [_at_horizon(chart, profile.horizon) for chart in pair] if len(profiles) > 1 else pair
        examples = [example for example in first.examples if example.mechanism == name]
        charts += [_example_chart(one, first, second, attribution) for one in _longest_by_arm(examples)]
        made.append(Section(attribution, [chart.about(_subject(first, second, name)) for chart in charts]))
    return made


def attribution_chart(first: Diagnosed, second: Diagnosed | None = None) -> Chart:
    """Plot the two parts of each mechanism's added error."""
    names = [mechanism.name for mechanism in first.unswept]
    distance = _DISTANCE_PEN if first.report.overall.delta_expected_risk is not None else Pen(VERMILION, "ΔD")
    groups = [(_RISK_PEN, _RISK, first), (distance, _DISTANCE, first)]
    if second:
        groups.append((Pen(GREEN, f"ΔD of {_label(first, second)}"), _DISTANCE, second))
    height = round((18 + 17 * len(groups)) * max(len(names), 1.5))
    plot = Plot(Axis(f"Change in expected {first.report.loss} error, Shift − Base"), Axis(labels=names), height=height)
    thickness = 0.66 / len(groups)
    for place, (pen, field, model) in enumerate(groups):
        shown = [one for one in model.report.mechanisms if one.name in names and getattr(one, field) is not None]
        if not shown:
            continue
        rows = {one.name: names.index(one.name) + (place - (len(groups) - 1) / 2) * thickness for one in shown}
        tips = [f"{one.name}: {pen.label} {_with_interval(one, field)}" for one in shown]
        plot.bars(pen, list(rows.values()), [getattr(one, field) for one in shown], thickness * 0.9, tips)
        spans = {rows[one.name]: one.intervals[field] for one in shown if field in one.intervals}
        lows, highs = [span.low for span in spans.values()], [span.high for span in spans.values()]
        plot.segments(Pen(INK, width=1.2), lows, list(spans), highs, list(spans))
    plot.rule("x")
    caption = "Lines are 95% intervals."
    distances = {one.name: one.intervals[_DISTANCE] for one in first.unswept if _DISTANCE in one.intervals}
    if doubtful := ", ".join(name for name, span in distances.items() if not span.reliable):
        caption += f" That of ΔD is unreliable for {doubtful}, where the noise has no fourth moment."
    subject = _subject(first, second)
    return Chart("attribution", "Where the added error comes from", plot.spec(), caption, subject)


def _subject(first: Diagnosed, second: Diagnosed | None, *stress: str) -> str:
    """The models, their batch and what is selected of it."""
    models = first.model + (f" against {second.model}" if second else "") + f" on {first.batch}" * bool(first.batch)
    return "; ".join([models, *stress, *narrowing_words(first.selection, of_mechanisms=not stress)]) + "."


def _label(first: Diagnosed, second: Diagnosed) -> str:
    """What a legend calls the second model."""
    return shortened([first.model, _name_of_second(first, second)], NAME_ROOM)[1]


def _name_of_second(first: Diagnosed, second: Diagnosed) -> str:
    return second.model + " (second)" * (second.model == first.model)


def _with_interval(attribution: Attribution, field: str) -> str:
    span = attribution.intervals.get(field)
    return figure(getattr(attribution, field), signed=True) + (f" {interval(span.low, span.high)}" if span else "")


def _by_lead(profile: Profile, title: str) -> Plot:
    plot = Plot(Axis("Lead", domain=(profile.leads[0], profile.leads[-1]), whole=True), Axis(title))
    plot.rule("y")
    return plot


def _draw(plot: Plot, pen: Pen, profile: Profile, curve: Curve) -> None:
    plot.line(pen, profile.leads, curve.values, curve.low, curve.high)


def profile_chart(profile: Profile) -> Chart:
    """What one mechanism's stress adds at each lead, under its name."""
    return replace(_change_chart(profile, None), title=f"{profile.name}, horizon {profile.horizon}")


def _change_chart(profile: Profile, overlay: tuple[str, Profile] | None) -> Chart:
    plot = _by_lead(profile, "Shift − Base")
    if has_oracle := _RISK in profile.change:
        _draw(plot, replace(_RISK_PEN, label="ΔB, environmental risk"), profile, profile.change[_RISK])
    _draw(plot, Pen(VERMILION, f"ΔD, {profile.distance_name}"), profile, profile.change[_DISTANCE])
    if overlay:
        _draw(plot, Pen(GREEN, f"ΔD of {overlay[0]}", _SECOND_DASH), overlay[1], overlay[1].change[_DISTANCE])
    title = "What the stress adds, by lead" if has_oracle else "Change in centre distance, by lead"
    return Chart(f"{profile.name}-change", title, plot.spec(), _caveat(profile.change[_DISTANCE]))


def _level_chart(profile: Profile, overlay: tuple[str, Profile] | None, metric: str, report: ReportData) -> Chart:
    label = capitalised(METRICS[metric].label.replace("oracle distance", profile.distance_name))
    plot = _by_lead(profile, label)
    if metric == "coverage" and report.nominal_coverage:
        plot.rule("y", report.nominal_coverage, replace(THRESHOLD, label="Nominal"))
    _draw(plot, Pen(MUTED, "Base", (2, 2)), profile, profile.base[metric])
    _draw(plot, Pen(VERMILION, "Shift"), profile, profile.shift[metric])
    if overlay and metric in overlay[1].base:
        model, other = overlay
        plot.line(Pen(GREEN, f"Base, {model}", (2, 2), width=1.2), other.leads, other.base[metric].values)
        plot.line(Pen(GREEN, f"Shift, {model}", _SECOND_DASH), other.leads, other.shift[metric].values)
    return Chart(f"{profile.name}-{metric}", f"{label}, Base beside Shift", plot.spec(), _caveat(profile.shift[metric]))


def _caveat(curve: Curve) -> str:
    return "" if curve.reliable or not curve.low else "The noise has no fourth moment, so these bands are unreliable."


def _at_horizon(chart: Chart, horizon: int) -> Chart:
    return replace(chart, name=f"{chart.name}-{horizon}", title=f"{chart.title} (horizon {horizon})")


def _longest_by_arm(examples: Iterable[Example]) -> list[Example]:
    return list({example.arm: example for example in sorted(examples, key=_horizon_of)}.values())


def _horizon_of(example: Example) -> int:
    return len(example.forecast or example.future or ())


def _example_chart(example: Example, first: Diagnosed, second: Diagnosed | None, attribution: Attribution) -> Chart:
    horizon = _horizon_of(example)
    context = example.context[-max(96, horizon * 3 // 2) :]
    leads = range(1, horizon + 1)
    plot = Plot(Axis("Step", domain=(1 - len(context), horizon), whole=True), Axis(), height=150)
    plot.shade(GREY, x=0, x2="width", y="0", y2="height")
    broken_line(plot, Pen(MUTED, "Context", width=0.9), range(1 - len(context), 1), context)
    if future := example.future:
        plot.line(Pen(GREY, "Future", width=0.9), leads, future)
    if oracle := example.oracle:
        has_oracle = attribution.delta_expected_risk is not None
        deviation = (has_oracle and example.oracle_deviation) or ()
        low, high = ([mean + side * sd for mean, sd in zip(oracle, deviation, strict=False)] for side in (-1, 1))
        plot.line(Pen(BLUE, "Oracle ± 1 SD" if has_oracle else "Centre"), leads, oracle, low, high)
    if forecast := example.forecast:
        plot.line(Pen(VERMILION, "Forecast"), leads, forecast)
    same_task = [one for one in second.examples if one.task == example.task] if second else []
    if second and same_task and (theirs := max(same_task, key=_horizon_of).forecast):
        plot.line(Pen(GREEN, f"Forecast of {_label(first, second)}", _SECOND_DASH), range(1, len(theirs) + 1), theirs)
    return Chart(f"{attribution.name}-example-{example.arm}", f"One task under {example.arm.title()}", plot.spec())
