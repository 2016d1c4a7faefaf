"""The report and the terminal output, for complete, partial and unusual runs."""

import io
import re
import subprocess
import sys

import pandas as pd
import pytest
from rich.console import Console

from jumpswitch import report, store
from jumpswitch.analysis.testbed import split
from jumpswitch.bench import report_scaling
from jumpswitch.definitions.model_error import load_model_error
from jumpswitch.errors import LabError
from jumpswitch.report import figures, tables
from jumpswitch.report.terminal import print_counters, print_speedups

pytestmark = pytest.mark.integration


def capture_output(print_function, run, **options):
    output = io.StringIO()
    print_function(run, Console(file=output, width=80), **options)
    return output.getvalue()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_report_has_every_file_and_is_reproducible(paper_run):
    page = report.write_report(paper_run.directory).read_text()
    first = read_files(paper_run.directory)
    assert f"mean error is {load_model_error().cycles_percent:.1f}% of the cycles" in page
    assert {path.name for path in first} >= {
        *(f"figure{n}.{kind}" for n in range(6, 12) for kind in ("png", "svg", "pdf")),
        *(
            f"{name}.{kind}"
            for name in ("claims", "speedups", "counters")
            for kind in ("md", "tex")
        ),
    }
    assert page.count("<img") == 6
    assert all(
        link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )

    script = (
        "import sys, pathlib, jumpswitch.report as r; r.write_report(pathlib.Path(sys.argv[1]))"
    )
    subprocess.run([sys.executable, "-c", script, paper_run.directory], check=True)
    assert [
        path for path, data in read_files(paper_run.directory).items() if data != first[path]
    ] == []


def test_figures_state_their_testbed(paper_run):
    for plot in figures.plots(split(paper_run.samples)):
        assert "estimated by model on haswell" in plot.figure.axes[0].get_title("left")


def test_bars_show_speedups_and_labels_show_baseline_time(synthetic):
    times_by_config = {"base": [3e-7] * 2, "tree": [2e-7] * 2, "unsafe": [1e-7] * 2}
    samples = synthetic.make_times(
        {(config, "lmbench.null"): times for config, times in times_by_config.items()}
    )
    (plot,) = figures.plots(split(samples))
    (axes,) = plot.figure.axes
    assert [bar.get_height() for bar in axes.containers[1]] == pytest.approx([50, 200])
    assert axes.get_xticklabels()[0].get_text() == "null\n(300 ns)"
    assert [text.get_text() for text in plot.figure.legends[0].texts] == ["+tree", "unsafe"]


@pytest.mark.parametrize(
    ("query", "expected_figures", "expected_text"),
    [
        ("repetition == 0", [], "No cell"),
        ("config == 'base' and workload == 'lmbench.null'", [], "Time per operation"),
        ("config == 'inline' and workload == 'redis.get'", [], "no result on base"),
        ("workload == 'redis.get' and repetition == 1", [7], "only once"),
        ("workload == 'dbench' and metric in ('ops', 'seconds')", [8, 11], "speedup over bare"),
        ("workload == 'dbench' and params != ''", [], "no result on base"),
        ("workload == 'dbench' and config == 'base'", [10], "Time per operation"),
        ("workload == 'dbench' and metric != 'ops'", [], "No time per operation"),
        ("workload == 'lmbench.null' and config.str.startswith('base')", [], "noise floor"),
        ("workload == 'iperf-relearn' and time < 15", [9], "time series"),
    ],
)
def test_partial_run_is_reported(
    synthetic, paper_run, tmp_path, query, expected_figures, expected_text
):
    run = synthetic.save(
        tmp_path, paper_run.samples.query(query), finished=None, experiment="paper"
    )
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/figure6.png").write_text("from other samples")
    page = report.write_report(tmp_path).read_text()
    numbers = sorted(int(path.stem[6:]) for path in tmp_path.glob("figures/figure*.png"))
    assert numbers == expected_figures
    assert "has not finished" in page
    terminal = capture_output(print_speedups, run)
    assert expected_text in " ".join(terminal.split())
    assert not re.search(r"\bnan\b", terminal + re.sub(r'base64,[^"]*', "", page))


def test_user_text_is_escaped(synthetic, tmp_path):
    text = r"<script>[/b] $\x$ 語"
    samples = synthetic.make_times({("base", text): [2, 2], (text, text): [1, 1]}, cpu=text)
    failure = dict.fromkeys(store.Failure.model_fields, text) | {"repetition": 1}
    run = synthetic.save(tmp_path, samples, description=text, failures=[failure])
    page = report.write_report(tmp_path).read_text()
    assert "<script" not in page
    assert r"<pre>&lt;script&gt;[/b] $\x$ 語</pre>" in page
    assert text in capture_output(print_speedups, run)


def test_engine_table_has_only_shared_sample_groups(synthetic):
    model = synthetic.make_matrix(["lmbench.null", "lmbench.read"])
    gem5 = synthetic.make_matrix(["lmbench.null"], {"base": 0, "inline": 0.05}, engine="gem5")
    (table,) = tables.engines(split(pd.concat([model, gem5])))
    header, base, inline = table.get_lines()
    row = dict(zip(header, inline, strict=True))
    assert (base[:2], inline[:2]) == (["null", "base"], ["null", "+inline"])
    assert float(row["speedup (gem5)"].split("±")[0]) == pytest.approx(5, abs=0.5)
    assert float(row["speedup (model)"].split("±")[0]) == pytest.approx(14, abs=0.5)
    assert {"cycles (gem5)", "rsb_misses (model)", "retpolines (gem5)"} <= row.keys()
    assert tables.engines(split(model)) == []


def test_hardware_counters_are_shown_beside_the_models(synthetic):
    metrics = {"ops": 10, "seconds": 1, "cycles": 900, "indirect_misses": 30, "branch_misses": 70}
    kvm = synthetic.make_samples([("base", "lmbench.null", "", 1, None, metrics)], engine="kvm")
    testbeds = split(pd.concat([synthetic.make_matrix(["lmbench.null"]), kvm]))
    (table,) = tables.engines(testbeds)
    row = dict(zip(*table.get_lines(), strict=True))
    assert [float(row[f"{name} (kvm)"]) for name in ("cycles", "indirect_misses")] == [90, 3]
    assert {"cycles (model)", "indirect_misses (model)", "branch_misses (kvm)"} <= row.keys()
    (counter_table,) = tables.counters(testbeds[0])
    assert "Branch mispredictions" in [line[0] for line in counter_table.get_lines()]


def test_paper_speedups_fit_80_columns(paper_run):
    lines = capture_output(print_speedups, paper_run).splitlines()
    assert max(map(len, lines)) <= 80
    assert {"direct-entry", "+search", "unsafe"} <= set(lines[1].split())


def test_verdict_legend_is_printed_once(paper_run):
    text = capture_output(print_speedups, paper_run)
    assert text.count("speedup over") > 1 and text.count("Parentheses:") == 1


def test_counters_are_selected_by_name_label_or_group(paper_run):
    text = capture_output(
        print_counters, paper_run, workloads=["redis"], configs=["base", "+inline"]
    )
    assert "BTB misses, per operation (total), estimated by model on haswell" in text
    assert re.search(r"redis.get +1,234,568 +1,234,568 +0\n", text)
    assert "lmbench" not in text


def test_counter_errors_suggest_fix(synthetic, paper_run, tmp_path):
    with pytest.raises(LabError, match="did you mean 'rsb_misses'"):
        capture_output(print_counters, paper_run, metrics=["rsb_miss"])
    run = synthetic.save(tmp_path, synthetic.make_times({("base", "w"): [1]}, engine="kvm"))
    with pytest.raises(LabError, match="--engine model"):
        capture_output(print_counters, run)


def test_unwritable_directory_raises_error(synthetic, tmp_path):
    synthetic.save(tmp_path, synthetic.make_times({("base", "w"): [1]}))
    (tmp_path / "tables").write_text("not a directory")
    with pytest.raises(LabError, match="cannot write the report"):
        report.write_report(tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_scaling_multiplies_samples_without_modifying_run(synthetic, tmp_path):
    synthetic.save(tmp_path, synthetic.make_times({("base", "w"): [1, 1]}))
    before = read_files(tmp_path)
    result = report_scaling.measure_scaling(tmp_path)
    assert (result.rows, result.scaled_rows) == (4, 40)
    assert read_files(tmp_path) == before


def test_elapsed_time_does_not_affect_speedups(synthetic):
    samples = synthetic.make_matrix(["lmbench.null", "lmbench.read"])
    seconds = samples.query("metric == 'seconds' and workload == 'lmbench.read'")
    elapsed = seconds.assign(metric="elapsed_seconds", unit="s", value=1000.0)
    [expected], [testbed] = split(samples), split(pd.concat([samples, elapsed]))
    assert testbed.speedups.equals(expected.speedups)
    assert tables.counters(testbed) == tables.counters(expected)
    [table] = tables.counters(testbed, metrics=["elapsed_seconds"], configs=["base"])
    assert table.get_lines()[1:] == [["lmbench.read", "2.00 s"]]
