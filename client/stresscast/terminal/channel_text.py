"""A channel study for a terminal: its tables, then its findings."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from stresscast.terminal.text import Cell, escaped, heading, remark, table
from stresscast_channels.report.matrices import leading_sources
from stresscast_domain.study import KEEP_EXPLAINED, MEASURES_EXPLAINED, Estimate, HorizonStudy, Matrix, Study
from stresscast_domain.study_fit import list_names
from stresscast_figures.numerals import MISSING

_LISTED_ANSWERS = 32
_LISTED_TARGETS = 10
_LISTED_SOURCES = 3


def render_study(study: Study) -> Iterator[RenderableType]:
    """What to keep, then the paper's measures with each horizon's tables and findings."""
    training, validation, test = study.split
    yield heading(
        f"{len(study.channels):,} channels; {training:,} training, {validation:,} validation and {test:,} test rows"
    )
    yield from (Text(escaped(finding.text)) for finding in study.findings if finding.topic == "keep")
    for result in (result for result in study.horizons if result.keep):
        yield from _keep(result)
    if study.horizons[0].keep:
        yield from (remark(KEEP_EXPLAINED), Text())
    yield from map(remark, study.notes)
    yield Text()
    yield from (Text(escaped(f"{name}: {text}")) for name, text in MEASURES_EXPLAINED.items())
    headers = ["Horizon", "Drift", "Rank drift", "Own MSE", "Shared MSE", "Adaptive MSE", "Adaptive gain %"]
    yield from _section("Related and useful", headers, [_summary_row(result) for result in study.horizons])
    yield remark("Each MSE is a ridge's at the last lead, on scaled test rows. Brackets hold 95% intervals.")
    yield Text()
    yield from (Text(escaped(finding.text)) for finding in study.findings if finding.topic != "keep")
    for result in study.horizons:
        yield from _horizon(study, result)


def _keep(result: HorizonStudy) -> Iterator[RenderableType]:
    listed = sorted(result.keep.items(), key=lambda item: not item[1].sources)[:_LISTED_ANSWERS]
    which = "" if len(listed) == len(result.keep) else f", for {len(listed)} of {len(result.keep):,} targets"
    rows: list[list[Cell]] = []
    for target, keep in listed:
        gain = f"{keep.gain.value:z.1f} [{keep.gain.low:z.1f}, {keep.gain.high:z.1f}]" if keep.sources else MISSING
        rows.append([target, ", ".join(map(str, keep.sources)) or "none", keep.mse, keep.own_mse, keep.all_mse, gain])
    headers = ["Target", "Keep", "MSE", "Own history", "All channels", "Gain %"]
    yield from _section(f"To keep at horizon {result.horizon}{which}", headers, rows)
    yield from (Text(escaped(f"For {target}, {text}.")) for target, keep in listed for text in keep.departures)


def _horizon(study: Study, result: HorizonStudy) -> Iterator[RenderableType]:
    ridge = result.useful.ridge
    # The targets that weigh most in the pooled gain.
    weight = [-abs(gain.shared_mse - gain.adaptive_mse) for gain in ridge.by_target]
    listed = sorted(sorted(range(len(weight)), key=weight.__getitem__)[:_LISTED_TARGETS])
    which = "" if len(listed) == len(weight) else f", the {len(listed)} of {len(weight):,} targets that change most"
    gains = [(ridge.by_target[row], result.useful.adaptive_sources[row]) for row in listed]
    yield from _section(
        f"Horizon {result.horizon}{which}",
        ["Target", "Own MSE", "Shared MSE", "Adaptive MSE", "Adaptive gain %", "Adaptive sources"],
        [
            [
                *(gain.target, gain.own_mse, gain.shared_mse, gain.adaptive_mse, f"{gain.adaptive_gain:+.2f}"),
                list_names([study.channels[source] for source in sources], _LISTED_SOURCES),
            ]
            for gain, sources in gains
        ],
    )
    full = {matrix.key: matrix for matrix in result.matrices if matrix.loss == "mse"}
    columns = [study.shown_targets, *(_leading(matrix, study.shown_sources) for matrix in full.values())]
    yield from _section(None, ["Target", *full], list(zip(*columns, strict=True)))
    yield remark("Each target's first source over all leads, with its |correlation| or its percentage of MSE.")
    pairs = [pair for pair in result.agreement if pair.first in full]
    yield from _section(
        None,
        ["Ranking", "Against", "Spearman", *(f"{name}@{pairs[0].top}" for name in ("Jaccard", "Recall", "NDCG"))],
        [[pair.first, pair.second, pair.spearman, pair.jaccard, pair.recall, pair.ndcg] for pair in pairs],
    )
    if (others := len(study.shown_sources) - 1) > 1:
        yield remark(f"Unrelated rankings of {others} sources have a recall of {pairs[0].top / others:.2f} on average.")
    if result.used:
        checks = [(used, used.reliability[0]) for used in result.used]
        yield from _section(
            None,
            ["Forecaster", "MSE over all leads", "ρ donor halves", "ρ window halves", "ρ time blocks"],
            [[used.model, used.mse, one.donor_halves, one.window_halves, one.time_blocks] for used, one in checks],
        )
    if result.transfer:
        masks: list[list[Cell]] = [[one.mask, one.mse, one.mae, one.endpoint_mse] for one in result.transfer.masks]
        yield from _section(None, ["iTransformer", "MSE", "MAE", "Endpoint MSE"], masks)
    if result.soft:
        yield from _section(
            None,
            ["Soft mechanism", "Frozen MSE", "Gain %", "Control's gain %", "Advantage"],
            [
                [one.mechanism, one.frozen_mse, one.gain, one.control_gain, _estimate(one.advantage)]
                for one in result.soft
            ],
        )
    yield Text()
    yield from (Text(escaped(finding.text)) for finding in result.findings if finding.topic != "keep")


def _leading(matrix: Matrix, sources: Sequence[str]) -> list[str]:
    unit = "" if matrix.measure in ("related", "latent") else "%"
    rows = zip(matrix.values, leading_sources(matrix), strict=True)
    return [MISSING if best is None else f"{sources[best]} ({row[best]:,.2f}{unit})" for row, best in rows]


def _summary_row(result: HorizonStudy) -> list[Cell]:
    related, ridge = result.related, result.useful.ridge
    drifts = _estimate(related.drifts[0].adjusted), _estimate(related.rank_drift)
    losses = ridge.own_mse, ridge.shared_mse, ridge.adaptive_mse
    return [result.horizon, *drifts, *losses, _estimate(ridge.adaptive_gain)]


def _estimate(estimate: Estimate | None) -> str:
    return f"{estimate.value:z.4f} [{estimate.low:z.2f}, {estimate.high:z.2f}]" if estimate else MISSING


def _section(title: str | None, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Iterator[RenderableType]:
    yield Text()
    if title:
        yield heading(title)
    yield table(headers, rows)
