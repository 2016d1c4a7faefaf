"""Write a run's table of sites from the raw tables of its cells."""

import csv
import io
import lzma
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from jumpswitch import sites
from jumpswitch.guest.job import Events
from jumpswitch.guest.log_monitor import REPORT_LOG
from jumpswitch.kernel.binary import Kernel
from jumpswitch.runner.artifacts import Artifacts
from jumpswitch.runner.journal import Task
from jumpswitch.sites.locations import (
    CodeLocation,
    KernelBinaries,
    find_modules,
    look_up_source_frames,
)
from jumpswitch.sites.source_lines import Frame
from jumpswitch.sites.table import COLUMNS, FILE
from jumpswitch.store.cell_results import CELL_SAMPLES_FILE, read_cell_samples
from jumpswitch.system.files import write_atomically

RowKey = tuple[str | int, ...]
"""The leading columns of a row, which identify it."""


def _get_group_key(task: Task) -> tuple[str, str, str]:
    return task.cell.config.name, task.cell.workload.name, task.params


def _count_operations(cell_directory: Path) -> int:
    samples = read_cell_samples(cell_directory)
    return sum(int(sample.value) for sample in samples if sample.metric == "ops" and not sample.cpu)


def _describe_source(frames: Sequence[Frame]) -> tuple[str, int, str]:
    """Return the file and line of a branch, and the chain of calls that inlined it."""
    if not frames:
        return "", 0, ""
    calls = (
        f"{inner.function} at {outer.file}:{outer.line}"
        for inner, outer in pairwise(frames)
        # GCC may split a function, and then inline the part again.
        if inner.function != outer.function
    )
    return frames[0].file, frames[0].line, ", ".join(calls)


def _symbolize_sites(
    directory: Path, kernel: Kernel, tasks: Sequence[Task]
) -> Iterator[tuple[RowKey, sites.Site]]:
    """Yield each site of `tasks`, which all ran `kernel`, with its symbolic key."""
    binaries = KernelBinaries(
        kernel.vmlinux, find_modules(kernel, (task.cell.workload for task in tasks))
    )
    rows: list[tuple[Task, sites.Site, CodeLocation, CodeLocation]] = []
    for task in tasks:
        raw_sites = sites.read(directory / task.path)
        [layout] = Events((directory / task.path / REPORT_LOG).read_bytes())["layout"]
        locations = binaries.resolve_addresses(
            {address for row in raw_sites for address in (row.address, row.target)}, layout
        )
        rows += [(task, row, locations[row.address], locations[row.target]) for row in raw_sites]

    frames = look_up_source_frames(location for _, _, location, _ in rows)
    for task, row, location, target in rows:
        site = (
            location.function,
            location.offset,
            *_describe_source(frames.get(location, [])),
            row.kind,
            row.via,
        )
        yield (*_get_group_key(task), task.cell.scopes[row.cpu], *site, target.function), row


def write_site_table(directory: Path, tasks: Iterable[Task], artifacts: Artifacts) -> None:
    """Sum the sites of the finished cells into one table, if their engine records any."""
    tasks_by_kernel: defaultdict[Kernel, list[Task]] = defaultdict(list)
    operation_counts: Counter[RowKey] = Counter()
    for task in tasks:
        if all((directory / task.path / name).exists() for name in (CELL_SAMPLES_FILE, sites.FILE)):
            tasks_by_kernel[artifacts.get_kernel(task.cell)].append(task)
            operation_counts[_get_group_key(task)] += _count_operations(directory / task.path)
    if not tasks_by_kernel:
        return

    sums: defaultdict[RowKey, Counter[str]] = defaultdict(Counter)
    for kernel, group in tasks_by_kernel.items():
        for key, row in _symbolize_sites(directory, kernel, group):
            sums[key].update(branches=row.count, misses=row.misses, cycles=round(row.cycles))

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows((*key, *sums[key].values(), operation_counts[key[:3]]) for key in sorted(sums))
    write_atomically(directory / FILE, lzma.compress(text.getvalue().encode()))
