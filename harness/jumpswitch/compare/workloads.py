"""Create and size the workloads of a comparison from its command-line options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jumpswitch.definitions.cell import MAX_VCPUS, VCPUS
from jumpswitch.definitions.workload import (
    RUN_MEMORY_MB,
    SIZES_FOR_RUNS,
    Workload,
    define_workload,
    select_workloads,
)
from jumpswitch.errors import LabError
from jumpswitch.guest import job, workload_files
from jumpswitch.guest.log_monitor import OUTPUT_LOG, REPORT_LOG
from jumpswitch.qemu import MAX_MEMORY_MB
from jumpswitch.store import Run, cell_results
from jumpswitch.system import apt

EXEC = "exec"
"""The name of the workload that `--exec` defines."""
BUDGET_MS = 150
"""Under the model this is 150 million instructions, which makes one cold start negligible."""
TIMEOUT_SECONDS = 1200
"""A benchmark that runs for ten guest seconds can take the model ten minutes."""
MIN_MEMORY_MB = 128
MIB = 1 << 20
FILE_COPIES = 3
"""Guest memory holds the user's files, a saved copy of them, and the command's results."""


@dataclass(frozen=True)
class UserCommand:
    text: str
    setup: str
    files: Sequence[Path]
    package_names: Sequence[str]
    is_parallel: bool
    count_pattern: str | None

    def define_workload(self) -> Workload:
        keys = {
            "command": self.text,
            "description": self.text,
            "setup": self.setup,
            "files": [path.absolute() for path in self.files],
            "packages": [apt.validate_package_name(name) for name in self.package_names],
            "parallel": self.is_parallel,
            "count": self.count_pattern,
            "restore": True,
            "sizes": SIZES_FOR_RUNS | {"model": SIZES_FOR_RUNS["model"] | {"budget_ms": BUDGET_MS}},
        }
        workload = define_workload(EXEC, keys, Path("--exec"))
        file_bytes = sum(
            path.stat().st_size for path in workload_files.collect_files([workload]).values()
        )
        memory_mb = min(RUN_MEMORY_MB + FILE_COPIES * file_bytes // MIB, MAX_MEMORY_MB)
        return override_sizes(workload, memory_mb=memory_mb, timeout=TIMEOUT_SECONDS)


def select_builtin_workloads(names: Sequence[str]) -> list[Workload]:
    selected = select_workloads(names)
    if series := [workload.name for workload in selected if workload.is_series]:
        raise LabError(f"{series[0]} is a time series, which has no single value to compare")
    return selected


def override_sizes(original: Workload, **keys: float | None) -> Workload:
    """Return `original` with each of `keys` that is not None set in the sizes of every engine."""
    update = {key: value for key, value in keys.items() if value is not None}
    sizes = {engine: size.model_copy(update=update) for engine, size in original.sizes.items()}
    return original.model_copy(update={"sizes": sizes})


def parse_memory(text: str) -> int:
    """Return the MiB of `--memory`, which is a number of them or has the suffix M or G."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?) ?(?:([MG])(?:i?B)?)?\s*", text, re.I | re.ASCII)
    memory_mb = match and float(match[1]) * (1024 if match[2] in ("G", "g") else 1)
    if not memory_mb or not MIN_MEMORY_MB <= memory_mb <= MAX_MEMORY_MB:
        raise LabError(
            f"--memory takes from {MIN_MEMORY_MB} to {MAX_MEMORY_MB} MiB, "
            f"as in 1024, 512M or 2G, not {text!r}"
        )
    return round(memory_mb)


def get_cell_params(
    vcpus: int | None, workloads: Sequence[Workload]
) -> tuple[tuple[str, str], ...]:
    """Return the `Cell.params` that give each guest `vcpus`, if that is not None."""
    if vcpus is None:
        return ()
    if not 1 <= vcpus <= MAX_VCPUS:
        raise LabError(f"--vcpus takes a number from 1 to {MAX_VCPUS}, not {vcpus}")
    for workload in workloads:
        if vcpus == 1 and workload.has_client:
            raise LabError(f"{workload.name} has a load generator, and so needs --vcpus 2 or more")
    return ((VCPUS, str(vcpus)),)


def read_output_tail(run: Run, config: str) -> list[str] | None:
    """Return the last lines of the user's command in the first repetition of `config`, if any."""
    for cell in sorted(cell_results.find_finished_cells(run.directory)):
        directory = run.directory / cell.path
        is_selected = (cell.config, cell.workload, cell.repetition) == (config, EXEC, 1)
        if is_selected and (directory / OUTPUT_LOG).exists():
            events = job.Events((directory / REPORT_LOG).read_bytes())
            return job.get_output_tail(events, (directory / OUTPUT_LOG).read_bytes())
    return None
