"""Write a cell's region as a trace for ChampSim."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jumpswitch import qemu
from jumpswitch.definitions.cell import Cell
from jumpswitch.engines.model import counts
from jumpswitch.errors import LabError
from jumpswitch.kernel.binary import Kernel
from jumpswitch.system.process import build_command_line

COMPRESSORS = {".xz": ("xz", "--threads=0", "-1"), ".gz": ("gzip", "-1")}
"""By the suffix from which ChampSim infers the format."""
SLOWDOWN = 10
"""The guest waits for the compressor."""


class TraceSummary(NamedTuple):
    op_count: int
    instruction_count: int
    branch_count: int


def check_trace_path(path: Path) -> None:
    """Raise LabError if `write_trace` cannot create `path`, or ChampSim would misread it."""
    if path.suffix not in COMPRESSORS and path.name.endswith(("xz", "gz", "bz2", ".zst")):
        raise LabError(
            f"{path}: a trace is compressed as {' or '.join(COMPRESSORS)}, or not at all"
        )
    if os.path.lexists(path):
        raise LabError(f"{path} exists; remove it, or pass another --out")
    if not path.parent.is_dir():
        raise LabError(f"{path.parent} is not a directory")


def write_trace(
    cell: Cell,
    kernel: Kernel,
    image: Path,
    create_machine: Callable[[Path], qemu.Machine],
    path: Path,
    vcpu: int,
) -> TraceSummary:
    """Write the trace of `vcpu` to `path`. `create_machine` takes the directory for the tables."""
    check_trace_path(path)
    if not 0 <= vcpu < cell.vcpus:
        raise LabError(f"the guest's vCPUs are 0 to {cell.vcpus - 1}, so it has no vCPU {vcpu}")
    compress = build_command_line(*COMPRESSORS.get(path.suffix, ("cat",)))
    with tempfile.TemporaryDirectory(dir=path.parent.resolve(), prefix=".trace-") as name:
        directory = Path(name)
        with (
            (directory / "trace").open("wb") as output,
            subprocess.Popen(compress, stdin=subprocess.PIPE, stdout=output) as compressor,
        ):
            machine = create_machine(directory)
            assert machine.plugin and compressor.stdin
            # A guest may boot in one QEMU and run in another, so this process keeps the pipe open.
            pipe = f"/proc/{os.getpid()}/fd/{compressor.stdin.fileno()}"
            plugin = machine.plugin.add_option(f"trace={pipe},trace_vcpu={vcpu}")
            machine = replace(machine, plugin=plugin, slowdown=machine.slowdown * SLOWDOWN)
            report = qemu.measure_cell(cell, kernel, image, directory, machine, "model")
        if compressor.returncode:
            raise LabError(f"cannot write {path}: exit status {compressor.returncode}")
        intervals = [interval.sum_modes(vcpu) for interval in counts.read_counts(directory)]
        (directory / "trace").rename(path)
    return TraceSummary(
        report.ops,
        sum(events["instructions"] for events in intervals),
        sum(events["branches"] for events in intervals),
    )
