"""`jumpswitch native --kernel`, with a fake kernel. No test depends on a measured time."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jumpswitch.definitions.model_error import load_model_error
from jumpswitch.errors import LabError
from jumpswitch.native.host_cpu import CacheGeometry, HostCpu
from jumpswitch.native.kernel import (
    driver,
    measure,
    returns,
    summary,
    validation,
    validation_summary,
)
from jumpswitch.native.trials import Trial
from jumpswitch.paths import ROOT

HOST_CPU = HostCpu("A CPU", 0, False, *[CacheGeometry(64, 8)] * 3)
RETURN_CYCLES = {"safe-ret": 500, "safe-ret-jumpswitch": 200}
CYCLES = {
    "small": {"retpoline": 200, "indirect": 100, "inline": 110, **RETURN_CYCLES},
    "large": {"retpoline": 8000, "indirect": 4000, "inline": 4400}
    | {mode: 40 * cycles for mode, cycles in RETURN_CYCLES.items()},
}
QUIET_PROBES = "0 1 0.25 1 0.25"

names = st.from_regex(r"[a-z-]+", fullmatch=True)
counts = st.integers(0, 10**6)


def measure_fake_kernels(monkeypatch, is_disturbed=lambda layout, run_index: False):
    """Return the measurements of `CYCLES` in three layouts, and the runs of each layout."""
    run_counts = [0, 0, 0]

    def time_paths(layout, host_cpu, round_count):
        # A busy sibling halves the rate of NOPs, and slows the trial.
        factor, width = (2, 2) if is_disturbed(layout, run_counts[layout]) else (1, 4)
        run_counts[layout] += 1
        return [
            driver.PathOutput(
                *(name, name == "large", 4, 30, 10),
                [
                    (mode, Trial(factor * cycles * (1 + layout / 10), 2.0, width, 0, 0))
                    for mode, cycles in modes.items()
                ]
                * round_count,
            )
            for name, modes in CYCLES.items()
        ]

    monkeypatch.setattr(driver, "time_paths", time_paths)
    return measure.measure_paths(HOST_CPU, range(3)), run_counts


@settings(derandomize=True, max_examples=30)
@given(st.lists(st.tuples(names, st.booleans(), *[counts] * 3, st.lists(names)), min_size=1))
def test_parser_recovers_printed_paths(paths):
    lines = ["Core dump limits :"]
    for name, is_held_out, branch_count, return_count, pass_count, modes in paths:
        lines.append(f"path {name} {is_held_out:d} {branch_count} {return_count} {pass_count}")
        lines += (f"region {mode}\ntrial {mode} 7 {QUIET_PROBES}" for mode in modes)
    assert driver.parse_output("\n".join(lines)) == [
        driver.PathOutput(*fields, [(mode, Trial(7, 1, 4, 0, 0)) for mode in modes], modes)
        for *fields, modes in paths
    ]


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.sampled_from(["path", "trial", "region", "a", "0", "1", "\n"])).map(" ".join))
def test_parser_returns_paths_or_raises_lab_error(output):
    try:
        assert driver.parse_output(output)
    except LabError as error:
        assert "malformed line" in str(error) or "no path" in str(error)


@pytest.mark.parametrize("output", ["region inline", "path a 0 1", "path a 0 1 1 1\ntrial a 1 2"])
def test_malformed_line_is_quoted(output):
    with pytest.raises(LabError, match=f"malformed line: '{output.splitlines()[-1]}'"):
        driver.parse_output(output)


def test_table_has_speedups_and_recovered_cost(monkeypatch):
    measurements, _ = measure_fake_kernels(monkeypatch)
    table = summary.build_table(measurements)
    assert table.get_lines() == [
        ["path", "branches", "cycles", "indirect", "inline"],
        ["small", "4", "220", "100.0 ±0.0", "81.8 ±0.0"],
        ["large", "4", "8,800", "100.0 ±0.0", "81.8 ±0.0"],
        ["geometric mean", "-", "1,391", "100.0 ±0.0", "81.8 ±0.0"],
        ["cost recovered", "-", "-", "-", "90.0 ±0.0"],
    ]
    assert "measured on A CPU" in table.title
    assert "no PTI" in table.note


def test_return_table_has_overhead_and_removed_share(monkeypatch):
    measurements, _ = measure_fake_kernels(monkeypatch)
    assert returns.build_table(measurements).get_lines() == [
        ["path", "returns", "overhead", "safe-ret-jumpswitch"],
        ["small", "30", "400.0 ±0.0", "75.0 ±0.0"],
        ["large", "30", "400.0 ±0.0", "75.0 ±0.0"],
        ["geometric mean", "-", "400.0 ±0.0", "75.0 ±0.0"],
    ]


def test_interval_covers_layouts(monkeypatch):
    measurements, _ = measure_fake_kernels(monkeypatch)
    frame = measurements.frame
    frame.loc[(frame["mode"] == "indirect") & (frame["layout"] == 0), "cycles"] *= 2
    # The speedups are 0%, 100% and 100%, and t is 4.3 for two degrees of freedom.
    assert summary.build_table(measurements).get_lines()[1][3] == "66.7 ±143.4"


def test_only_disturbed_layouts_are_repeated(monkeypatch):
    measurements, run_counts = measure_fake_kernels(
        monkeypatch, lambda layout, run_index: layout == 2 or (layout == 1 and run_index < 4)
    )
    assert run_counts == [measure.MIN_PROCESS_COUNT, 6, measure.MAX_PROCESS_COUNT]
    assert measurements.disturbed_count == 10
    rows = measurements.frame.set_index(measure.KEY_COLUMNS)
    assert rows.loc[("small", 1, "indirect"), "cycles"] == pytest.approx(110)


def test_held_out_error_is_reported_apart(monkeypatch, tmp_path):
    measurements, _ = measure_fake_kernels(monkeypatch)
    frame = measurements.frame
    factors = frame["mode"].map({"retpoline": 1.1, "indirect": 1, "inline": 1.02})
    frame["estimated"] = frame["cycles"] * factors.where(frame["held_out"], 1)

    development, held_out = validation_summary.build_tables(measurements)
    assert development.get_lines()[1][-3:] == ["+0.0", "+0.0", "0.0"]
    assert held_out.get_lines()[1][-3:] == ["+4.0", "+20.0", "2.2"]

    summary.write_results(measurements, tmp_path)
    validation_summary.write_results(measurements, tmp_path)
    assert "overhead_percent = 20.0" in (tmp_path / "error.toml").read_text()
    assert len(pd.read_csv(tmp_path / "kernel.csv")) == 2 * 3 * 5
    for name in ("kernel.png", "kernel-validation.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_shipped_model_error_is_that_of_reference_run():
    frame = pd.read_csv(ROOT / "results/reference/native-kernel/kernel.csv")
    error = load_model_error()
    assert validation.compute_model_error(frame[frame["held_out"]], error.cpu) == error
