import csv
import io

import numpy as np
import pytest

from stresscast_formats import write_csv
from stresscast_formats.latex import Bracket, write_latex


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1", "＝1", "a;=1+1", 'a;"=1'])
@pytest.mark.parametrize("separator", ",;")
def test_no_cell_of_text_starts_a_formula(name, separator):
    for row in csv.reader(io.StringIO(write_csv([name], [[name]]), newline=""), delimiter=separator):
        assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in row)


def test_csv_keeps_numbers_and_ordinary_text():
    text = write_csv(["model", "value", "rank"], [['seasonal-naive, "v2"', np.float64(-0.1) / 3, None]])
    assert list(csv.reader(io.StringIO(text)))[1] == ['seasonal-naive, "v2"', repr(-0.1 / 3), ""]


def test_latex_escapes_text_and_keeps_significant_digits():
    rows = [["[a]_b\n\\x{y} 5%", -0.123456, 1], ["R&D--é中", 2.68e-05, None], ["", Bracket(0, 99999.6, True), 12.0]]
    assert write_latex([(["model", "ΔD", "#"], rows)]).splitlines()[2:-1] == [
        r"\begin{tabular}{@{}lrr@{}}",
        r"\toprule",
        r"model & $\Delta$D & \# \\",
        r"\midrule",
        r"{[}a]\_b \textbackslash{}x\{y\} 5\% & $-0.1235$ & $1$ \\",
        r"R\&D-{}-\'{e}{[}U+4E2D] & $2.680{\times}10^{-5}$ & -- \\",
        r" & $[0, 1.000{\times}10^{5}]^{*}$ & $12.00$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_latex_wraps_a_wide_table_and_splits_a_long_one():
    text = write_latex([(["name", "value"], [["word " * 40, 1.0], *[["short", 2.0]] * 60])])
    assert text.count(r"\begin{tabular}{@{}p{") == text.count("name &") == 2 and text.count("short") == 60
