"""The model's estimates over layouts, checked against kernels that were really relinked."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from boot import model_script, slow
from jumpswitch import store
from jumpswitch.analysis.testbed import split
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import select_workloads
from jumpswitch.elf.symbols import Symbols
from jumpswitch.kernel.build import build_kernel

pytestmark = pytest.mark.guest

FUNCTIONS = ("do_exit", "handle_mm_fault", "vfs_read", "security_file_open", "tcp_sendmsg")


SLOWED_WORKLOADS = [
    *(f"lmbench.{name}" for name in ("null", "read", "write", "fstat", "sig-install", "select")),
    *("lmbench.pipe", "lmbench.unix", "lmbench.udp", "redis.get", "nginx"),
]


def run_experiment(directory, configs, matrices, *options):
    """Run `matrices`, which are pairs of lists, and return the testbed.

    `configs` has the TOML keys that each new configuration adds to base.
    """
    lines = [f'config.{name} = {{ extends = "base", {keys} }}' for name, keys in configs.items()]
    for names, workloads in matrices:
        lines += ["[[matrix]]", f"configs = {list(names)}", f"workloads = {list(workloads)}"]
    directory.mkdir(exist_ok=True)
    (directory / "layouts.toml").write_text("\n".join(lines))
    command = [Path(sys.executable).with_name("jumpswitch"), "run", "layouts.toml", "--out=run"]
    subprocess.run([*command, "--cpu=haswell", *options], cwd=directory, check=True)
    run = store.load(directory / "run")
    [testbed] = split(run.samples, run.info)
    return testbed


def define_relinks(count):
    return {
        f"relink-{seed}": f"build.padding_seed = {seed}, build.bzimage = false"
        for seed in range(101, 101 + count)
    }


def test_relinked_kernel_boots_with_distinct_offset_per_object(tmp_path):
    _, relinked = model_script.run_script("base-relinked", "true", tmp_path)
    base = Symbols(build_kernel(load_configuration("base").build).vmlinux).addresses
    moved = Symbols(relinked.vmlinux).addresses

    assert len({moved[name] - base[name] for name in FUNCTIONS}) == len(FUNCTIONS)
    assert moved["vfs_write"] - moved["vfs_read"] == base["vfs_write"] - base["vfs_read"]


def test_relinking_changes_only_the_linked_layout(tmp_path):
    matrices = [(["base", "base-relinked"], ["lmbench.sig-catch"])]
    varied, linked = (
        run_experiment(tmp_path / layout, {}, matrices, "--repeat=1", f"--layout={layout}")
        .counters()["icache_misses"]
        .to_numpy()
        for layout in ("varied", "linked")
    )
    assert varied[0] == pytest.approx(varied[1], rel=0.1)
    assert abs(linked[0] - linked[1]) > 3 * abs(varied[0] - varied[1])


@slow.SKIP_UNLESS_ENABLED
def test_estimate_agrees_with_mean_of_relinks(tmp_path):
    relinks, workloads = define_relinks(16), ["lmbench.pipe", "lmbench.unix", "redis.get", "nginx"]
    varied = run_experiment(tmp_path / "varied", {}, [(["base"], workloads)])
    linked = run_experiment(
        tmp_path / "linked", relinks, [(relinks, workloads)], "--repeat=1", "--layout=linked"
    )

    def get_log_times(testbed, workload):
        rows = testbed.per_op
        return np.log(rows["seconds"][(rows["workload"] == workload) & (rows["scope"] == "total")])

    intervals = {
        workload: stats.ttest_ind(
            get_log_times(varied, workload), get_log_times(linked, workload), equal_var=False
        ).confidence_interval()
        for workload in workloads
    }
    assert all(low < 0 < high for low, high in intervals.values()), intervals


@slow.SKIP_UNLESS_ENABLED
def test_relinked_copies_show_no_difference(tmp_path):
    relinks = define_relinks(8)
    lmbench = [workload.name for workload in select_workloads(["lmbench"])]
    short_tests = [name for name in lmbench if name not in ("lmbench.fork", "lmbench.exec")]
    matrices = [
        (["base", *relinks], short_tests),
        (["base", *define_relinks(2)], ["redis.get", "nginx"]),
    ]
    rows = run_experiment(tmp_path, relinks, matrices).speedups
    assert len(rows) == 100
    excluding_zero = (rows["low"] > 0) | (rows["high"] < 0)
    assert excluding_zero.sum() <= stats.binom.ppf(0.975, 100, 0.05)


@slow.SKIP_UNLESS_ENABLED
def test_slowdowns_of_one_percent_are_found(tmp_path):
    patch = Path(__file__).with_name("slowdowns.patch")
    configs = {"slowed": f'build.patches = ["{patch}"], build.bzimage = false'}
    rows = run_experiment(tmp_path, configs, [(["base", "slowed"], SLOWED_WORKLOADS)]).speedups
    assert set(rows["verdict"]) == {"slower"}
    assert rows["speedup"].min() > -0.02
