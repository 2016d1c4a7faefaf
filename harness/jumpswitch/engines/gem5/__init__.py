"""Simulate a cell's measured region on gem5's out-of-order CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

from jumpswitch import paths
from jumpswitch.definitions.cell import VCPUS, Cell, Sample, sum_samples
from jumpswitch.definitions.cpu_profile import DEFAULT_CPU_PROFILE, CpuProfile, load_cpu_profile
from jumpswitch.engines.base import EngineOptions, EngineSpec
from jumpswitch.engines.gem5 import (
    binary,
    boot_cpus,
    checkpoints,
    predictor_check,
    retpolines,
    stats,
)
from jumpswitch.engines.gem5.binary import Gem5Binary
from jumpswitch.engines.gem5.boot_cpus import BootCpuOption
from jumpswitch.engines.gem5.checkpoints import CheckpointedGuest
from jumpswitch.engines.gem5.stage import CheckpointStage
from jumpswitch.errors import CellError
from jumpswitch.kernel.binary import Kernel
from jumpswitch.system import cache
from jumpswitch.system.process import get_cpu_count

AGENT_CPU = 1

# Approximate host seconds, used only by `estimate_seconds`.
STAGE_SECONDS = {
    "atomic": {CheckpointStage.BOOTED: 90, CheckpointStage.WARM: 90},
    "kvm": {CheckpointStage.BOOTED: 10, CheckpointStage.WARM: 90},
}
O3_STAGE_SECONDS = 50


@dataclass
class Gem5Engine:
    path: Path | None
    """The value of `--gem5`. Every host that runs cells resolves it separately."""
    cpu_profile: CpuProfile
    cpu: str
    boot_cpu: BootCpuOption
    name: str = "gem5"
    jobs: int = field(default_factory=get_cpu_count)

    @property
    def binary(self) -> Gem5Binary:
        return binary.find_binary(self.path)

    def describe(self) -> Mapping[str, object]:
        return {
            "gem5": self.binary.version,
            "binary": self.binary.digest,
            "scripts": cache.compute_digest(paths.GEM5_CONFIGS),
            "boot_cpu": self.boot_cpu,
            "cmdline": " ".join(checkpoints.CMDLINE),
            "profile": self.cpu_profile.model_dump(),
        }

    def create_guest(self, cell: Cell, kernel: Kernel, image: Path) -> CheckpointedGuest:
        """Return the guest of `cell`, on the boot CPU that is tried first."""
        first_cpu = boot_cpus.select_first_cpu(self.boot_cpu, self.binary, kernel.vmlinux, image)
        frequency_khz = round(self.cpu_profile.apply_overrides(cell.params).frequency_ghz * 1e6)
        return CheckpointedGuest(self.binary, first_cpu, frequency_khz, cell, kernel, image)

    def estimate_seconds(
        self, cells: Sequence[Cell], kernels: Mapping[str, Kernel], image: Path
    ) -> float:
        guests = [self.create_guest(cell, kernels[cell.config.name], image) for cell in cells]
        uncached_seconds = {
            guest.cache_keys[checkpoint]: seconds
            for guest in guests
            for checkpoint, seconds in STAGE_SECONDS[guest.boot_cpu].items()
            if not guest.is_cached(checkpoint) and not guest.is_cached(CheckpointStage.WARM)
        }
        return (sum(uncached_seconds.values()) + O3_STAGE_SECONDS * len(cells)) / min(
            self.jobs, len(cells)
        )

    def run(self, cell: Cell, kernel: Kernel, image: Path, directory: Path) -> list[Sample]:
        if cell.workload.nics:
            raise CellError(f"{cell.workload.name} needs virtio NICs, which gem5 lacks")
        if cell.workload.parallel:
            raise CellError(f"{cell.workload.name} is parallel, which gem5 cannot run")
        if cell.workload.is_series:
            raise CellError(f"{cell.workload.name} is a time series, and gem5 measures one region")
        guest = self.create_guest(cell, kernel, image)
        return boot_cpus.measure_with_fallback(self.boot_cpu, self._measure_guest, guest, directory)

    def _measure_guest(self, guest: CheckpointedGuest, directory: Path) -> list[Sample]:
        cell = guest.cell
        cpu_profile = self.cpu_profile.apply_overrides(cell.params)
        report = guest.measure_region(
            directory, cpu_profile.model_dump(), retpolines.find_addresses(guest.kernel.vmlinux)
        )
        guest_samples = (
            sample
            for interval in report.intervals
            for sample in (*interval.get_samples(), *interval.get_elapsed_samples())
        )
        return sum_samples(
            [
                *guest_samples,
                *read_samples(directory, cpu_profile, cell.scopes, len(report.intervals)),
            ]
        )


def read_samples(
    directory: Path, cpu_profile: CpuProfile, scopes: Sequence[str], interval_count: int = 1
) -> list[Sample]:
    """Return the samples of a finished cell. `scopes` is indexed by CPU."""
    marks = stats.read_marks(directory)
    if len(marks) != (expected_count := 1 + 2 * interval_count):
        raise CellError(f"gem5 recorded {len(marks)} marks; expected {expected_count}")
    predictor_check.check_predictors(marks[0].get_counts(AGENT_CPU))
    samples = []
    for begin, end in batched(marks[1:], 2, strict=True):
        for cpu_index, scope in enumerate(scopes):
            counts = stats.subtract_marks(begin, end, cpu_index)
            cycles = counts.pop("cycles")
            samples += [
                Sample(scope, "seconds", "s", cpu_profile.convert_to_seconds(cycles)),
                Sample(scope, "cycles", "cycles", cycles),
                *(Sample(scope, metric, "count", count) for metric, count in counts.items()),
            ]
    return sum_samples(samples)


def _create_engine(options: EngineOptions) -> Gem5Engine:
    cpu_profile = load_cpu_profile(options.cpu or DEFAULT_CPU_PROFILE)
    boot_cpu = boot_cpus.resolve_option(options.boot_cpu, binary.find_binary(options.gem5))
    return Gem5Engine(options.gem5, cpu_profile, cpu_profile.name, boot_cpu)


SPEC = EngineSpec(
    create=_create_engine,
    kind="simulated",
    # Repetitions differ only in their seed, and take minutes each.
    default_repetitions=1,
    option_names=frozenset({"boot_cpu", "cpu", "gem5"}),
    unsupported_sweeps={VCPUS: "its board has two CPUs"},
)
