"""IBPB control and XPFO in the model's exact counts. The self-test's kernel has both."""

import pytest

from boot import slow
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import define_workload
from jumpswitch.engines import model
from jumpswitch.engines.base import EngineOptions
from jumpswitch.errors import UnsupportedError
from jumpswitch.guest import image, workload_files
from jumpswitch.kernel.build import build_kernel
from jumpswitch.selftest.guest import get_build_spec
from jumpswitch.selftest.xpfo import XPFO_MODES

pytestmark = [pytest.mark.guest, slow.SKIP_UNLESS_ENABLED]

# Process creation, a parallel build, the page cache, and a device's DMA.
XPFO_WORKLOADS = ("lmbench.fork", "compile", "dbench", "nginx-virtio")


@pytest.fixture
def measure_per_op(tmp_path):
    def measure_per_op(config, name, *, vcpus=2, kernel=None, region=None):
        sizes = {"sizes": {"model": {"region": region}}} if region else {}
        workload = define_workload(name, {"extends": name, **sizes}, tmp_path)
        cell = Cell(load_configuration(config), workload, 1, (("vcpus", str(vcpus)),))
        (output_directory := tmp_path / config).mkdir()
        engine = model.SPEC.create(EngineOptions(cpu="haswell"))
        disk_image = image.build_image(
            [*image.BENCHMARK_PACKAGES, *workload.packages],
            workload_files.collect_files([workload]),
        )
        samples = engine.run(
            cell, build_kernel(kernel or get_build_spec()), disk_image, output_directory
        )
        totals = {sample.metric: sample.value for sample in samples if sample.scope == "total"}
        return {metric: value / totals["ops"] for metric, value in totals.items()}

    return measure_per_op


@pytest.mark.parametrize(("role", "barrier_count"), [("both", 2), ("victim", 1)])
def test_single_role_halves_barrier_count(measure_per_op, role, barrier_count):
    assert measure_per_op(f"ibpb-{role}", "pingpong")["barriers"] == pytest.approx(
        barrier_count, abs=0.02
    )


def test_eager_mode_counts_flushes_on_every_cpu(measure_per_op):
    counts = measure_per_op("xpfo-eager", "compile", vcpus=3, region=3)
    # A page is flushed on the CPU that unmaps it, and on the two others if they are in use.
    assert counts["tlb_flushes"] > counts["shootdowns"] > 1000


def test_best_mode_flushes_less_than_batched(measure_per_op):
    batched, best = (measure_per_op(f"xpfo-{mode}", "lmbench.exec") for mode in ("batched", "best"))
    assert best["tlb_flushes"] < batched["tlb_flushes"]
    assert best["shootdowns"] < 1


def test_unsupported_mitigation_is_skipped(measure_per_op):
    with pytest.raises(UnsupportedError, match="the guest's CPU lacks ibrs_enhanced"):
        measure_per_op("eibrs", "lmbench.null")


@pytest.mark.parametrize("mode", XPFO_MODES[1:])
@pytest.mark.parametrize("name", XPFO_WORKLOADS)
def test_workload_passes_under_xpfo(measure_per_op, name, mode):
    kernel = load_configuration("xpfo-off").build
    off, enabled = (
        measure_per_op(config, name, kernel=kernel) for config in ("xpfo-off", f"xpfo-{mode}")
    )
    assert enabled["syscalls"] == pytest.approx(off["syscalls"], rel=0.1)
    assert enabled["instructions"] > off["instructions"]
