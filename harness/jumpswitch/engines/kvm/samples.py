"""Combine the guest's and the host's measurements of a cell into samples."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jumpswitch.definitions.cell import Cell, Sample, sum_samples
from jumpswitch.engines.kvm import counters
from jumpswitch.engines.kvm.host_usage import HostUsage
from jumpswitch.errors import CellError
from jumpswitch.guest.job import GuestReport

VCPUS_FILE = "vcpus.csv"

MAX_STEAL_SHARE = 0.01
STEAL_ALLOWANCE_NS = 1_000_000
"""For each vCPU and interval. Resuming a vCPU takes steal time that precedes the interval."""


class DisturbedCellError(CellError):
    """The host ran other work instead of a measured vCPU."""


class VcpuUsage(NamedTuple):
    """One vCPU in one interval: a row of vcpus.csv."""

    interval: int
    vcpu: int
    wall_ns: int
    busy_ns: int
    task_ns: int
    ipis: int
    thread_ns: int
    steal_ns: int
    vm_exits: int | None


def list_vcpu_usage(
    report: GuestReport, host_intervals: Sequence[Sequence[HostUsage]]
) -> list[VcpuUsage]:
    return [
        VcpuUsage(index, vcpu, interval.wall_ns, busy_ns, task_ns, ipis, *host_usage)
        for index, (interval, usage, host_interval) in enumerate(
            zip(report.intervals, report.usage, host_intervals, strict=True)
        )
        for vcpu, (busy_ns, task_ns, ipis, host_usage) in enumerate(
            zip(
                usage.busy_ns or interval.busy_ns,
                interval.busy_ns,
                usage.ipis,
                host_interval,
                strict=True,
            )
        )
    ]


def write_vcpu_usage(rows: Sequence[VcpuUsage], directory: Path) -> None:
    with (directory / VCPUS_FILE).open("w", newline="") as file:
        csv.writer(file).writerows([VcpuUsage._fields, *rows])


def check_steal_time(cell: Cell, rows: Sequence[VcpuUsage], max_share: float) -> None:
    """Raise DisturbedCellError if steal time exceeds `max_share` of the measured vCPUs' time."""
    measured_rows = [row for row in rows if cell.scopes[row.vcpu] == "total"]
    steal_ns = sum(row.steal_ns for row in measured_rows)
    run_ns = sum(row.thread_ns for row in measured_rows)
    if steal_ns - STEAL_ALLOWANCE_NS * len(measured_rows) > max_share * run_ns:
        raise DisturbedCellError(
            f"the host disturbed the measurement: {steal_ns / 1e6:.1f} ms of steal time exceeds "
            f"{max_share:.0%} of the vCPUs' {run_ns / 1e6:.1f} ms. Stop other work on the "
            "host, or select idle CPUs with `taskset`"
        )


def _generate_samples(
    cell: Cell, report: GuestReport, rows: Sequence[VcpuUsage], metrics: Sequence[str]
) -> Iterator[Sample]:
    for interval in report.intervals:
        yield from interval.get_samples()
        yield from interval.get_elapsed_samples()
        if cell.workload.parallel:
            yield Sample("kernel", "seconds", "s", interval.system_ns / 1e9, interval.time)
    for row in rows:
        scope, time = cell.scopes[row.vcpu], report.intervals[row.interval].time
        yield Sample(scope, "seconds", "s", row.busy_ns / 1e9, time)
        yield Sample(scope, "steal_seconds", "s", row.steal_ns / 1e9, time)
        yield Sample(scope, "ipis", "count", row.ipis, time)
        if row.vm_exits is not None:
            yield Sample(scope, "vm_exits", "count", row.vm_exits, time)
        readings = report.usage[row.interval].counters
        for metric in metrics:
            count = counters.compute_busy_count(
                metric, row.vcpu, readings, row.busy_ns, report.idle_counters
            )
            yield Sample(scope, metric, "count", count, time)


def build_samples(
    cell: Cell, report: GuestReport, rows: Sequence[VcpuUsage], metrics: Sequence[str]
) -> list[Sample]:
    """Return the samples of `cell` by scope, including the counters in `metrics`."""
    return sum_samples(_generate_samples(cell, report, rows, metrics))
