"""Time cells on the host's CPU, under KVM."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jumpswitch import qemu
from jumpswitch.definitions.cell import DEFAULT_VCPUS, Cell, Sample
from jumpswitch.definitions.cpu_profile import CPU_PARAMETER_PREFIX
from jumpswitch.definitions.workload import SizeKey
from jumpswitch.engines.base import EngineSpec
from jumpswitch.engines.kvm import counters, duration, samples
from jumpswitch.engines.kvm.host_usage import HostUsageRecorder
from jumpswitch.engines.kvm.placement import Placement, plan_placement
from jumpswitch.errors import LabError, UnsupportedError
from jumpswitch.guest.job import GuestReport
from jumpswitch.kernel.binary import Kernel
from jumpswitch.qemu import get_qemu_version
from jumpswitch.system import cache, host

logger = logging.getLogger(__name__)

MITIGATIONS_FILE = "mitigations.json"
MAX_ATTEMPTS = 3
"""The number of boots after which a cell that the host keeps disturbing fails."""

NIC_SETTINGS = "ioeventfd=on,tx=bh"
"""KVM handles a kick without an exit to QEMU, after which some hosts issue an IBPB."""


def _select_idle_mode(cell: Cell, placement: Placement) -> str | None:
    """Return the value of the guest's `idle=` parameter, or None for Linux's default.

    Waking a halted vCPU takes an IPI, whose VM exit would count as the sender's busy time. A
    polling vCPU needs none. Only workloads that use several vCPUs have such wake-ups.
    """
    has_remote_wakeups = cell.workload.has_client or cell.workload.parallel
    default = "poll" if has_remote_wakeups and placement.is_exclusive else None
    return cell.all_boot_parameters.get("idle", default)


class KvmEngine:
    name = "kvm"
    jobs = 1

    def __init__(
        self,
        size: SizeKey = "kvm",
        slowdown: float = 1,
        events: Sequence[counters.PerfEvent] | None = None,
        max_steal_share: float = samples.MAX_STEAL_SHARE,
    ) -> None:
        """Inspect the host. The arguments are for a host that is itself emulated."""
        self._host = host.Host()
        self.cpu = self._host.cpu
        self._size_key: SizeKey = size
        self._slowdown, self._max_steal_share = slowdown, max_steal_share
        self._events = events or counters.select_events(*self._host.cpu_signature)
        self._allowed_cpus = os.sched_getaffinity(0)
        try:
            self._default_placement = plan_placement(self._host, self._allowed_cpus, DEFAULT_VCPUS)
        except UnsupportedError as error:
            raise LabError(f"the kvm engine {error}; try --engine model") from None
        self._missing_metrics: set[str] = set()

    def describe(self) -> Mapping[str, object]:
        placement = self._default_placement
        return {
            "qemu": get_qemu_version(),
            "system": host.describe_system(),
            "microcode": self._host.microcode,
            "governor": ",".join(sorted(set(map(self._host.read_governor, placement.pinned_cpus)))),
            "turbo": self._host.turbo,
            "smt": self._host.smt,
            "pcid": self._host.has_cpu_flag("pcid"),
            "nested": self._host.has_cpu_flag("hypervisor"),
            "transparent_hugepages": self._host.transparent_hugepages,
            "halt_poll_ns": self._host.halt_poll_ns,
            "pinned_cpus": placement.pinned_cpus,
            "housekeeping_cpus": sorted(placement.housekeeping_cpus),
            "cache_domains": placement.cache_domains,
            "core_type": placement.vcpus[0].core_type,
            "idle_polling": placement.is_exclusive,
            "size": self._size_key,
            **{f"mitigation.{name}": text for name, text in self._host.read_mitigations().items()},
        }

    def estimate_seconds(
        self, cells: Sequence[Cell], kernels: Mapping[str, Kernel], image: Path
    ) -> float:
        return sum(duration.estimate_cell_seconds(cell, self._size_key) for cell in cells)

    def run(self, cell: Cell, kernel: Kernel, image: Path, directory: Path) -> list[Sample]:
        placement = plan_placement(self._host, self._allowed_cpus, cell.vcpus)
        # Runs that share the cache would pin the same CPUs, so a lock serializes them.
        with (
            cache.get_file_lock(cache.get_root_directory() / "kvm" / host.read_boot_id()),
            placement.restrict_current_thread(),
        ):
            for _ in range(MAX_ATTEMPTS - 1):
                try:
                    return self._measure_cell(cell, kernel, image, directory, placement)
                except samples.DisturbedCellError as error:
                    logger.debug(
                        "Repeating %s on %s: %s", cell.workload.name, cell.config.name, error
                    )
            return self._measure_cell(cell, kernel, image, directory, placement)

    def _measure_cell(
        self, cell: Cell, kernel: Kernel, image: Path, directory: Path, placement: Placement
    ) -> list[Sample]:
        recorder, polls_idle = HostUsageRecorder(), _select_idle_mode(cell, placement) == "poll"
        machine = qemu.Machine(
            args=qemu.KVM_ARGUMENTS,
            cmdline="nokaslr idle=poll" if polls_idle else "nokaslr",
            nic_settings=NIC_SETTINGS,
            job_settings={
                "measures_usage": 1,
                "counters": counters.format_events(self._events),
                "polls_idle": int(polls_idle),
                "warmup_epoch_ms": duration.WARMUP_EPOCH_MS,
            },
            pin_vcpus=placement.pin_vcpu_threads,
            on_pause=recorder.record_sample,
            slowdown=self._slowdown,
        )
        report = qemu.measure_cell(cell, kernel, image, directory, machine, self._size_key)
        (directory / MITIGATIONS_FILE).write_text(json.dumps(report.mitigations, indent=2) + "\n")
        rows = samples.list_vcpu_usage(report, recorder.list_intervals(len(report.intervals)))
        samples.write_vcpu_usage(rows, directory)
        samples.check_steal_time(cell, rows, self._max_steal_share)
        metrics = counters.list_working_metrics([usage.counters for usage in report.usage])
        self._log_missing_metrics(metrics, report)
        return samples.build_samples(cell, report, rows, metrics)

    def _log_missing_metrics(self, metrics: Sequence[str], report: GuestReport) -> None:
        """Log each counter that does not work, the first time only."""
        known_metrics = {*metrics, *self._missing_metrics}
        missing = [event.metric for event in self._events if event.metric not in known_metrics]
        if not missing:
            return
        self._missing_metrics.update(missing)
        error = report.counter_errors.get(missing[0])
        logger.info(
            "kvm does not record %s: the guest has no %s (%s)",
            ", ".join(missing),
            "such counter" if metrics else "PMU",
            f"perf_event_open: {error}" if error else f"{missing[0]} does not count",
        )


SPEC = EngineSpec(
    create=lambda options: KvmEngine(),
    kind="measured",
    # The JumpSwitches paper times at least five boots.
    default_repetitions=5,
    unsupported_sweeps={f"{CPU_PARAMETER_PREFIX}*": "it runs on the host's CPU"},
    auto_priority=0,
    requires_kvm=True,
    is_host_dependent=True,
)
