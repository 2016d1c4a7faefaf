"""The native microbenchmarks and the calibration. No test depends on a measured time."""

import csv
import os
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch.cli.commands import native as native_command
from jumpswitch.definitions.cpu_profile import get_host_profile_path, load_cpu_profile
from jumpswitch.errors import LabError
from jumpswitch.native import barrier, calibration, driver, measure, structures
from jumpswitch.native.assembly import Benchmark, format_target_address
from jumpswitch.native.branch_benchmarks import CALLS, RSB_DEPTHS
from jumpswitch.native.host_cpu import CacheGeometry, HostCpu
from jumpswitch.native.kernel import driver as kernel_driver
from jumpswitch.native.pipeline_benchmarks import DEPENDENT_COUNTS
from jumpswitch.native.trials import Median, Trial
from jumpswitch.system.host import Host

pytestmark = pytest.mark.integration

CACHES = {
    "1 Data": CacheGeometry(64, 12),
    "1 Instruction": CacheGeometry(64, 8),
    "2 Unified": CacheGeometry(512, 4),
}


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Return a fake Intel host, whose CPU is in this process's affinity mask."""
    root = tmp_path / "root"
    cpu = Host().order_cpus_for_pinning(os.sched_getaffinity(0))[0]
    monkeypatch.setattr(Host, "order_cpus_for_pinning", lambda self, allowed: [cpu])
    for index, (name, cache) in enumerate(CACHES.items()):
        directory = root / f"sys/devices/system/cpu/cpu{cpu}/cache/index{index}"
        directory.mkdir(parents=True)
        files = ("level", "type", "number_of_sets", "ways_of_associativity")
        for file, value in zip(files, (*name.split(), *cache), strict=True):
            (directory / file).write_text(f"{value}\n")
    (root / "proc").mkdir()
    (root / "proc/cpuinfo").write_text("model name\t: Intel(R) [bold]Core\nflags\t: sse2\n")
    return Host(root)


def create_measurements(
    rsb_entries=16, name="A CPU", l2=CACHES["2 Unified"], has_rsb_fallback=False, **overrides
):
    """Return results for a CPU with a 15-cycle misprediction. Unlisted keys take one cycle."""
    # With a fallback, the indirect predictor hides the overflow of "nest" up to a greater depth.
    nest_limit = 64 if has_rsb_fallback else rsb_entries
    cycles = {
        "core/condition/random": 8.5,
        "core/retpoline": 40,
        "core/condition/loop": 19,
        "core/forward": 5,
        "core/jump/near": 2,
        "call/direct/alone": 8,
        **{f"history/target/{bit}": 16 for bit in (1, 4, 5, 6, 7, 8)},
        "memory/l1": 5,
        "memory/l2": 14,
        "memory/l3/baseline": 30,
        "memory/l3/conflicting": 66,
        "memory/dram": 250,
        "memory/tlb/spread": 8,
        "memory/walk/spread": 38,
        "core/copy/256": 38,
        "core/copy/4096": 158,
        **{
            f"rsb/nest/{depth}": 4 * depth + 15 * max(depth - nest_limit, 0) for depth in RSB_DEPTHS
        },
        **{
            f"rsb/flush/two-sites/{depth}": 1 + 15 * (has_rsb_fallback and depth > rsb_entries)
            for depth in RSB_DEPTHS
        },
        **overrides,
    }
    medians = defaultdict(
        lambda: Median.from_values([1]),
        {key: Median.from_values(np.ravel(values)) for key, values in cycles.items()},
    )
    host_cpu = HostCpu(name, 0, False, CACHES["1 Instruction"], CACHES["1 Data"], l2)
    return measure.Measurements(host_cpu, 3.0, medians)


def calibrate_cpu_profile(measurements, directory):
    (directory / "cpu.toml").write_text(calibration.format_cpu_profile(measurements))
    return load_cpu_profile(str(directory / "cpu.toml"))


def test_host_cpu_is_read_from_sysfs(host):
    host_cpu = HostCpu.from_host(host)
    assert (host_cpu.dcache, host_cpu.icache, host_cpu.l2) == tuple(CACHES.values())
    assert not host_cpu.is_amd


def test_missing_cache_is_named_in_error(host):
    next(host.root.rglob("index2/level")).write_text("3")
    with pytest.raises(LabError, match="describes no level 2 unified cache"):
        HostCpu.from_host(host)


@pytest.mark.parametrize("has_fallback", [False, True])
@pytest.mark.parametrize("entry_count", [16, 31, 32, 64])
def test_rsb_size_is_last_depth_without_misses(entry_count, has_fallback):
    outliers = {"rsb/nest/12": 500, "rsb/flush/two-sites/9": 500}
    measurements = create_measurements(entry_count, has_rsb_fallback=has_fallback, **outliers)
    assert structures.infer_return_stack(measurements) == (entry_count, has_fallback)


def test_cpu_profile_has_measured_sizes(tmp_path):
    cycles = {
        **{f"fetch/lines/{count}": 2 for count in (32, 64, 128, 256)},
        "fetch/lines/448": 3.9,
        "fetch/pages/512": 20,
        "fetch/branch/boundary": 1.1,
        "memory/large/4": 240,
        "memory/large/8": 250,
        "scheduler/serial": 90,
        **{f"scheduler/dependents/{count}": count + 20 for count in DEPENDENT_COUNTS},
    }
    cpu = calibrate_cpu_profile(create_measurements(**cycles), tmp_path)
    assert (cpu.uop_cache_entries, cpu.decode_bytes, cpu.jcc_erratum) == (256 * 12, 16, False)
    assert (cpu.itlb_entries, cpu.scheduler_entries, cpu.l3_kib) == (256, 72, 2 * 128)


@pytest.mark.parametrize(
    ("key", "overrides", "reason"),
    [
        ("rsb_entries", {"rsb_entries": 1000}, "no clear limit"),
        ("uop_cache_entries", {}, "no clear limit"),
        ("l2_miss_cycles", {"memory/l3/conflicting": 269}, "not clearly between"),
        ("l2_miss_cycles", {"memory/l3/conflicting": 31}, "not clearly between"),
        ("float_cycles", {"core/float": [3, 7, 12]}, "too imprecise"),
    ],
)
def test_failed_measurement_is_reported_and_key_is_inherited(key, overrides, reason, tmp_path):
    measurements = create_measurements(**overrides)
    assert reason in calibration.list_unmeasured_keys(measurements)[key]
    assert f"# {key} could not be measured" in calibration.format_cpu_profile(measurements)
    cpu = calibrate_cpu_profile(measurements, tmp_path)
    assert getattr(cpu, key) == getattr(load_cpu_profile("skylake"), key)


def test_cpu_profile_has_measured_costs(tmp_path):
    cpu = calibrate_cpu_profile(create_measurements(rsb_entries=24), tmp_path)
    assert (cpu.rsb_entries, cpu.dcache_ways, cpu.mispredict_cycles) == (24, 12, 14)
    assert (cpu.load_cycles, cpu.dcache_miss_cycles, cpu.l2_miss_cycles) == (5, 9, 36)
    assert (cpu.l3_miss_cycles, cpu.override_cycles) == (200, 3)
    assert (cpu.tlb_miss_cycles, cpu.page_walk_cycles) == (7, 30)
    assert (cpu.rep_start_cycles, cpu.rep_byte_cycles) == pytest.approx((30, 1 / 32), rel=0.01)
    assert (cpu.call_cycles, cpu.return_mispredict_cycles, cpu.history_target_mask) == (3, 24, 12)


def test_cpu_profile_inherits_unmeasured_and_unsupported_keys(tmp_path):
    cpu, parent = (
        calibrate_cpu_profile(
            create_measurements(rsb_entries=1000, l2=CacheGeometry(1536, 4)), tmp_path
        ),
        load_cpu_profile("skylake"),
    )
    for key in ("syscall_cycles", "rsb_entries", "l2_sets", "l2_ways"):
        assert getattr(cpu, key) == getattr(parent, key)


@given(name=st.text())
def test_cpu_name_is_escaped_in_toml(name, tmp_path_factory):
    cpu = calibrate_cpu_profile(create_measurements(name=name), tmp_path_factory.getbasetemp())
    assert cpu.description.endswith(", measured")
    assert cpu.description.startswith(name) or not name.isprintable()


def test_call_to_wrong_target_fails_measurement(host):
    benchmark = Benchmark("call", "wrong", "", f"mov %r9, %rax; call {format_target_address(1)}")
    with pytest.raises(LabError, match="call/wrong called the wrong target"):
        measure.measure_benchmarks(HostCpu.from_host(host), [benchmark])


def test_command_runs_every_benchmark_and_installs_cpu_profile(lab, host, monkeypatch):
    host_cpu = HostCpu.from_host(host)
    monkeypatch.setattr(HostCpu, "from_host", lambda host: host_cpu)
    monkeypatch.setattr(measure, "ROUND_COUNT", 2)
    monkeypatch.setattr(measure, "MAX_PROCESS_COUNT", 2)

    mode_cycles = {
        "retpoline": 3,
        "indirect": 2,
        "inline": 2.4,
        "safe-ret": 6,
        "safe-ret-calls": 5.5,
    }
    trials = [(mode, Trial(cycles, 2, 4, 0, 0)) for mode, cycles in mode_cycles.items()]
    path = kernel_driver.PathOutput("a-path", False, 1, 1, 1, trials)
    monkeypatch.setattr(native_command, "build_kernels", lambda: ["linux-1", "linux-2"])
    monkeypatch.setattr(kernel_driver, "time_paths", lambda *arguments: [path])

    status, text = lab.command("native", "--kernel", "--out", lab.out)
    assert status == 0, text
    assert all(word in text for word in ("a-path", "50.0 ±0.0", "25.0 ±0.0", "12.5 ±0.0"))
    assert (lab.out / "kernel.csv").read_text().startswith("path,layout,mode,")
    assert all(
        word in text for word in (*CALLS, "Fogh", "[bold]Core", "too few undisturbed trials")
    )
    with (lab.out / "native.csv").open() as file:
        keys = [row["benchmark"] for row in csv.DictReader(file)]
    barriers = [] if barrier.get_unsupported_reason() else barrier.KEYS_BY_ROLE.values()
    assert keys == [*(benchmark.key for benchmark in driver.list_benchmarks(host_cpu)), *barriers]
    assert (lab.out / "native.png").read_bytes().startswith(b"\x89PNG")
    assert get_host_profile_path().read_text() == (lab.out / "host.toml").read_text()
    assert load_cpu_profile("host").description == f"{host_cpu.name}, measured"

    before = lab.snapshot()
    status, text = lab.command("native", "--out", lab.out)
    assert (status, lab.snapshot()) == (1, before)
    assert "is not empty" in text
