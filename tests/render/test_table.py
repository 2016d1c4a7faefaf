"""Every output format of a table escapes arbitrary text."""

import io
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from jumpswitch.analysis.testbed import split
from jumpswitch.render import numbers
from jumpswitch.render.latex import LATEX_PREAMBLE, format_latex
from jumpswitch.render.markdown import format_markdown
from jumpswitch.render.table import Entry, Table, make_printable
from jumpswitch.render.terminal import print_table
from jumpswitch.report import tables, verdicts

property_settings = settings(derandomize=True, deadline=None, max_examples=100)
special_text = st.text(st.sampled_from("\\`*_[]()<>|&~$#%^{}!:/;-\n\x1b aé語"), max_size=12)


def make_table(text):
    return Table(text, [text, "b"], [[Entry(text), Entry(text)]] * 2, text)


@property_settings
@given(special_text)
def test_markdown_round_trips(text):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    source = format_markdown(Table("title", ["a", "b"], [[Entry(text), Entry("end")]]))
    *_, entry, last = (token.children for token in parser.parse(source) if token.type == "inline")
    assert {child.type for child in entry} <= {"text"}
    assert "".join(child.content for child in entry) == make_printable(text).strip()
    assert last[0].content == "end"


@property_settings
@given(st.lists(st.integers(0, 10**12), min_size=1, max_size=12), st.integers(10, 120))
def test_terminal_never_truncates_numbers(values, width):
    row = [Entry("[bold]x[/] :smile:"), *(Entry(str(value)) for value in values)]
    output = io.StringIO()
    print_table(Table("t", ["h"] * len(row), [row]), Console(file=output, width=width))
    assert re.findall(r"\d+", output.getvalue()) == list(map(str, values))
    assert "[bold]x[/] :smile:" in output.getvalue()
    assert max(map(len, output.getvalue().splitlines())) <= max(width, 32)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex (texlive-latex-base)")
def test_latex_compiles(paper_run, tmp_path):
    (testbed,) = split(paper_run.samples)
    latin1 = "".join(map(chr, range(256)))
    texts = ["[1]", "*", "語\\end{document}", *(latin1[n : n + 32] for n in range(0, 256, 32))]
    all_tables = [*map(make_table, texts), verdicts.table(testbed), *tables.speedups(testbed)]
    body = LATEX_PREAMBLE + "\\clearpage\n".join(map(format_latex, all_tables))
    document = rf"\documentclass{{article}}\usepackage{{graphicx}}\begin{{document}}{body}"
    (tmp_path / "all.tex").write_text(document + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    assert f"({len(all_tables)} pages" in result.stdout


def test_latex_distinguishes_hyphens_from_minus_signs():
    source = format_latex(make_table("a_b-1 -2.0±0.1% --repeat"))
    assert r"a\_b-1 $-$2.0$\pm$0.1\% -{}-{}repeat" in source


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (1e-5, "<0.001"), (0.0123, "0.012"), (9.996, "10.0"), (1234567.8, "1,234,568")],
)
def test_amount_has_three_significant_digits(value, text):
    assert numbers.format_amount(value) == text


@pytest.mark.parametrize(
    ("seconds", "text"), [(2.5e-7, "250 ns"), (9.999e-7, "1.00 µs"), (12.34, "12.3 s")]
)
def test_duration_uses_nearest_unit(seconds, text):
    assert numbers.format_duration(seconds) == text


def test_terminal_wraps_final_prose_column_within_that_column():
    table = Table("t", ["n", "text"], [[Entry("1234"), Entry("word " * 12)]], prose_columns=[1])
    output = io.StringIO()
    print_table(table, Console(file=output, width=40, force_terminal=True, color_system=None))
    first, second = output.getvalue().splitlines()[2:4]
    assert (first, second) == ("1234  " + " ".join(["word"] * 7), " " * 9 + " word" * 5)


@pytest.mark.parametrize(
    ("value", "half_width", "expected"),
    [
        (12345.6, 7.01, "12,346±8"),
        (0.845, 0.0041, "0.845±0.005"),
        (2, 0, "2.00"),
        (2, float("nan"), "2.00"),
    ],
)
def test_estimate_rounds_half_width_up_to_last_digit(value, half_width, expected):
    assert numbers.format_estimate(value, half_width) == expected
