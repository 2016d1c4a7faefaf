"""Prepare cells that can be run repeatedly, with or without the model's plugin."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from jumpswitch import qemu
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.cpu_profile import DEFAULT_CPU_PROFILE, load_cpu_profile
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines import model
from jumpswitch.engines.model import counts
from jumpswitch.guest import image
from jumpswitch.kernel.binary import Kernel
from jumpswitch.kernel.build import build_kernel


@dataclass(frozen=True)
class PreparedCell:
    cell: Cell
    kernel: Kernel
    image: Path
    directory: Path
    machine: qemu.Machine

    def __call__(self) -> None:
        qemu.measure_cell(self.cell, self.kernel, self.image, self.directory, self.machine, "model")

    def copy_without_plugin(self) -> PreparedCell:
        return replace(self, machine=replace(self.machine, plugin=None))

    def copy_with_replays(self) -> PreparedCell:
        return _create_prepared_cell(self.cell, self.directory, model.REPLAY_CPU_PROFILES)

    def scale_region(self, factor: int) -> PreparedCell:
        """Return a copy with a region `factor` times as long, and a separate directory."""
        workload, directory = self.cell.workload, self.directory / f"x{factor}"
        size = workload.sizes["model"]
        scaled_size = size.model_copy(
            update={"region": size.region * factor, "timeout": size.timeout * factor}
        )
        workload = workload.model_copy(update={"sizes": {"model": scaled_size}})
        return _create_prepared_cell(replace(self.cell, workload=workload), directory)

    def count_instructions(self) -> int:
        """Return the instructions in the region of the last run, summed over all vCPUs."""
        (region,) = counts.read_counts(self.directory)
        return sum(region.sum_modes(cpu)["instructions"] for cpu in region.kernel)


def _create_prepared_cell(
    cell: Cell, directory: Path, replayed_names: Sequence[str] = ()
) -> PreparedCell:
    kernel = build_kernel(cell.config.build)
    cpu_profile, *replayed = map(load_cpu_profile, [DEFAULT_CPU_PROFILE, *replayed_names])
    machine = model.create_machine(cpu_profile, kernel, directory, cell.repetition, replayed)
    machine = model.record_profile(model.vary_layout(machine, kernel, cell.repetition))
    return PreparedCell(cell, kernel, image.build_image(), directory, machine)


@contextmanager
def prepare_cell(config_name: str, workload_name: str) -> Iterator[PreparedCell]:
    cell = Cell(load_configuration(config_name), load_builtin_workloads()[workload_name], 1)
    with tempfile.TemporaryDirectory() as directory:
        yield _create_prepared_cell(cell, Path(directory))
