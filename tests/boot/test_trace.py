"""Traces for ChampSim, and CPU sweeps that share one guest."""

import os
import re
import subprocess

import numpy as np
import pytest

from jumpswitch import traces
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines.model import ModelEngine, counts
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel
from jumpswitch.profiling import cell_profile

pytestmark = pytest.mark.guest

BASE = load_configuration("base")


def create_cell(workload_name, region, params=()):
    workload = load_builtin_workloads()[workload_name]
    size = workload.sizes["model"].model_copy(update={"region": region, "batch": region})
    return Cell(BASE, workload.model_copy(update={"sizes": {"model": size}}), 1, params)


@pytest.fixture(scope="module")
def engine():
    return ModelEngine(load_cpu_profile("haswell"), "haswell")


@pytest.fixture(scope="module")
def traced_cell(engine, tmp_path_factory):
    path, cell = tmp_path_factory.mktemp("a, b") / "trace.gz", create_cell("lmbench.pipe", 50)
    return cell, path, engine.write_trace(cell, build_kernel(BASE.build), image.build_image(), path)


def test_trace_has_the_instructions_and_branches_of_a_run(engine, traced_cell, tmp_path):
    cell, path, summary = traced_cell
    records = traces.read_trace(path)
    engine.run(cell, build_kernel(BASE.build), image.build_image(), tmp_path)
    [region] = counts.read_counts(tmp_path)
    expected = region.sum_modes(0)
    assert summary == (50, expected["instructions"], expected["branches"])
    assert list(path.parent.iterdir()) == [path]

    kinds = traces.classify_branches(records)
    assert ((kinds != "") == records["is_branch"]).all()
    actual = {
        "instructions": len(records),
        "branches": records["is_branch"].sum(),
        "cond_branches": (kinds == "conditional").sum(),
        "taken_branches": records["is_taken"].sum(),
        "returns": (kinds == "return").sum(),
        "accesses": np.count_nonzero(records["loads"]) + np.count_nonzero(records["stores"]),
    }
    assert actual == pytest.approx({name: expected[name] for name in actual}, rel=0.01)
    assert 0.9 < (records["pc"] >> 63).mean() < 1
    # Only system calls, interrupts and their returns leave the sequence without a branch.
    is_jump = np.diff(records["pc"]) - 1 >= 15
    entry_count = sum(expected[name] for name in ("syscalls", "sysrets", "interrupts", "irets"))
    assert (is_jump & ~records["is_taken"][:-1]).sum() == pytest.approx(entry_count, abs=5)


@pytest.mark.skipif(
    not os.environ.get("JUMPSWITCH_CHAMPSIM"), reason="set JUMPSWITCH_CHAMPSIM to its binary"
)
def test_champsim_counts_the_same_instructions_and_branches(traced_cell):
    _, path, summary = traced_cell
    output = subprocess.check_output([os.environ["JUMPSWITCH_CHAMPSIM"], path], text=True)
    instruction_count = int(re.findall(r"cumulative IPC: \S+ instructions: (\d+)", output)[-1])
    accuracy, mpki = map(float, re.findall(r"Accuracy: (\S+)% MPKI: (\S+)", output)[-1])
    branch_count = mpki * instruction_count / 1000 / (1 - accuracy / 100)
    assert (instruction_count, branch_count) == pytest.approx(summary[1:], rel=0.01)


def test_swept_cell_has_the_same_result_in_a_shared_guest(engine, tmp_path):
    cells = [create_cell("nginx", 10, (("cpu.rsb_entries", size),)) for size in ("32", "4")]
    assert list(engine.group_cells(cells)) == [(0, 1)]
    kernel, disk = build_kernel(BASE.build), image.build_image()
    directories = first, second, separate = [tmp_path / name for name in "abc"]
    for directory in directories:
        directory.mkdir()
    large, small = engine.run_group(cells, kernel, disk, [first, second])
    assert small == engine.run(cells[1], kernel, disk, separate) != large
    for name in ("sites.csv", cell_profile.FILE):
        assert (second / name).read_bytes() == (separate / name).read_bytes()
