"""JumpSwitches on two stock kernels, on synthetic samples."""

import pandas as pd
import pytest

from jumpswitch.analysis.testbed import split
from jumpswitch.runner.experiment import load_experiment
from jumpswitch.studies import modern

# Each configuration's seconds and retpolines.
TRUE_VALUES = {
    "stock-6.1": (1.1, 200),
    "jumpswitch-6.1": (1.0, 1),
    "stock-6.12": (2.1, 100),
    "jumpswitch-6.12": (2.0, 2),
    "unsafe-6.12": (1.75, 0),
}


@pytest.fixture
def testbed(synthetic):
    rows = [
        (config, "nginx", "", 1, None, {"ops": 1, "seconds": seconds, "retpolines": retpolines})
        for config, (seconds, retpolines) in TRUE_VALUES.items()
    ]
    return split(synthetic.make_samples(rows))[0]


def test_baseline_is_stock_kernel_of_same_version(testbed):
    speedups = testbed.speedups.set_index("config")["speedup"].to_dict()
    expected = {"jumpswitch-6.1": 0.1, "jumpswitch-6.12": 0.05, "unsafe-6.12": 0.2}
    assert speedups == pytest.approx(expected)
    removed = [
        modern.compute_gains(testbed, version).loc["nginx", "removed"]
        for version in modern.find_versions(testbed)
    ]
    assert removed == pytest.approx([0.995, 0.98])


def test_function_shares_weight_workloads_equally(testbed):
    rows = [
        ("stock-6.1", "busy", "vfs_read", "ext4_read", 900),
        ("stock-6.1", "busy", "vfs_read.part.0", "pipe_read", 100),
        ("stock-6.1", "quiet", "vfs_read", "pipe_read", 5),
        ("stock-6.1", "quiet", "schedule", "pick", 5),
        ("jumpswitch-6.1", "quiet", "schedule", "pick", 1),
    ]
    sites = pd.DataFrame(rows, columns=["config", "workload", "function", "target", "branches"])
    sites = sites.assign(file="f.c", via="retpoline", scope="total", params="", ops=10)
    functions = modern.rank_functions(sites, next(modern.find_versions(testbed)))
    assert functions[["function", "target"]].to_numpy().tolist() == [
        ["vfs_read", "ext4_read"],
        ["schedule", "pick"],
    ]
    assert [*functions["share"], *functions["remaining"]] == pytest.approx([0.75, 0.25, 0, 0.2])


def test_experiment_declares_baseline_of_same_version():
    experiment = load_experiment("modern")
    names = [name for matrix in experiment.matrix for name in matrix.configs]
    baselines = {name: experiment.find_config(name).baseline for name in names}
    assert baselines == {
        name: f"stock-{experiment.find_config(name).build.linux}" for name in names
    }
