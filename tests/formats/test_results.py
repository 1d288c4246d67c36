import csv
import io

import numpy as np
import pytest

from stresscast_formats import write_csv, write_latex


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1", "＝1", "a;=1+1", 'a;"=1'])
@pytest.mark.parametrize("separator", ",;")
def test_no_cell_of_text_starts_a_formula(name, separator):
    for row in csv.reader(io.StringIO(write_csv([name], [[name]]), newline=""), delimiter=separator):
        assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in row)


def test_csv_keeps_numbers_and_ordinary_text():
    text = write_csv(["model", "value", "rank"], [['seasonal-naive, "v2"', np.float64(-0.1) / 3, None]])
    assert list(csv.reader(io.StringIO(text)))[1] == ['seasonal-naive, "v2"', repr(-0.1 / 3), ""]


def test_latex():
    rows = [["[a]_b\n\\input{x} 5%", -0.123456, 1], ["R&D", -1e-9, None]]
    assert write_latex(["model", "ΔD", "#"], rows).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"model & $\Delta$D & \# \\",
        r"\midrule",
        r"{[}a]\_b \textbackslash{}input\{x\} 5\% & $-0.1235$ & $1$ \\",
        r"R\&D & $0.0000$ & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
