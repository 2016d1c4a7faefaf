"""Derive a cell's samples from the tables that the model's plugin writes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from jumpswitch import sites
from jumpswitch.definitions.cell import CONCURRENT_METRIC, ELAPSED_METRIC, Cell, Sample, sum_samples
from jumpswitch.definitions.cpu_profile import CpuProfile
from jumpswitch.engines.model.counts import Counts, read_counts
from jumpswitch.errors import CellError
from jumpswitch.guest.job import Interval
from jumpswitch.store import REPLAYED

METRICS = (
    *("instructions", "branches", "syscalls", "retpolines", "retpoline_calls"),
    *("indirect_branches", "indirect_misses", "btb_lookups", "btb_misses"),
    *("returns", "rsb_misses", "cond_branches", "cond_misses"),
    *("icache_misses", "dcache_misses", "l2_misses", "tlb_misses", "cr3_writes", "fences"),
    *("barriers", "tlb_flushes", "ipis", "shootdowns"),
)


def derive_event_samples(
    cpu_profile: CpuProfile, cell: Cell, counts: Counts, time: float | None
) -> Iterator[Sample]:
    """Yield the seconds, the cycles and each of METRICS for every scope of one interval."""
    events_by_scope: dict[str, Counter[str]] = {"total": Counter(), "kernel": Counter()}
    for vcpu, scope in enumerate(cell.scopes):
        events_by_scope.setdefault(scope, Counter()).update(counts.sum_modes(vcpu))
        if scope == "total":
            events_by_scope["kernel"].update(counts.kernel[vcpu])
    for scope, events in events_by_scope.items():
        yield Sample(scope, "seconds", "s", cpu_profile.convert_to_seconds(events["cycles"]), time)
        yield Sample(scope, "cycles", "cycles", events["cycles"], time)
        yield from (Sample(scope, metric, "count", events[metric], time) for metric in METRICS)


def derive_schedule_samples(
    cpu_profile: CpuProfile, cell: Cell, interval: Interval, counts: Counts
) -> Iterator[Sample]:
    """Yield the concurrent cycles and the elapsed time. QEMU runs the vCPUs one at a time."""
    if cell.workload.has_client:
        return
    cycles = [counts.sum_modes(vcpu)["cycles"] for vcpu in range(cell.vcpus)]
    yield Sample("total", CONCURRENT_METRIC, "cycles", sum(cycles) - max(cycles), interval.time)
    if interval.elapsed_ns:
        idle_seconds = max(interval.elapsed_ns - sum(interval.busy_ns), 0) / 1e9
        busy_seconds = cpu_profile.convert_to_seconds(sum(cycles))
        yield Sample("total", ELAPSED_METRIC, "s", busy_seconds + idle_seconds)


def read_target_samples(cell: Cell, directory: Path) -> Iterator[Sample]:
    """Yield the measured vCPUs' call counts, grouped by their site's number of targets."""
    scopes = cell.scopes
    measured_sites = (site for site in sites.read(directory) if scopes[site.cpu] == "total")
    for metric, call_count in sites.count_calls_by_targets(measured_sites).items():
        yield Sample("total", metric, "count", call_count)


def read_samples(
    cpu_profile: CpuProfile, cell: Cell, intervals: Sequence[Interval], directory: Path
) -> list[Sample]:
    """Return the samples of `cell`, whose guest reported `intervals`."""
    interval_counts = read_counts(directory)
    if len(interval_counts) != len(intervals):
        raise CellError(
            f"the guest reports {len(intervals)} intervals, "
            f"but the model counted {len(interval_counts)}"
        )
    samples: list[Sample] = []
    for interval, events in zip(intervals, interval_counts, strict=True):
        samples += interval.get_samples()
        samples += derive_event_samples(cpu_profile, cell, events, interval.time)
        samples += derive_schedule_samples(cpu_profile, cell, interval, events)
    if not cell.workload.is_series:
        samples += read_target_samples(cell, directory)
    return sum_samples(samples)


def read_replayed_sample(cpu_profile: CpuProfile, directory: Path) -> Sample:
    """Return the time on a replayed CPU profile, whose table has only the measured vCPUs."""
    regions = read_counts(directory, cpu_profile.name)
    cycles = sum(region.sum_modes(vcpu)["cycles"] for region in regions for vcpu in region.kernel)
    seconds = cpu_profile.convert_to_seconds(cycles)
    return Sample("total", REPLAYED, "s", seconds, cpu=cpu_profile.name)
