"""A sweep is drawn as curves over the swept value."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch import report
from jumpswitch.analysis.sweeps import find_sweeps, parse_params
from jumpswitch.analysis.testbed import split
from jumpswitch.report import figures, sweeps, tables
from jumpswitch.report.summary import build_summary

pytestmark = pytest.mark.integration

RSB_SIZES = (32, 4, 16, 8)


@pytest.fixture
def rsb_run(synthetic, tmp_path):
    """`inline` is twice as fast as `base`, whose time is 1 + 32 / rsb_entries microseconds."""
    rows = [
        (config, "w", f"cpu.rsb_entries={size}", repetition, None, metrics)
        for config, divisor in (("base", 1), ("inline", 2))
        for size in RSB_SIZES
        for repetition in (1, 2)
        for metrics in [
            {"ops": 1, "seconds": 1e-6 * (1 + 32 / size) / divisor, "rsb_misses": 320 / size}
            | {"cycles": 100, "instructions": 200, "btb_misses": 7, "indirect_misses": 0}
        ]
    ]
    return synthetic.save(tmp_path, synthetic.make_samples(rows))


def get_curves(axes):
    """Return the y values of each curve, by x."""
    return [dict(container.lines[0].get_xydata().tolist()) for container in axes.containers]


def test_sweep_is_one_figure_of_curves_and_no_bar_chart(rsb_run):
    [plot] = figures.plots(split(rsb_run.samples, rsb_run.info))
    assert plot.heading == "Sweep of cpu.rsb_entries, estimated by model on haswell"
    curves = {axes.get_ylabel(): get_curves(axes) for axes in plot.figure.axes}
    assert list(curves) == ["Time per operation (µs)", "Speedup over base (%)", "RSB misses", "IPC"]
    assert curves["Time per operation (µs)"][0] == pytest.approx({4: 9, 8: 5, 16: 3, 32: 2})
    assert curves["Speedup over base (%)"] == [pytest.approx(dict.fromkeys(RSB_SIZES, 100))]
    assert list(curves["RSB misses"][1].items()) == [(4, 80), (8, 40), (16, 20), (32, 10)]
    assert plot.figure.axes[0].get_xscale() == "log"


def test_metrics_select_the_counter_panels(rsb_run):
    [plot] = sweeps.build_plots(split(rsb_run.samples), ["rsb_mpki"])
    assert get_curves(plot.figure.axes[-1])[0] == {4: 400, 8: 200, 16: 100, 32: 50}


def test_summary_and_counter_tables_follow_the_swept_value(rsb_run):
    [testbed] = split(rsb_run.samples, rsb_run.info)
    answer = build_summary(testbed, rsb_run.info).answers[-1]
    assert answer.startswith("cpu.rsb_entries is swept over 4, 8, 16 and 32.")
    assert answer.endswith("cpu.rsb_entries=32: a speedup of +350.0% ±0.0 over the value 4.")
    [table] = tables.counters(testbed, configs=["base"])
    assert "by cpu.rsb_entries" in table.title
    header, *rows = table.get_lines()
    [misses] = (row for row in rows if row[0] == "RSB misses")
    assert dict(zip(header, misses, strict=True))["8"] == "40.0"


def test_each_of_two_parameters_has_a_row_for_each_value_of_the_other(synthetic):
    times = {
        ("base", "w", f"cpu.predictor={name};vcpus={count}"): [count]
        for name in ("tage", "$local$")
        for count in (1, 2, 3)
    }
    predictors, vcpus = sweeps.build_plots(split(synthetic.make_times(times)))
    assert [axes.get_title("left") for axes in predictors.figure.axes] == [
        f"w vcpus={count}" for count in (1, 2, 3)
    ]
    labels = predictors.figure.axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == ["tage", "$local$"]
    assert get_curves(vcpus.figure.axes[1]) == [pytest.approx({1: 1, 2: 2, 3: 3})]
    assert (predictors.stem, vcpus.stem) == ("sweep1", "sweep2")


def test_single_value_is_not_a_sweep(synthetic):
    testbeds = split(synthetic.make_matrix(["lmbench.null"], params="vcpus=4"))
    assert find_sweeps(*testbeds) == []
    assert [plot.stem for plot in figures.plots(testbeds)] == ["figure6"]


def test_only_stale_sweep_figures_are_removed(rsb_run):
    directory = rsb_run.directory / "figures"
    directory.mkdir()
    for name in ("sweep2.png", "sweep-notes.png"):
        (directory / name).write_text("from other samples")
    report.write_report(rsb_run.directory)
    assert {path.stem for path in directory.iterdir()} == {"sweep1", "sweep-notes"}


@given(st.dictionaries(st.text("ab._", min_size=1), st.text("ab1,; ") | st.text("ab1,= ")))
def test_params_round_trip(settings):
    assert parse_params(";".join(f"{key}={value}" for key, value in settings.items())) == settings
