"""Sample the host's statistics for each vCPU thread while the agent has paused the machine."""

from itertools import batched
from pathlib import Path
from typing import NamedTuple

from jumpswitch.errors import CellError
from jumpswitch.qemu.qmp import Monitor

_EXITS_QUERY = {"target": "vcpu", "providers": [{"provider": "kvm", "names": ["exits"]}]}


class HostUsage(NamedTuple):
    thread_ns: int
    """The time for which the vCPU's thread ran."""
    steal_ns: int
    """The time for which it waited for a host CPU."""
    vm_exits: int | None
    """None before Linux 5.14, whose KVM has no statistics interface."""

    def subtract_start(self, start: HostUsage) -> HostUsage:
        return HostUsage(
            self.thread_ns - start.thread_ns,
            self.steal_ns - start.steal_ns,
            None if self.vm_exits is None else self.vm_exits - (start.vm_exits or 0),
        )


def _read_schedstat(thread_id: int) -> tuple[int, int]:
    """Return a thread's run time and its run queue delay, which KVM reports as steal time."""
    run_ns, delay_ns, _ = Path(f"/proc/{thread_id}/schedstat").read_text().split()
    return int(run_ns), int(delay_ns)


class HostUsageRecorder:
    def __init__(self) -> None:
        self._samples: list[list[HostUsage]] = []

    def record_sample(self, monitor: Monitor) -> None:
        exits = {
            result["qom-path"]: statistic["value"]
            for result in monitor.execute_command("query-stats", _EXITS_QUERY)
            for statistic in result["stats"]
        }
        self._samples.append(
            [
                HostUsage(*_read_schedstat(vcpu["thread-id"]), exits.get(vcpu["qom-path"]))
                for vcpu in monitor.execute_command("query-cpus-fast")
            ]
        )

    def list_intervals(self, interval_count: int) -> list[list[HostUsage]]:
        """Return the usage by interval and vCPU.

        The agent pauses once before it reads its job, and then at both ends of each interval.
        """
        if len(self._samples) != 1 + 2 * interval_count:
            raise CellError(
                f"the guest paused {len(self._samples)} times for {interval_count} intervals"
            )
        return [
            list(map(HostUsage.subtract_start, end, start, strict=True))
            for start, end in batched(self._samples[1:], 2, strict=True)
        ]
