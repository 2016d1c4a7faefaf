"""The hardware events that the guest counts, and their metrics."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jumpswitch.guest.job import CounterReadings

# enum perf_type_id, in linux/perf_event.h.
PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE, PERF_TYPE_RAW = 0, 1, 4


class PerfEvent(NamedTuple):
    metric: str
    type: int
    config: int
    """For a raw event, its unit mask times 256 plus its event code."""
    excludes_user: bool = False


GENERIC_EVENTS = (
    PerfEvent("cycles", PERF_TYPE_HARDWARE, 0),
    PerfEvent("instructions", PERF_TYPE_HARDWARE, 1),
    PerfEvent("branch_misses", PERF_TYPE_HARDWARE, 5),
)

# The model's `indirect_misses` are the kernel's. `returns` is last because it is the event to
# lose if the host's NMI watchdog holds a counter.
_AMD_ZEN_EVENTS = (
    PerfEvent("rsb_misses", PERF_TYPE_RAW, 0xC9),
    PerfEvent("indirect_misses", PERF_TYPE_RAW, 0xCA, excludes_user=True),
    PerfEvent("returns", PERF_TYPE_RAW, 0xC8),
)
_AMD_ZEN_FAMILIES = (0x17, 0x19, 0x1A)

_INTEL_RSB_MISSES = PerfEvent("rsb_misses", PERF_TYPE_RAW, 0x08C5)
_INTEL_INDIRECT_MISSES = PerfEvent("indirect_misses", PERF_TYPE_RAW, 0x80C5, excludes_user=True)
_INTEL_RETURNS = PerfEvent("returns", PERF_TYPE_RAW, 0x08C4)
_INTEL_FAMILY = 6
# KVM offers no PMU on hybrid CPUs, and Atom cores have other codes.
_INTEL_MODELS_BY_EVENTS = {
    # Sandy Bridge, Ivy Bridge, Haswell, and Skylake's client models.
    (_INTEL_RETURNS,): (
        *(0x2A, 0x2D, 0x3A, 0x3E, 0x3C, 0x3F, 0x45, 0x46),
        *(0x4E, 0x5E, 0x8E, 0x9E, 0xA5, 0xA6),
    ),
    # Broadwell, and Skylake's server models.
    (_INTEL_RSB_MISSES, _INTEL_RETURNS): (0x3D, 0x47, 0x4F, 0x56, 0x55),
    # Ice Lake, Tiger Lake, Rocket Lake, and Sapphire, Emerald and Granite Rapids.
    (_INTEL_RSB_MISSES, _INTEL_INDIRECT_MISSES, _INTEL_RETURNS): (
        *(0x6A, 0x6C, 0x7D, 0x7E, 0x8C, 0x8D, 0xA7),
        *(0x8F, 0xCF, 0xAD, 0xAE),
    ),
}

_ALWAYS_POSITIVE_METRICS = ("cycles", "instructions", "returns")
_POLLING_LOOP_METRICS = ("cycles", "instructions")
"""Linux's polling loop has no return or indirect branch, and no misprediction until it ends."""


def select_events(vendor: str, family: int, model: int) -> tuple[PerfEvent, ...]:
    """Return the generic events, and the raw ones that perf's tables list for this CPU."""
    if vendor == "AuthenticAMD" and family in _AMD_ZEN_FAMILIES:
        return GENERIC_EVENTS + _AMD_ZEN_EVENTS
    if vendor == "GenuineIntel" and family == _INTEL_FAMILY:
        for events, models in _INTEL_MODELS_BY_EVENTS.items():
            if model in models:
                return GENERIC_EVENTS + events
    return GENERIC_EVENTS


def format_events(events: Iterable[PerfEvent]) -> str:
    """Return the job's setting that images/agent/counters.c parses."""
    return "".join(
        f"{event.metric} {event.type} {event.config} {int(event.excludes_user)}\n"
        for event in events
    )


def list_working_metrics(intervals: Sequence[CounterReadings]) -> list[str]:
    """Return the metrics that were counted in all `intervals`.

    The guest cannot tell if the host has no counter for an event, which then stays at zero.
    """
    metrics = [metric for metric in intervals[0] if all(metric in other for other in intervals)]
    stuck_metrics = {
        metric
        for metric in metrics
        if metric in _ALWAYS_POSITIVE_METRICS
        and not all(any(readings[metric].counts) for readings in intervals)
    }
    if "cycles" in stuck_metrics:
        return []
    return [metric for metric in metrics if metric not in stuck_metrics]


def compute_busy_count(
    metric: str,
    vcpu: int,
    readings: CounterReadings,
    busy_ns: int,
    idle_samples: Sequence[CounterReadings],
) -> int:
    """Return the count of `metric` on `vcpu`, less that of the loop in which it polled.

    `idle_samples` give the loop's rate, and are empty if idle vCPUs halt. Background work only
    adds to a sample, so the lowest rate is used.
    """
    count, enabled_ns = readings[metric].counts[vcpu], readings[metric].enabled_ns[vcpu]
    rates = [
        sample[metric].counts[vcpu] / sample[metric].enabled_ns[vcpu]
        for sample in idle_samples
        if metric in _POLLING_LOOP_METRICS and metric in sample
    ]
    return max(round(count - min(rates, default=0) * max(enabled_ns - busy_ns, 0)), 0)
