import itertools
import re
import tarfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest
import vl_convert
from sqlalchemy import NullPool, create_engine, select

import stresscast
import stresscast_channels
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.study import Study
from stresscast_evaluator.ranking.atlas import Atlas, AtlasModel, AtlasPanel, Changes
from stresscast_evaluator.reports.profiles import Profiles
from stresscast_figures import palette
from stresscast_figures.atlas import disagreements, lead_maps
from stresscast_figures.chart import Chart, save_charts
from stresscast_figures.documents import report_html, study_html
from stresscast_figures.heatmap import heatmap
from stresscast_figures.plot import Axis
from stresscast_figures.report import Diagnosed, report_charts
from stresscast_figures.ruler import ruler_for
from stresscast_figures.runtime import vega_module
from stresscast_figures.study import study_charts
from stresscast_store import blobs, documents
from stresscast_store.tables import studies, user_blobs
from tests.pages.reading import MARKUP, Document, labels_of, line_of


def evaluated(model, seeds=(1, 2, 3), **selection):
    return stresscast.evaluate(model, seeds=seeds, progress=False).select(mechanism="switching", **selection)


def diagnosed(report, name):
    return Diagnosed(name, report.figures, Profiles(report.profiles))


@pytest.fixture(scope="module")
def naive():
    return evaluated("naive")


def test_charts_hold_the_reports_own_figures(naive):
    charts = naive.charts()
    (profile,) = naive.profiles
    for name, label, curve in (
        ("switching-change", "ΔB, environmental risk", profile.change["delta_environmental_risk"]),
        ("switching-change", "ΔD, oracle distance", profile.change["delta_oracle_distance"]),
        ("switching-oracle_distance", "Base", profile.base["oracle_distance"]),
        ("switching-oracle_distance", "Shift", profile.shift["oracle_distance"]),
    ):
        leads, values = line_of(charts[name].spec, label)
        assert leads == list(range(1, 193))
        assert values == pytest.approx(curve.values, rel=1e-5, abs=1e-12)
    example = charts["switching-example-shift"].spec
    steps, context = line_of(example, "Context")
    assert steps[-1] == 0
    assert set(line_of(example, "Forecast")[1]) == {context[-1]}


def test_a_saved_report_stands_alone_and_keeps_markup_as_text(naive):
    page = Document(report_html(diagnosed(naive, MARKUP), diagnosed(naive, "<i>$y$</i>")))
    assert MARKUP in page.text
    assert naive["switching"].sentence in page.text
    assert f"{naive.summary.oracle_distance:.4f}" in page.text
    assert not {"script", "link", "iframe", "i"} & {tag for tag, _ in page.elements}
    assert "x" not in page.attributes("*", "id")
    assert all(address.startswith(("#", "data:")) for name in ("href", "src") for address in page.attributes("*", name))
    legend = {"ΔB, less predictable future", "ΔD, farther from the oracle", "ΔD of <i>$y$</i>"}
    assert legend <= set(labels_of(page.images[0]))


def test_a_notebook_gets_a_fragment_whose_styles_stay_inside_it(naive):
    html = report_html(diagnosed(naive, "naive"), notebook=True)
    page = Document(html)
    assert page.elements[0] == ("div", {"class": "stresscast notebook tex2jax_ignore mathjax_ignore"})
    assert not page.attributes("*", "id")
    styles = re.search(r"<style>(.*)</style>", html, re.DOTALL)[1]
    assert re.findall(r"^(\S.*)\{$", styles, re.MULTILINE) == [".stresscast "]


@pytest.mark.parametrize("case", [{"seeds": [1]}, {"leads": "7"}, {"horizon": [1, 24]}])
def test_the_smallest_reports_still_draw(case):
    charts = evaluated("naive", **case).charts()
    assert len(charts) == (7 if "horizon" in case else 5)
    for chart in charts.values():
        svg = chart.render()
        assert chart.title in labels_of(svg)
        assert b"NaN" not in svg


def test_quantiles_get_their_table_and_their_nominal_line():
    def forecast(contexts, horizon):
        point = np.repeat(contexts[:, -1:], horizon, axis=1)
        return stresscast.Forecast(point=point, quantiles={0.1: point - 1, 0.5: point, 0.9: point + 1})

    page = Document(report_html(diagnosed(evaluated(forecast), "band"), metric="coverage"))
    assert "Coverage should be 80.0%" in page.text
    assert "Nominal" in labels_of(page.images[-1])


def test_figures_are_saved_for_papers(naive, tmp_path):
    chart = report_charts(diagnosed(naive, "naive"))[0]
    for suffix, start in {"svg": b"<svg", "PDF": b"%PDF", "png": b"\x89PNG"}.items():
        assert chart.save(tmp_path / f"figure.{suffix}").read_bytes().startswith(start)
    with pytest.raises(InvalidInputError, match="svg, pdf, png; got 'eps'"):
        chart.save(tmp_path / "figure.eps")
    alike = [replace(chart, name=name) for name in ("../a", "A", "a")]
    saved = save_charts(alike, tmp_path / "all")
    assert {path.parent for path in saved} == {tmp_path / "all"}
    assert len({path.name.lower() for path in saved}) == 3


def test_a_heatmap_colours_each_cell_by_its_value():
    colours = ("#0000ff", "#8080ff", "#ffffff", "#ff8080", "#ff0000")
    spec = heatmap([[2, 2, -2], [None, 0, 1]], ["a", "b"], Axis(labels="xyz"), colours=colours, unit="u", row_height=20)
    painted = {}
    for path in ElementTree.fromstring(Chart("map", "", spec).render()).iterfind(".//{*}path[@fill]"):
        for start, row, end in re.findall(r"M(\d+) (\d+)H([\d.]+)v1", path.get("d")):
            painted |= {(int(row), column): path.get("fill") for column in range(int(start), round(float(end)))}
    red, blue, white, pink = "rgb(255, 0, 0)", "rgb(0, 0, 255)", "rgb(255, 255, 255)", "rgb(255, 128, 128)"
    assert painted == {(0, 0): red, (0, 1): red, (0, 2): blue, (1, 1): white, (1, 2): pink}


def test_one_diverged_model_flattens_no_scale():
    sizes = [0.1 * (rank + 1) for rank in range(9)] + [1e9]
    changes = tuple(Changes(size, -size, size) for size in sizes)
    profiles = tuple((size, size) for size in sizes)
    panel = AtlasPanel("trend", 2, "oracle distance", (1, 2), (1, 1), (2, 2), profiles, changes, changes, changes)
    atlas = Atlas(tuple(AtlasModel(str(row), f"model-{row}", "trained") for row in range(10)), (panel,))
    scatter, (by_lead,) = disagreements(atlas, panel)[0], lead_maps(atlas)
    for chart, scale in ((scatter, "x"), (by_lead, "colour")):
        assert 0.8 < next(one for one in chart.spec["scales"] if one["name"] == scale)["domain"][-1] < 1
    assert "for 10 of 10 models. Far beyond the scale: model-9." in scatter.caption
    ruler = ruler_for(sizes)
    assert [ruler.holds(size) for size in sizes] == [True] * 9 + [False]


@pytest.mark.parametrize("values", [[0.0], [1e-30, 0.3], [-4e11, 9e11], [0.8, 0.8], [1e-7, 1.2e-7]])
def test_a_ruler_has_a_few_ticks_within_its_ends(values):
    ruler = ruler_for(values)
    assert all(map(ruler.holds, values))
    assert 2 <= len(ruler.ticks) <= 6
    assert ruler.ticks == pytest.approx(np.clip(ruler.ticks, ruler.low, ruler.high))


@pytest.fixture(scope="module")
def studied():
    """A study, with its page, in which the second channel follows the first by one row."""
    names = ["<b id=x>", "$x_1$", "bell\x07"]
    values = np.random.default_rng(0).normal(size=(900, 3))
    values[1:, 1] += 2 * values[:-1, 0]
    study = stresscast_channels.run_study(values, names, {"horizons": [4], "lookback": 16}, notes=[MARKUP])
    return study, Document(study_html(study, MARKUP))


def test_a_study_shows_reliance_by_offset_and_the_gain_under_each_cap(studied):
    study, page = studied
    (horizon,) = study.horizons
    grid = next(one for one in study_charts(study) if one.name == "horizon-4-offsets-ridge").spec["usermeta"]["grid"]
    rises = dict(zip(grid["columns"], grid["cells"][grid["rows"].index("<b id=x> → $x_1$")].split(), strict=True))
    assert float(rises["1"]) > 100 and abs(float(rises["4"])) < 10
    for at in horizon.used[0].offsets:
        assert f"ridge {at.offset} {at.with_utility.spearman:z.2f}" in page.text
    caps = horizon.useful.sensitivity.cap_gains
    assert caps
    for cap in caps:
        assert f"{cap.candidates} candidates each, on 3 targets {cap.adaptive_gain:+z.2f}%" in page.text


def test_a_study_shows_its_matrices_and_findings_with_names_as_text(studied):
    study, page = studied
    assert "x" not in page.attributes("*", "id")
    assert page.text.count(MARKUP) == 3  # the title, the heading and the note
    assert all(finding.text in page.text for finding in study.horizons[0].findings if finding.topic != "keep")
    for image in page.images[:3]:
        assert {"<b id=x>", "$x_1$", "bell"} <= set(labels_of(image))
    related = study.horizons[0].matrices[0].values
    assert f"{related[0][1]:.2f}" in labels_of(page.images[0])
    assert "horizon-4-used:ridge:mae" in [chart.name for chart in study_charts(study, loss="mae")]


def test_a_study_that_the_first_release_stored_is_drawn(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "service" / "releases" / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    engine = create_engine(f"sqlite:///{tmp_path}/data/stresscast.sqlite", poolclass=NullPool)
    with engine.connect() as connection:
        stored = blobs.read(connection, user_blobs, documents.study_key(connection.scalar(select(studies.c.id))))
    page = Document(study_html(msgspec.convert(stored, Study)))
    findings = stored["horizons"][0]["findings"]
    assert findings and all(finding["text"] in page.text for finding in findings)


def test_vega_is_bundled_once_if_it_can_be_kept_and_each_time_if_not(tmp_path, monkeypatch):
    bundles = iter(["first", "second", "third"])
    monkeypatch.setattr(vl_convert, "javascript_bundle", lambda snippet: next(bundles))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert [vega_module(), vega_module()] == [b"first", b"first"]
    (kept,) = (tmp_path / "stresscast").iterdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept))
    assert [vega_module(), vega_module()] == [b"second", b"third"]


def test_series_beyond_the_palette_still_differ():
    assert len({palette.nth_pen(position, "") for position in range(49)}) == 49


def _as_seen(colour, projection):
    """Gamma-encoded RGB for a viewer whose two remaining cones give this projection of linear RGB."""
    linear = (np.array(list(bytes.fromhex(colour[1:]))) / 255) ** 2.2
    return np.clip(np.array(projection) @ linear, 0, 1) ** (1 / 2.2)


@pytest.mark.parametrize(
    "projection",
    [
        pytest.param([[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]], id="protanopia"),
        pytest.param([[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]], id="deuteranopia"),
    ],
)
def test_colours_that_share_a_chart_stay_apart_for_colour_blind_readers(projection):
    def gap(first, second):
        return np.linalg.norm(_as_seen(first, projection) - _as_seen(second, projection))

    assert gap("#b35c3c", "#5c8a3c") < 0.2  # a red and a green that such readers confuse
    lines = itertools.combinations((palette.BLUE, palette.VERMILION, palette.GREEN), 2)
    ramps = [(ramp[end], ramp[-1 - end]) for ramp in (palette.TEAL_TO_BROWN, palette.ORANGE_TO_BLUE) for end in (0, 1)]
    assert min(gap(*pair) for pair in (*lines, *ramps)) > 0.25
