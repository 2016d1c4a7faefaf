"""Parsing and validation of the agent's report."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch.definitions.cell import Cell, Sample
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.errors import CellError, LabError
from jumpswitch.guest import job

REGION = {"event": "region", "output_offset": 0}


def encode_events(*events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def make_interval(ops, **gauges):
    clocks = {"wall_ns": 10**9, "busy_ns": [5, 6], "system_ns": 4, "elapsed_ns": 7}
    return {"event": "interval", "ops": ops, **clocks, "gauges": gauges}


def parse_report(name, output, *events):
    workloads = load_builtin_workloads()
    workloads = {**workloads, "untapped": workloads["nginx"].model_copy(update={"tap": None})}
    return job.parse_report(workloads[name], job.Events(encode_events(*events)), output)


@given(st.lists(st.text()), st.data())
def test_truncated_report_yields_its_complete_lines(messages, data):
    events = [{"event": "failure", "message": message} for message in messages]
    complete = encode_events(*events)
    truncated = complete[: data.draw(st.integers(0, len(complete)))]
    assert job.Events(truncated)["failure"] == events[: truncated.count(b"\n")]


def test_malformed_report_fails_cell():
    with pytest.raises(CellError, match="not valid JSON"):
        job.Events(b'{"event": \xff\n')


def test_operation_count_excludes_warmup_output():
    warm_up = b"Complete requests:  80\n"
    region = REGION | {"output_offset": len(warm_up)}
    assert (
        parse_report(
            "untapped", warm_up + b"Complete requests:  390\n", region, make_interval(400)
        ).ops
        == 390
    )


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (b"", "does not have one count"),
        (b"Complete requests: 0\n", "no operation"),
        (b"Complete requests: 400\nFailed requests:   3\n", "Failed requests: 3"),
    ],
)
def test_failed_workload_yields_no_operation_count(output, message):
    with pytest.raises(CellError, match=message):
        parse_report("untapped", output, REGION, make_interval(400))


def test_tap_count_must_equal_reported_count():
    tapped = {"event": "tapped", "calls": 90}
    with pytest.raises(CellError, match="reports 100 operations, but the tap counted 90"):
        parse_report(
            "sysbench", b"total number of events: 100\n", REGION, make_interval(50), tapped
        )


def test_series_sample_time_is_end_of_interval():
    series = parse_report(
        "iperf-relearn", b"", REGION, make_interval(3, phase=0), make_interval(4, phase=1)
    )
    assert series.intervals[1].get_samples() == [
        Sample("total", "ops", "count", 4, 2.0),
        Sample("total", "phase", "count", 1, 2.0),
    ]


def test_kernel_release_mismatch_fails_cell():
    cell = Cell(load_configuration("base"), load_builtin_workloads()["nginx"], 1)
    events = job.Events(encode_events({"event": "booted", "release": "6.1.1", "cpus": 2}))
    with pytest.raises(CellError, match=r"runs Linux 6\.1\.1, not 6\.1\.2"):
        job.check_guest(events, cell, SimpleNamespace(release="6.1.2"), "")


@pytest.mark.parametrize("name", ["", "/init", "../run/job/script", "a\nb"])
def test_script_file_outside_its_directory_is_rejected(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(LabError, match="not the name of a file"):
        job.create_script_job("true", {name: tmp_path / "file"})
