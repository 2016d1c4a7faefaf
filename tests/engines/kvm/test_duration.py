"""The estimate of the paper's duration under KVM."""

import pytest

from jumpswitch import paths, store
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines.kvm.duration import estimate_cell_seconds
from jumpswitch.runner.experiment import Selection, load_experiment


@pytest.fixture(scope="module")
def cells():
    return [cell for cell, _ in load_experiment("paper").plan_cells("kvm", Selection())]


def test_paper_takes_under_one_hour(cells):
    assert 1200 < len(cells) < sum(estimate_cell_seconds(cell, "kvm") for cell in cells) < 3600


def test_operation_times_agree_with_the_reference_run(cells):
    samples = store.load(paths.ROOT / "results/reference").samples
    samples = samples[samples["config"].isin(["base", "inline"]) & (samples["params"] == "")]
    sums = samples.groupby(["workload", "metric", "scope"])["value"].sum()
    for name in {cell.workload.name for cell in cells}:
        # A client and its server run concurrently.
        model_us = 1e6 * sums[name, "seconds"].max() / sums[name, "ops", "total"]
        ratio = load_builtin_workloads()[name].sizes["kvm"].operation_us / model_us
        assert 0.6 < ratio < 1.6, name
