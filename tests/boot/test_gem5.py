"""The gem5 engine on a real gem5. The first run boots a kernel on it, which takes minutes."""

import os
import pickle
import sys
import uuid
from bisect import bisect
from dataclasses import replace
from pathlib import Path

import pytest

from boot import emulated_host, slow
from jumpswitch import paths
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.elf.symbols import Symbols
from jumpswitch.engines import gem5
from jumpswitch.engines.base import EngineOptions
from jumpswitch.engines.gem5 import boot_cpus, checkpoints, retpolines, stage
from jumpswitch.engines.gem5.stage import CheckpointStage
from jumpswitch.errors import CellError, LabError
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel
from jumpswitch.qemu import kvm_probe
from jumpswitch.system import host
from jumpswitch.system.process import run_command

pytestmark = pytest.mark.guest

BASE = load_configuration("base")
READ_WORKLOAD = load_builtin_workloads()["lmbench.read"]
NESTED_WORKLOAD_TIMEOUT, NESTED_TRY_TIMEOUT_SECONDS = 90, 1800
# Each character on the console takes two exits, and a busy real host can stall a CPU for long.
NESTED_BOOT_PARAMETERS = "loglevel=5 rcupdate.rcu_cpu_stall_suppress=1"


def compute_per_op(samples):
    totals = {sample.metric: sample.value for sample in samples if sample.scope == "total"}
    return {metric: value / totals["ops"] for metric, value in totals.items()}


@pytest.fixture
def engine():
    try:
        return gem5.SPEC.create(EngineOptions(boot_cpu="atomic"))
    except LabError as error:
        pytest.skip(str(error))


@pytest.fixture
def measure_per_op(engine, tmp_path_factory):
    def measure_per_op(workload=READ_WORKLOAD, **params):
        cell_params = tuple((f"cpu.{key}", str(value)) for key, value in params.items())
        directory = tmp_path_factory.mktemp("cell")
        samples = engine.run(
            Cell(BASE, workload, 1, cell_params),
            build_kernel(BASE.build),
            image.build_image(),
            directory,
        )
        return compute_per_op(samples)

    return measure_per_op


def test_retpoline_addresses_cover_every_thunk_once():
    vmlinux = build_kernel(BASE.build).vmlinux
    symbols = Symbols(vmlinux)
    addresses = retpolines.find_addresses(vmlinux)
    thunk_starts = sorted(
        address
        for name, address in symbols.addresses.items()
        if retpolines.THUNK_PATTERN.fullmatch(name)
    )
    thunk_indices = [
        bisect(thunk_starts, address) for address in addresses if symbols.get_function_name(address)
    ]
    assert thunk_indices == list(range(1, 17))
    assert len(addresses) == 16 + len(retpolines.ENTRY_AREAS)


def test_warm_loop_mispredicts_retpolines_but_no_direct_call(measure_per_op):
    counts = measure_per_op()
    assert counts["retpolines"] == pytest.approx(4, abs=0.05)
    assert counts["rsb_misses"] == pytest.approx(counts["retpolines"], abs=0.05)
    assert counts["direct_misses"] < 0.05


def test_sweep_changes_predictors_and_shares_checkpoint(engine, measure_per_op):
    default_counts = measure_per_op()
    swept_cell = Cell(BASE, READ_WORKLOAD, 1, (("cpu.rsb_entries", "2"),))
    assert engine.create_guest(swept_cell, build_kernel(BASE.build), image.build_image()).is_cached(
        CheckpointStage.WARM
    )

    small_counts = measure_per_op(rsb_entries=2, btb_sets=16, btb_ways=1, predictor="tournament")
    assert small_counts["rsb_misses"] > default_counts["rsb_misses"] + 1
    assert small_counts["btb_misses"] > default_counts["btb_misses"] + 1
    assert small_counts["retpolines"] == pytest.approx(default_counts["retpolines"], abs=0.05)


def test_failed_setup_raises_cell_error(measure_per_op):
    with pytest.raises(CellError, match="set-up ended with status 3"):
        measure_per_op(READ_WORKLOAD.model_copy(update={"setup": "exit 3"}))


@slow.SKIP_UNLESS_ENABLED
def test_load_generator_saturates_redis(engine, tmp_path):
    # +search has almost no retpolines, so its server is among the fastest.
    cell = Cell(load_configuration("search"), load_builtin_workloads()["redis.get"], 1)
    samples = engine.run(cell, build_kernel(cell.config.build), image.build_image(), tmp_path)
    counts = {sample.metric: sample.value for sample in samples if sample.scope == "total"}
    # The server halts after its last reply. A timer interrupt can add a halt at each end.
    assert 1 <= counts["halts"] <= 3


def test_failed_kvm_cpu_falls_back_to_atomic_cpu(engine, tmp_path, monkeypatch, caplog):
    if not engine.binary.has_kvm or kvm_probe.DEVICE.exists():
        pytest.skip(f"needs a gem5 with KVM on a host without {kvm_probe.DEVICE}, where it fails")
    monkeypatch.setattr(kvm_probe, "find_problem", lambda *_, **__: "")
    # The boot ID is in the recorded failure's cache key, so no other command finds that entry.
    boot_id = str(uuid.uuid4())
    monkeypatch.setattr(host, "read_boot_id", lambda: boot_id)
    auto_engine = replace(engine, boot_cpu="auto")
    arguments = Cell(BASE, READ_WORKLOAD, 1), build_kernel(BASE.build), image.build_image()

    def boot_guest(guest, directory):
        guest.advance_to(CheckpointStage.BOOTED, directory)
        return []

    boot_cpus.measure_with_fallback(
        "auto", boot_guest, auto_engine.create_guest(*arguments), tmp_path
    )
    error_path = tmp_path / boot_cpus.FAILED_ATTEMPT_DIRECTORY / boot_cpus.ERROR_FILE
    assert str(kvm_probe.DEVICE) in error_path.read_text().splitlines()[0]
    assert (tmp_path / boot_cpus.BOOT_CPU_FILE).read_text() == "atomic\n"
    assert caplog.text.count("gem5's KVM CPU failed") == 1
    assert auto_engine.create_guest(*arguments).boot_cpu == "atomic"


def boot_in_emulated_host(engine, cells, directory, try_count):
    """Run nested_gem5.py, and return the cache directory of each try."""
    guests = [
        # An exit takes so long there that even the default quantum separates INIT from start-up.
        replace(
            engine.create_guest(cell, build_kernel(cell.config.build), image.build_image()),
            boot_quantum_us=stage.DEFAULT_QUANTUM_US,
        )
        for cell in cells
    ]
    assert all(guest.cache_keys for guest in guests), "computed here, because that host is slow"
    (directory / "guests.pickle").write_bytes(pickle.dumps(guests))
    source, library = Path(__file__).with_name("no_compression.c"), directory / "no_compression.so"
    run_command(["gcc", "-shared", "-fPIC", source, "-o", library], description="compiling")
    script = Path(__file__).with_name("nested_gem5.py")
    console = emulated_host.run_in_host(
        [
            *("env", f"PYTHONPATH={paths.PACKAGE.parent}", sys.executable, str(script)),
            *(emulated_host.SHARED_DIRECTORY, str(try_count)),
        ],
        directory,
        try_count * NESTED_TRY_TIMEOUT_SECONDS,
    )
    assert "the command failed" not in console, console
    return [directory / f"try-{index}" / "cache" for index in range(try_count)]


def test_kvm_cpu_checkpoints_restore_into_o3(engine, tmp_path, tmp_path_factory, monkeypatch):
    if not engine.binary.has_kvm:
        pytest.skip("this gem5 was built without KVM")
    # The timeout is not in a checkpoint's cache key.
    size = READ_WORKLOAD.sizes["gem5"].model_copy(update={"timeout": NESTED_WORKLOAD_TIMEOUT})
    workload = READ_WORKLOAD.model_copy(update={"sizes": READ_WORKLOAD.sizes | {"gem5": size}})
    cells = [Cell(load_configuration(name), workload, 1) for name in ("base", "search")]
    kernels, disk = [build_kernel(cell.config.build) for cell in cells], image.build_image()

    def count_retpolines(cell_engine):
        return [
            compute_per_op(cell_engine.run(cell, kernel, disk, tmp_path_factory.mktemp("cell")))[
                "retpolines"
            ]
            for cell, kernel in zip(cells, kernels, strict=True)
        ]

    kvm_engine, kvm_counts = replace(engine, boot_cpu="kvm"), []
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "VERBOSE_CONSOLE", NESTED_BOOT_PARAMETERS)
        # Without this, Linux distrusts the emulated TSC, and KVM stops a guest's TSC between runs.
        patch.setattr(emulated_host, "CMDLINE", f"{emulated_host.CMDLINE} tsc=reliable")
        try_count = 3 if os.getenv("JUMPSWITCH_SLOW") else 1
        for cache_directory in boot_in_emulated_host(kvm_engine, cells, tmp_path, try_count):
            patch.setenv("JUMPSWITCH_CACHE", str(cache_directory))
            for cell, kernel in zip(cells, kernels, strict=True):
                assert kvm_engine.create_guest(cell, kernel, disk).is_cached(CheckpointStage.BOOTED)
            kvm_counts.append(count_retpolines(kvm_engine))

    base_count, search_count = atomic_counts = count_retpolines(engine)
    print(f"Retpolines per read after the atomic CPU: {atomic_counts}; after KVM: {kvm_counts}")
    assert search_count < 0.1 * base_count
    # +search executes almost no retpolines, so the tolerance is relative to base's count.
    assert kvm_counts == [pytest.approx(atomic_counts, abs=0.02 * base_count)] * try_count
