"""`jumpswitch profile`, its exports and its part of the report, on invented profiles."""

import gzip
import json
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch.profiling import cell_profile
from jumpswitch.profiling.cell_profile import (
    METRICS,
    NO_BINARY,
    Binaries,
    Functions,
    Instructions,
    Stacks,
)
from jumpswitch.report.profile import export, page

pytestmark = pytest.mark.integration

OP_COUNT = 1000
HOSTILE_NAME = "<b>[bold]a;b"
NAMES = ["main", "read", "thunk", HOSTILE_NAME]


def write_profile(cell, directory):
    """Write stacks in which main calls the others. Each seed moves `read` alike in every kernel."""
    thunk_cycles = {"base": 50, "inline": 20, "unsafe": 0}[cell.config.name]
    costs = np.zeros((len(METRICS), len(NAMES)))
    costs[0] = 10, 100 + 30 * cell.repetition, thunk_cycles, 5 + cell.repetition * thunk_cycles / 50
    costs[METRICS.index("btb_misses")] = 0, 1, 0, 2
    costs *= OP_COUNT
    inclusive = costs.copy()
    inclusive[:, 0] = costs.sum(axis=1)
    indexes = np.arange(len(NAMES))
    cell_profile.write_tables(
        directory,
        Functions(np.array(NAMES), costs, inclusive),
        Stacks(
            np.array([0, 0, 1, 1, 1]), np.array([-1, *indexes]), np.pad(costs, [(0, 0), (1, 0)])
        ),
        Instructions(
            indexes,
            np.array([0, 0, NO_BINARY, 0]),
            0x1000 * indexes.astype(np.uint64),
            np.array([[1, 0xC3]] * len(NAMES), np.uint8),
            costs,
            inclusive - costs,
        ),
        Binaries(*(np.array([value]) for value in ("vmlinux", "", 1, "digest"))),
    )


@pytest.fixture
def profile(lab):
    lab.on_boot(write_profile)
    assert lab.run()[0] == 0
    return lambda *options: lab.command("profile", lab.out, "--workload=lmbench.read", *options)


def read_case(profile, *options):
    status, output = profile("--json", *options)
    assert status == 0, output
    [case] = json.loads(output)["cases"]
    return case


def test_changes_are_paired_and_sorted_by_size(profile):
    case = read_case(profile, "--config=base,unsafe")
    rows = {row["function"]: row for row in case["functions"]}
    assert list(rows) == ["thunk", HOSTILE_NAME, "main", "read"]
    assert rows["thunk"]["self"] == {"base": 50, "unsafe": 0}
    assert rows["read"]["self_change"] == {"value": 0, "half_width": 0}
    # The differences are -1, -2 and -3, and t(0.975, 2) is 4.303.
    expected = {"value": -2, "half_width": 4.303 / 3**0.5}
    assert rows[HOSTILE_NAME]["self_change"] == pytest.approx(expected, rel=1e-3)
    assert rows["main"]["inclusive_change"]["value"] == -52
    assert case["total"] == {"base": 227, "unsafe": 175}

    output = profile("--config=base,unsafe")[1]
    assert output.index("thunk") < output.index(HOSTILE_NAME) < output.index("main")
    assert "(-2.00±2.49)" in output and "96.2%" in output


@pytest.mark.parametrize(
    ("options", "expected"),
    [((), "read"), (("--inclusive",), "main"), (("--metric=btb_misses",), HOSTILE_NAME)],
)
def test_options_select_the_order(profile, options, expected):
    [row] = read_case(profile, "--top=1", *options)["functions"]
    assert row["function"] == expected


def test_annotation_without_the_binary_has_instructions(profile):
    status, output = profile("--config=base", "--annotate=main")
    assert status == 0 and "0: ret  ; callees: 217" in output
    assert "no source lines for vmlinux" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metric=cycle"], "cycles"),
        (["--config=base", "--annotate=raed"], "among those that ran"),
        (["--annotate=read"], "one or two configurations"),
        (["--lines", "--annotate=read"], "cannot be combined"),
        (["--config=serach"], "serach"),
    ],
)
def test_bad_option_is_explained(profile, options, message):
    status, output = profile(*options)
    assert status == 1 and message in output


def test_run_without_profiles_names_the_engine(lab):
    lab.run()
    status, output = lab.command("profile", lab.out)
    assert status == 1 and "--engine model" in output


def test_damaged_profile_is_named_and_spares_the_report(lab, profile):
    path = lab.out / "cells/fake/lmbench.read/base/2" / cell_profile.FILE
    path.write_bytes(path.read_bytes()[:-40])
    status, output = profile()
    assert status == 1 and f"{path} is damaged" in output
    html = lab.write_report(lab.out).read_text()
    assert "profile.npz is damaged" in html and "<b>[bold]" not in html
    assert "lmbench.null: the change in cycles from base to unsafe" in html
    path.unlink()
    assert read_case(profile, "--config=base,unsafe")["total"] == {"base": 227, "unsafe": 175}


def test_inlined_caller_does_not_separate_the_stacks_below_it():
    before = {("main", "wrapper"): 1, ("main", "wrapper", "read"): 5}
    after = {("main",): 1, ("main", "read"): 4}
    assert page.align_stacks(before, after) == [
        {("main", "wrapper"): 1, ("main", "read"): 5},
        after,
    ]


def test_folded_stacks_are_per_thousand_operations(profile, tmp_path):
    assert profile("--config=+inline", f"--export={tmp_path}/out")[0] == 0
    assert (tmp_path / "out/lmbench.read/inline.folded").read_text().splitlines() == [
        "main 10000",
        "main;<b>[bold]a:b 5800",
        "main;read 160000",
        "main;thunk 20000",
    ]


@pytest.mark.skipif(not shutil.which("go"), reason="pprof comes with Go, which is not installed")
def test_pprof_reads_the_export(profile, tmp_path):
    assert profile("--config=base", f"--export={tmp_path}/out")[0] == 0
    command = ["go", "tool", "pprof", "-top", tmp_path / "out/lmbench.read/base.pb.gz"]
    rows = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    assert ["10000", "227000", "main"] in ([row[0], row[3], row[5]] for row in rows[-4:])


def parse_varints(data):
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0


def parse_message(data):
    fields, stream = {}, iter(data)
    for tag in parse_varints(stream):
        value = next(parse_varints(stream))
        fields.setdefault(tag >> 3, []).append(
            bytes(next(stream) for _ in range(value)) if tag & 7 else value
        )
    return fields


@given(
    st.dictionaries(
        st.lists(st.text(), min_size=1, max_size=4).map(tuple), st.integers(0, 1 << 40), min_size=1
    )
)
def test_pprof_round_trip(cycles):
    stacks = {stack: np.full(len(METRICS), float(value)) for stack, value in cycles.items()}
    fields = parse_message(gzip.decompress(export.format_pprof(stacks, "comment")))
    functions = {x[1][0]: fields[6][x[2][0]].decode() for x in map(parse_message, fields[5])}
    names = {
        x[1][0]: functions[parse_message(x[4][0])[1][0]] for x in map(parse_message, fields[4])
    }
    assert {
        tuple(names[location] for location in parse_varints(sample[1][0]))[::-1]: next(
            parse_varints(sample[2][0])
        )
        for sample in map(parse_message, fields[2])
    } == {stack: 1000 * value for stack, value in cycles.items()}
