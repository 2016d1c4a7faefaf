"""The model with real guests: its counts are exact, and depend only on the seed."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from boot.extra_plugins import build_test_plugin
from jumpswitch import qemu, sites
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines import model
from jumpswitch.engines.base import EngineOptions
from jumpswitch.engines.model import counts
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel
from jumpswitch.system.process import run_command

pytestmark = pytest.mark.guest

ROUND_COUNT, PAGE_COUNT, CALL_COUNT = 3_000_000, 64, 1000

# The user-mode counts of the intervals of known_counts.S. Instructions include the closing mark.
EXPECTED_COUNTS = {
    "retpolines": {
        "instructions": 7 * ROUND_COUNT + 2,
        "branches": 5 * ROUND_COUNT,
        "retpolines": ROUND_COUNT,
        "retpoline_calls": ROUND_COUNT,
        "cond_misses": 2,
        "indirect_branches": 0,
    },
    "faults": {"instructions": 5 * PAGE_COUNT + 3, "cond_branches": PAGE_COUNT},
    "string": {"instructions": 3, "rep_strings": 1, "rep_bytes": PAGE_COUNT * 4096, "branches": 0},
    "two addresses": {"instructions": 16 * CALL_COUNT + 2, "returns": 4 * CALL_COUNT, "fences": 0},
    "patched": {"instructions": 8, "fences": 1},
    "page crossing": {"instructions": 6 * CALL_COUNT + 2, "branches": 4 * CALL_COUNT},
    "system calls": {"instructions": 4 * CALL_COUNT + 2},
}


@pytest.fixture(scope="module")
def base_artifacts():
    config = load_configuration("base")
    return config, build_kernel(config.build), image.build_image()


@pytest.fixture(scope="module")
def counts_directory(base_artifacts, tmp_path_factory):
    config, kernel, disk_image = base_artifacts
    directory = tmp_path_factory.mktemp("exact, counts")
    program = directory / "program"
    sizes = [f"-DROUNDS={ROUND_COUNT}", f"-DPAGES={PAGE_COUNT}", f"-DCALLS={CALL_COUNT}"]
    source = Path(__file__).with_name("known_counts.S")
    run_command(
        ["gcc", "-static", "-nostdlib", *sizes, source, "-o", program], description="assembling"
    )

    haswell = load_cpu_profile("haswell")
    replayed = [load_cpu_profile("zen2"), haswell]
    machine = model.create_machine(haswell, kernel, directory, seed=1, also=replayed)
    # A code buffer this small overflows, which makes QEMU flush all of its translations.
    args = ["tcg,tb-size=4" if arg == "tcg" else arg for arg in machine.args]
    machine = replace(machine, args=args, cmdline=f"{config.cmdline} {machine.cmdline}")
    script_result = qemu.run_script(
        "taskset 1 ./program",
        kernel.vmlinux,
        disk_image,
        directory,
        machine,
        files={"program": program},
    )
    assert script_result.status == 0, script_result.output
    return directory


@pytest.fixture(scope="module")
def intervals(counts_directory):
    return dict(zip(EXPECTED_COUNTS, counts.read_counts(counts_directory), strict=True))


def test_replayed_cpu_profile_counts_match_primary(counts_directory):
    def read_totals(name):
        return [interval.sum_modes(0) for interval in counts.read_counts(counts_directory, name)]

    assert read_totals("haswell") == read_totals(None)
    assert read_totals("zen2") != read_totals(None)


def test_retpoline_misses_rsb_once(intervals):
    # An interrupt during a call may evict its return address from the RSB.
    interval = intervals["retpolines"]
    assert 0 <= interval.user[0]["rsb_misses"] - ROUND_COUNT <= interval.sum_modes(0)["interrupts"]


@pytest.mark.parametrize("name", EXPECTED_COUNTS)
def test_counts_are_exact(intervals, name):
    user = intervals[name].user[0]
    assert {metric: user[metric] for metric in EXPECTED_COUNTS[name]} == EXPECTED_COUNTS[name]


def test_intervals_include_interrupts(intervals):
    assert intervals["retpolines"].kernel[0]["interrupts"] >= 4
    assert intervals["faults"].kernel[0]["interrupts"] >= PAGE_COUNT
    assert intervals["string"].kernel[0]["interrupts"] >= PAGE_COUNT


def test_code_mapped_at_two_addresses_is_distinguished(intervals):
    # Only a timer interrupt or a page fault on first use disturbs the RSB.
    user = intervals["two addresses"].user[0]
    assert user["rsb_misses"] <= 4
    assert user["btb_misses"] == 5


def test_system_call_writes_cr3_twice_under_pti(intervals):
    kernel = intervals["system calls"].kernel[0]
    assert kernel["syscalls"] == kernel["sysrets"] == CALL_COUNT
    assert 0 <= kernel["cr3_writes"] - 2 * CALL_COUNT <= 2 * kernel["interrupts"]
    assert kernel["indirect_branches"] == 0


@pytest.fixture(scope="module")
def redis_run(base_artifacts, tmp_path_factory):
    """Run a client and a server, and return the cell, its directory and its values."""
    config, kernel, disk_image = base_artifacts
    cell = Cell(config, load_builtin_workloads()["redis.get"], 1, (("cpu.frequency_ghz", "1"),))
    directory = tmp_path_factory.mktemp("redis")
    samples = model.SPEC.create(EngineOptions()).run(cell, kernel, disk_image, directory)
    return cell, directory, {(sample.scope, sample.metric): sample.value for sample in samples}


def test_counts_are_independent_of_host_timing(base_artifacts, redis_run, tmp_path):
    (_, kernel, disk_image), (cell, directory, _) = base_artifacts, redis_run
    interfering_plugin = build_test_plugin("restless", tmp_path)
    machine = model.create_machine(
        load_cpu_profile("haswell"), kernel, tmp_path, seed=cell.repetition
    )
    machine = model.vary_layout(machine, kernel, cell.repetition)
    machine = replace(
        machine, args=[*machine.args, "-plugin", f"file={qemu.escape_option(interfering_plugin)}"]
    )
    qemu.measure_cell(cell, kernel, disk_image, tmp_path, machine, "model")
    assert counts.read_counts(tmp_path) == counts.read_counts(directory)
    assert sites.read(tmp_path) == sites.read(directory)


def test_seed_changes_user_address_layout(base_artifacts, tmp_path):
    _, kernel, disk_image = base_artifacts

    def read_memory_map(seed):
        machine = model.create_emulator(seed)
        return qemu.run_script("cat /proc/self/maps", kernel.vmlinux, disk_image, tmp_path, machine)

    assert read_memory_map(1) != read_memory_map(2)


def test_samples_match_site_counts(redis_run):
    _, directory, values = redis_run
    retpolines = Counter()
    for site in sites.read(directory):
        assert site.via == "retpoline"
        retpolines[site.cpu] += site.count
    assert retpolines == {0: values["total", "retpolines"], 1: values["client", "retpolines"]}
    by_targets = sum(values["total", metric] for metric in sites.TARGET_METRICS)
    assert by_targets == values["total", "retpoline_calls"]


def test_parameter_overrides_cpu_profile(redis_run):
    *_, values = redis_run
    assert values["total", "seconds"] == values["total", "cycles"] / 1e9
