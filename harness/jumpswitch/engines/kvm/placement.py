"""Assign the host's CPUs to a guest's vCPUs, and to QEMU's other threads."""

import os
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass

from jumpswitch.errors import CellError, UnsupportedError
from jumpswitch.system.host import Host, HostCpu


@dataclass(frozen=True)
class Placement:
    vcpus: tuple[HostCpu, ...]
    """The host CPU of each vCPU."""
    housekeeping_cpus: frozenset[int]
    """The CPUs for QEMU's other threads, and for the harness."""

    @property
    def pinned_cpus(self) -> list[int]:
        return [cpu.number for cpu in self.vcpus]

    @property
    def cache_domains(self) -> list[str]:
        return list(dict.fromkeys(cpu.cache_domain for cpu in self.vcpus))

    @property
    def is_exclusive(self) -> bool:
        """Whether a vCPU that polls while idle delays no other vCPU and no thread of QEMU."""
        has_own_cores = len({cpu.core for cpu in self.vcpus}) == len(self.vcpus)
        return has_own_cores and self.housekeeping_cpus.isdisjoint(self.pinned_cpus)

    def pin_vcpu_threads(self, thread_ids: Sequence[int]) -> None:
        for thread_id, cpu in zip(thread_ids, self.pinned_cpus, strict=True):
            _set_affinity(thread_id, {cpu})

    @contextmanager
    def restrict_current_thread(self) -> Iterator[None]:
        """Run the block, and the threads and processes that it starts, on `housekeeping_cpus`.

        That also allocates the memory that QEMU touches at its start near the vCPUs.
        """
        previous_affinity = os.sched_getaffinity(0)
        _set_affinity(0, self.housekeeping_cpus)
        try:
            yield
        finally:
            os.sched_setaffinity(0, previous_affinity)


def _set_affinity(thread_id: int, cpus: Set[int]) -> None:
    try:
        os.sched_setaffinity(thread_id, cpus)
    except OSError as error:
        raise CellError(f"cannot pin a thread to CPUs {sorted(cpus)}: {error.strerror}") from None


def _select_housekeeping_cpus(vcpus: Sequence[HostCpu], cpus: Sequence[HostCpu]) -> frozenset[int]:
    """Return the nearest CPUs on other cores. Failing that, share the last vCPU's core."""
    first, last, used_cores = vcpus[0], vcpus[-1], {cpu.core for cpu in vcpus}
    spare_cpus = [cpu for cpu in cpus if cpu.core not in used_cores]
    candidates = (
        [cpu for cpu in spare_cpus if cpu.cache_domain == first.cache_domain]
        or [cpu for cpu in spare_cpus if cpu.package == first.package]
        or spare_cpus
        or [cpu for cpu in cpus if cpu.core == last.core and cpu not in vcpus]
        or [last]
    )
    return frozenset(cpu.number for cpu in candidates)


def plan_placement(host: Host, allowed: Set[int], vcpu_count: int) -> Placement:
    """Place `vcpu_count` vCPUs on the CPUs in `allowed`, or raise UnsupportedError."""
    cpus = {index: host.read_cpu_topology(index) for index in allowed}
    order = host.order_cpus_for_pinning(allowed)
    if vcpu_count > len(order):
        kind = "" if len(order) == len(allowed) else f" of the type `{cpus[order[0]].core_type}`"
        raise UnsupportedError(
            f"cannot pin {vcpu_count} vCPUs to the host's {len(order)} CPUs{kind}"
        )
    vcpus = tuple(cpus[index] for index in order[:vcpu_count])
    return Placement(vcpus, _select_housekeeping_cpus(vcpus, list(cpus.values())))
