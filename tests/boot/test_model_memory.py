"""The model's caches and TLBs under a real guest: every access counts, at its true address."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from boot.extra_plugins import build_test_plugin
from jumpswitch import paths, qemu
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.engines import model
from jumpswitch.engines.model import counts, plugin
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel
from jumpswitch.system.process import run_command

pytestmark = pytest.mark.guest

CPU_PROFILE = load_cpu_profile("haswell")
L2_LINES = CPU_PROFILE.l2_sets * CPU_PROFILE.l2_ways
L2_HIT_CYCLES = CPU_PROFILE.load_cycles + CPU_PROFILE.dcache_miss_cycles
TABLE_LINES, TABLE_PAGES = (8 << 20) // 64, (8 << 20) // 4096

BLOCKS_PER_WINDOW = 1 << 16
SIZES = {
    "LOADS": 5000,
    # Both lists fit in the second-level TLB. Only the resident one fits in L2.
    "LARGE_NODES": 4 * L2_LINES,
    "RESIDENT_NODES": L2_LINES // 2,
    # More blocks than the predictors' warm-up, ending in a window that is not timed.
    "SPINS": 20 * BLOCKS_PER_WINDOW,
    "PAGES": 48,
    "CHILDREN": 4,
}
REGIONS = (
    *("random", "random x10", "large list", "resident list", "evicted list", "sampled"),
    *("mapped pages", "flushed pages"),
    *(f"child {index}" for index in range(SIZES["CHILDREN"])),
)
type Regions = dict[str, Counter[str]]


def measure_regions(directory: Path, vcpu: int, *settings: str) -> Regions:
    """Run known_misses.c on `vcpu` of the base kernel, and return each region's user events."""
    source, program = Path(__file__).with_name("known_misses.c"), directory / "program"
    flags = ["-std=gnu23", "-O1", "-static", "-I", paths.IMAGES]
    sizes = [f"-D{name}={value}" for name, value in SIZES.items()]
    run_command(["gcc", *flags, *sizes, source, "-o", program], description="compiling")

    config = load_configuration("base")
    kernel = build_kernel(config.build)
    machine = model.create_machine(CPU_PROFILE, kernel, directory, seed=1)
    assert machine.plugin
    configured_plugin = machine.plugin.add_option(
        ",".join((f"timed={8 * BLOCKS_PER_WINDOW}", *settings))
    )
    boot, machine = qemu.prepare_boot(
        kernel, config.cmdline, replace(machine, plugin=configured_plugin)
    )
    script = f"taskset -c {vcpu} ./program"
    script_result = qemu.run_script(
        script, boot, image.build_image(), directory, machine, files={"program": program}
    )
    assert script_result.status == 0, script_result.output
    return dict(
        zip(
            REGIONS,
            (interval.user[vcpu] for interval in counts.read_counts(directory)),
            strict=True,
        )
    )


@pytest.fixture(
    scope="module", params=[(0,), (1, "parallel=on"), (1,)], ids=["measured", "parallel", "client"]
)
def regions(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Regions:
    return measure_regions(tmp_path_factory.mktemp("misses"), *request.param)


@pytest.mark.parametrize(("name", "factor"), [("random", 1), ("random x10", 10)])
def test_random_loads_miss_at_any_region_length(regions: Regions, name: str, factor: int) -> None:
    events, load_count = regions[name], factor * SIZES["LOADS"]
    assert events["unknown_accesses"] == 0
    assert events["l2_misses"] / load_count == pytest.approx(1 - L2_LINES / TABLE_LINES, abs=0.01)
    walk_rate = 1 - CPU_PROFILE.l2_tlb_entries / TABLE_PAGES
    assert events["tlb_misses"] / load_count == pytest.approx(walk_rate, abs=0.03)


def test_pointer_chase_incurs_cache_and_tlb_latencies(regions: Regions) -> None:
    events, node_count = regions["large list"], SIZES["LARGE_NODES"]
    assert events["l2_misses"] == pytest.approx(node_count, rel=0.001)
    first_level_miss_rate = 1 - CPU_PROFILE.tlb_entries / (node_count // 64)
    expected = (
        L2_HIT_CYCLES
        + CPU_PROFILE.l2_miss_cycles
        + first_level_miss_rate * CPU_PROFILE.tlb_miss_cycles
    )
    assert events["cycles"] / node_count == pytest.approx(expected, rel=0.01)


def test_working_set_stays_cached_through_long_computation(regions: Regions) -> None:
    events, node_count = regions["resident list"], SIZES["RESIDENT_NODES"]
    assert events["dcache_misses"] == pytest.approx(node_count, rel=0.01)
    # A timer tick during the computation evicts a few lines.
    assert events["l2_misses"] < node_count / 10
    assert events["tlb_misses"] == 0


def test_unmeasured_work_evicts_the_previous_region(regions: Regions) -> None:
    assert regions["evicted list"]["l2_misses"] == pytest.approx(SIZES["RESIDENT_NODES"], abs=5)


def test_misses_between_timed_windows_count(regions: Regions) -> None:
    events, node_count = regions["sampled"], SIZES["LARGE_NODES"]
    assert events["timed_instructions"] < 0.6 * events["instructions"]
    assert events["dcache_misses"] == pytest.approx(node_count, rel=0.01)
    stall_cycles = events["cycles"] - SIZES["SPINS"] * CPU_PROFILE.taken_branch_cycles
    assert stall_cycles > node_count * CPU_PROFILE.l2_miss_cycles


def test_flushed_pages_are_walked_again(regions: Regions) -> None:
    assert regions["mapped pages"]["tlb_misses"] == 0
    assert regions["flushed pages"]["tlb_misses"] == pytest.approx(SIZES["PAGES"], abs=2)


def test_new_process_inherits_no_tlb_entry(regions: Regions) -> None:
    walk_counts = [regions[name]["tlb_misses"] for name in REGIONS if name.startswith("child")]
    assert min(walk_counts) >= SIZES["PAGES"]


def test_addresses_match_qemu_memory_callbacks(tmp_path: Path) -> None:
    """Compare the accesses of a complete boot, and of some dynamically linked programs."""
    library_names = ("address.c", "block.c", "decode.c", "x86.c")
    oracle = build_test_plugin(
        "address_oracle",
        tmp_path,
        plugin.PLUGIN_DIRECTORY / "capture.c",
        *(plugin.LIBRARY_DIRECTORY / name for name in library_names),
    )

    config = load_configuration("base")
    machine = replace(
        model.create_emulator(seed=1), plugin=qemu.Plugin(oracle, qemu.escape_option(oracle))
    )
    boot, machine = qemu.prepare_boot(build_kernel(config.build), config.cmdline, machine)
    script = "ls -lR /etc | sort | sha256sum"
    script_result = qemu.run_script(
        script, boot, image.build_image(), tmp_path, machine, timeout=300
    )
    assert script_result.status == 0, script_result.output

    log = (tmp_path / qemu.QEMU_LOG).read_text()
    totals = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", log)}
    assert totals["mismatches"] == 0, log
    assert totals["compared"] > 10_000_000
    assert totals["probes"] > 100_000
