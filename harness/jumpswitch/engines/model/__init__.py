"""Count a guest's events under QEMU, and estimate the cycles that a real CPU would take."""

import functools
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, product
from pathlib import Path

from jumpswitch import qemu
from jumpswitch.definitions.cell import Cell, Sample
from jumpswitch.definitions.cpu_profile import (
    CPU_PARAMETER_PREFIX,
    DEFAULT_CPU_PROFILE,
    GEM5_ONLY_KEYS,
    GUEST_CPU_KEYS,
    CpuProfile,
    load_cpu_profile,
)
from jumpswitch.engines.base import EngineOptions, EngineSpec
from jumpswitch.engines.model import plugin, tracing
from jumpswitch.engines.model.machine import (
    ARGUMENTS,
    CMDLINE,
    CPU_WITH_IBPB,
    add_cpu_profile,
    apply_cell_options,
    create_emulator,
    create_machine,
    get_shared_boot_parameters,
    record_profile,
    vary_layout,
)
from jumpswitch.engines.model.samples import read_replayed_sample, read_samples
from jumpswitch.kernel.binary import Kernel
from jumpswitch.system import cache
from jumpswitch.system.process import get_cpu_count
lazy from jumpswitch.profiling import symbolization

__all__ = [
    "CPU_WITH_IBPB",
    "MEASURED_CPU",
    "REPLAY_CPU_PROFILES",
    "SPEC",
    "ModelEngine",
    "create_emulator",
    "create_machine",
    "record_profile",
    "vary_layout",
]

MEASURED_CPU = 0

REPLAY_CPU_PROFILES = ("skylake", "zen2")
"""The CPU profiles that replay the instructions of each first repetition, unless `--cpu` is set.

They are compared on identical instructions, so more repetitions would cost time and add little.
"""

REPLAYABLE_PARAMS = frozenset(
    CPU_PARAMETER_PREFIX + key for key in CpuProfile.model_fields if key not in GUEST_CPU_KEYS
)
"""The swept parameters that change only the model, so that their cells can share a guest."""


@dataclass
class ModelEngine:
    cpu_profile: CpuProfile
    cpu: str
    replay_cpu_profiles: Sequence[CpuProfile] = ()
    varies_layout: bool = True
    records_profile: bool = True
    name: str = "model"
    jobs: int = field(default_factory=get_cpu_count)

    def describe(self) -> Mapping[str, object]:
        return {
            "qemu": qemu.get_qemu_version(),
            "arguments": " ".join(ARGUMENTS),
            "cmdline": " ".join(CMDLINE),
            "plugin": plugin.compute_source_digest(),
            "varies_layout": self.varies_layout,
            "profile": self.cpu_profile.model_dump(),
            "replayed_on": {
                replayed.name: cache.compute_digest(replayed.model_dump())
                for replayed in self.replay_cpu_profiles
            },
        }

    def _create_machine(
        self, cell: Cell, kernel: Kernel, directory: Path, replays: Sequence[CpuProfile] = ()
    ) -> qemu.Machine:
        cpu_profile = self.cpu_profile.apply_overrides(cell.params)
        machine = apply_cell_options(
            create_machine(cpu_profile, kernel, directory, cell.repetition, replays), cell, kernel
        )
        if self.varies_layout:
            machine = vary_layout(machine, kernel, cell.repetition)
        return record_profile(machine) if self.records_profile else machine

    def group_cells(self, cells: Sequence[Cell]) -> Iterator[Sequence[int]]:
        """Group the cells that differ only in CPU parameters which the guest cannot see."""
        groups: defaultdict[object, list[int]] = defaultdict(list)
        for index, cell in enumerate(cells):
            guest_params = tuple(pair for pair in cell.params if pair[0] not in REPLAYABLE_PARAMS)
            key = cell.config.name, cell.workload.name, cell.repetition, guest_params
            groups[index if guest_params == cell.params else key].append(index)
        for indexes in groups.values():
            yield from batched(indexes, plugin.MAX_CPU_PROFILES, strict=False)

    def run(self, cell: Cell, kernel: Kernel, image: Path, directory: Path) -> list[Sample]:
        return self.run_group([cell], kernel, image, [directory])[0]

    def run_group(
        self, cells: Sequence[Cell], kernel: Kernel, image: Path, directories: Sequence[Path]
    ) -> list[list[Sample]]:
        first_cell, first_directory = cells[0], directories[0]
        workload = first_cell.workload
        is_replayable = not (first_cell.params or workload.is_series or workload.parallel)
        replays = self.replay_cpu_profiles if is_replayable and first_cell.repetition == 1 else ()
        machine = self._create_machine(first_cell, kernel, first_directory, replays)
        for cell, directory in zip(cells[1:], directories[1:], strict=True):
            machine = add_cpu_profile(
                machine, self.cpu_profile.apply_overrides(cell.params), directory
            )
        try:
            report = qemu.measure_cell(first_cell, kernel, image, first_directory, machine, "model")
        finally:
            for log, directory in product(first_directory.glob("*.log"), directories[1:]):
                shutil.copy(log, directory)

        results = []
        for cell, directory in zip(cells, directories, strict=True):
            if self.records_profile:
                symbolization.convert_raw_profile(directory, kernel, workload, image)
            cpu_profile = self.cpu_profile.apply_overrides(cell.params)
            results.append(read_samples(cpu_profile, cell, report.intervals, directory))
        results[0] += [read_replayed_sample(replayed, first_directory) for replayed in replays]
        return results

    def write_trace(
        self, cell: Cell, kernel: Kernel, image: Path, path: Path, vcpu: int = MEASURED_CPU
    ) -> tracing.TraceSummary:
        """Write the region of `cell` on `vcpu` to `path`, in ChampSim's format."""
        plain_engine = replace(self, varies_layout=False, records_profile=False)
        create_machine = functools.partial(plain_engine._create_machine, cell, kernel)
        return tracing.write_trace(cell, kernel, image, create_machine, path, vcpu)


def _create_engine(options: EngineOptions) -> ModelEngine:
    cpu_profile = load_cpu_profile(options.cpu or DEFAULT_CPU_PROFILE)
    has_replays = options.replays_cpu_profiles and not options.cpu
    replays = [*map(load_cpu_profile, REPLAY_CPU_PROFILES)] if has_replays else []
    return ModelEngine(cpu_profile, cpu_profile.name, replays, options.layout == "varied")


SPEC = EngineSpec(
    create=_create_engine,
    kind="estimated",
    option_names=frozenset({"cpu"}),
    unsupported_sweeps={
        CPU_PARAMETER_PREFIX + key: "only gem5 reads that key" for key in GEM5_ONLY_KEYS
    },
    auto_priority=1,
    caches_cells=True,
    varies_layout=True,
    records_sites=True,
    records_profiles=True,
    get_shared_boot_parameters=get_shared_boot_parameters,
)
