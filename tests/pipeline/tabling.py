"""Short ways to run EvaluateAll on imported features, and to read and compile what it writes."""

import re
import shutil
import subprocess

import pytest

from tests.running import BRIEF, read_csv, run


def evaluate(work, **flags):
    return run("EvaluateAll", work, **{"episodes": 200, "draws": 2, "settings": BRIEF, "cores": 1} | flags)


def results(work, **where):
    return [row for row in read_csv(work / "results/results.csv") if row.items() >= where.items()]


def assert_fits_two_columns(folder, scratch):
    """Every float, and every bare tabular in a float of the paper's own."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    floats = [rf"\input{{{path}}}" for path in folder.glob("*.tex")]
    bare = [rf"\begin{{table*}}\input{{{path}}}\end{{table*}}" for path in folder.glob("tabular/*.tex")]
    assert len(floats) == len(bare) > 0
    body = "\\clearpage\n".join([*floats, r"\typeout{BARE TABULARS}", *bare])
    (scratch / "paper.tex").write_text(
        rf"\documentclass[twocolumn,a4paper]{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=scratch, capture_output=True, input=b""
    )
    output = done.stdout.decode(errors="replace")
    assert done.returncode == 0, output[-1000:]
    assert re.findall("Overfull.*", output) == []
    assert "Float too large" not in output.partition("BARE TABULARS")[0]  # those are of any height
