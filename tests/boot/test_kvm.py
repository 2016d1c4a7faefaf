"""The kvm engine inside an emulated host, where its times are meaningless but consistent."""

import json
import pickle
import sys
from pathlib import Path

import pandas as pd
import pytest

import jumpswitch
from boot import emulated_host, slow
from jumpswitch.definitions.cell import Cell, Sample, sum_samples
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines import kvm
from jumpswitch.engines.kvm.samples import VCPUS_FILE
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel
from jumpswitch.runner.experiment import Selection, load_experiment

pytestmark = pytest.mark.guest

PAPER_CONFIGS = ("base", "direct-entry", "inline", "outline", "registration", "search", "unsafe")
SECONDS_PER_CELL = 600


def create_cell(config_name, workload_name):
    return Cell(load_configuration(config_name), load_builtin_workloads()[workload_name], 1)


def run_cells(cells, directory, *, probes=False):
    """Run `cells` in the emulated host, and return the engine's settings."""
    kernels = [build_kernel(cell.config.build) for cell in cells]
    plan = {
        "image": image.build_image(),
        "cells": list(zip(cells, kernels, strict=True)),
        "probes": probes,
    }
    (directory / "plan.pickle").write_bytes(pickle.dumps(plan))
    script = str(Path(__file__).with_name("nested_kvm.py"))
    console = emulated_host.run_in_host(
        [
            "env",
            f"PYTHONPATH={Path(jumpswitch.__file__).parents[1]}",
            sys.executable,
            "-u",
            script,
            emulated_host.SHARED_DIRECTORY,
        ],
        directory,
        SECONDS_PER_CELL * len(cells),
    )
    assert "the command failed" not in console, console
    return json.loads((directory / "settings.json").read_text())


def read_values(cell_directory):
    """Return a cell's values by scope and metric, summed over a time series."""
    outcome = json.loads((cell_directory / "outcome.json").read_text())
    assert "samples" in outcome, outcome
    samples = sum_samples(Sample(*row)._replace(time=None) for row in outcome["samples"])
    return {(sample.scope, sample.metric): sample.value for sample in samples}


def read_first_vcpu(cell_directory):
    return pd.read_csv(cell_directory / VCPUS_FILE).groupby("vcpu").sum().loc[0]


def check_cell(cell, cell_directory):
    values = read_values(cell_directory)
    assert values["total", "ops"] >= cell.workload.sizes["model"].region
    assert values["total", "vm_exits"] > 0
    assert values["total", "context_switches"] > 0
    vcpu = read_first_vcpu(cell_directory)
    assert 0 < vcpu["busy_ns"] <= vcpu["wall_ns"]
    mitigations = json.loads((cell_directory / kvm.MITIGATIONS_FILE).read_text())
    assert ("Retpolines" in mitigations["spectre_v2"]) == (cell.config.name != "unsafe")


def check_busy_time(cells, cell_directories):
    """Compare the idle clock's busy time with the guest scheduler's and the host scheduler's."""
    vcpus = pd.DataFrame(map(read_first_vcpu, cell_directories))
    task_ratios = vcpus["task_ns"] / vcpus["busy_ns"]
    assert abs(task_ratios - 1).median() < 0.03, task_ratios
    # The guest's scheduler misses the receive work of an idle vCPU.
    assert all(task_ratios[[cell.workload.nics for cell in cells]] < 1), task_ratios
    # The host's interval is longer by the agent's reads, and includes the exits of a halt.
    host_ratios = (vcpus["thread_ns"] + vcpus["steal_ns"]) / vcpus["busy_ns"]
    assert abs(host_ratios - 1).median() < 0.15, host_ratios


def test_cells_run_under_kvm(tmp_path):
    cells = [create_cell("inline", "lmbench.null"), create_cell("search", "redis.get")]
    settings = run_cells(cells, tmp_path, probes=True)
    for index, cell in enumerate(cells):
        check_cell(cell, tmp_path / str(index))
    assert (settings["pinned_cpus"], settings["housekeeping_cpus"]) == ([1, 0], [0])
    assert {"governor", "turbo", "smt", "pcid", "mitigation.spectre_v2"} <= settings.keys()


@slow.SKIP_UNLESS_ENABLED
def test_every_workload_and_configuration_of_the_paper_runs(tmp_path):
    planned_cells = load_experiment("paper").plan_cells("kvm", Selection(repetitions=1))
    paper_cells = [cell for cell, _ in planned_cells]
    workload_names = dict.fromkeys(cell.workload.name for cell in paper_cells)
    pairs = [(config, name) for name in workload_names for config in ("base", "search")]
    pairs += [(config, "lmbench.null") for config in PAPER_CONFIGS]
    cells = [create_cell(*pair) for pair in dict.fromkeys(pairs)]
    run_cells(cells, tmp_path)
    cell_directories = [tmp_path / str(index) for index in range(len(cells))]
    for cell, cell_directory in zip(cells, cell_directories, strict=True):
        check_cell(cell, cell_directory)
    check_busy_time(cells, cell_directories)
