"""Read the host's CPU properties and software versions."""

import os
import platform
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jumpswitch.system.process import run_command

UNKNOWN = "unknown"


_CPU_DIRECTORY = "sys/devices/system/cpu"
_PERFORMANCE, _EFFICIENCY = "performance", "efficiency"
_IDEAL_CORE_COUNT = 3
"""Two vCPUs, and the threads that serve them."""


class HostCpu(NamedTuple):
    """The position of one hardware thread in the host's topology."""

    number: int
    core: str
    """The list of the core's threads."""
    package: str
    cache_domain: str
    """Identifies the CPUs that share both its L3 cache and its NUMA node."""
    core_type: str


def parse_cpu_list(text: str) -> set[int]:
    """Parse a sysfs list such as `0-3,8`."""
    ranges = (item.partition("-") for item in text.split(",") if item)
    return {cpu for first, _, last in ranges for cpu in range(int(first), int(last or first) + 1)}


@dataclass(frozen=True)
class Host:
    root: Path = Path("/")
    """The parent of proc/ and sys/."""

    def _read_file(self, path: str | Path) -> str | None:
        """Return a file's text, or None. Which files exist depends on the drivers."""
        try:
            return (self.root / path).read_text().strip()
        except OSError:
            return None

    def _read_cpu_file(self, name: str) -> str | None:
        return self._read_file(f"{_CPU_DIRECTORY}/{name}")

    def _read_cpuinfo_field(self, field: str) -> str:
        for line in (self.root / "proc/cpuinfo").read_text().splitlines():
            key, _, value = line.partition(":")
            if key.strip() == field:
                return " ".join(value.split())
        return UNKNOWN

    @property
    def cpu(self) -> str:
        return self._read_cpuinfo_field("model name")

    @property
    def microcode(self) -> str:
        return self._read_cpuinfo_field("microcode")

    @property
    def cpu_signature(self) -> tuple[str, int, int]:
        """The vendor, family and model. An unknown number is 0."""
        family, model = (
            int(text) if text.isdecimal() else 0
            for text in map(self._read_cpuinfo_field, ("cpu family", "model"))
        )
        return self._read_cpuinfo_field("vendor_id"), family, model

    def has_cpu_flag(self, flag: str) -> bool:
        return flag in self._read_cpuinfo_field("flags").split()

    def read_governor(self, cpu: int) -> str:
        return self._read_cpu_file(f"cpu{cpu}/cpufreq/scaling_governor") or UNKNOWN

    @property
    def turbo(self) -> str:
        if no_turbo := self._read_cpu_file("intel_pstate/no_turbo"):
            return "off" if no_turbo == "1" else "on"
        return _format_on_off(self._read_cpu_file("cpufreq/boost"))

    @property
    def smt(self) -> str:
        return _format_on_off(self._read_cpu_file("smt/active"))

    @property
    def transparent_hugepages(self) -> str:
        choices = self._read_file("sys/kernel/mm/transparent_hugepage/enabled") or ""
        return match[1] if (match := re.search(r"\[(\w+)\]", choices)) else UNKNOWN

    @property
    def halt_poll_ns(self) -> str:
        return self._read_file("sys/module/kvm/parameters/halt_poll_ns") or UNKNOWN

    def read_mitigations(self) -> dict[str, str]:
        """Return Linux's status text for each CPU vulnerability."""
        paths = sorted(self.root.glob(f"{_CPU_DIRECTORY}/vulnerabilities/*"))
        return {path.name: self._read_file(path.absolute()) or UNKNOWN for path in paths}

    def read_cpu_topology(self, index: int) -> HostCpu:
        directory = (self.root / _CPU_DIRECTORY / f"cpu{index}").absolute()
        package = self._read_file(directory / "topology/physical_package_id") or "0"
        domain = [f"package {package}", *(node.name for node in directory.glob("node[0-9]*"))]
        for cache in directory.glob("cache/index*"):
            if self._read_file(cache / "level") == "3":
                domain.append(f"L3 of CPUs {self._read_file(cache / 'shared_cpu_list')}")
        # Linux registers one PMU for each core type of a hybrid CPU.
        efficiency_cpus = parse_cpu_list(self._read_file("sys/devices/cpu_atom/cpus") or "")
        return HostCpu(
            number=index,
            core=self._read_file(directory / "topology/thread_siblings_list") or str(index),
            package=package,
            cache_domain=", ".join(domain),
            core_type=_EFFICIENCY if index in efficiency_cpus else _PERFORMANCE,
        )

    def order_cpus_for_pinning(self, allowed: Set[int]) -> list[int]:
        """Return the CPUs of one core type in `allowed`, in the order for pinning vCPUs.

        One thread of each core precedes all siblings. The cores of the best cache domain come
        first, and then those of its package. The first allowed core is the last of its domain,
        since it handles most of the host's interrupts.
        """
        cpus = [self.read_cpu_topology(index) for index in sorted(allowed)]
        domains: dict[tuple[str, str], list[HostCpu]] = {}
        for cpu in sorted(cpus, key=lambda cpu: cpu.core == cpus[0].core):
            domains.setdefault((cpu.cache_domain, cpu.core_type), []).append(cpu)
        ranked = sorted(domains.values(), key=lambda domain: _rank_domain(domain, cpus[0]))
        best = ranked[0][0]
        ranked.sort(key=lambda domain: domain[0].package != best.package)
        cores: dict[str, list[int]] = {}
        for cpu in (cpu for domain in ranked for cpu in domain if cpu.core_type == best.core_type):
            cores.setdefault(cpu.core, []).append(cpu.number)
        return [core[0] for core in cores.values()] + [
            index for core in cores.values() for index in core[1:]
        ]


def _rank_domain(domain: Sequence[HostCpu], first_cpu: HostCpu) -> tuple[int, ...]:
    """Return a sort key that is lowest for the best domain in which to pin two vCPUs."""
    core_count = len({cpu.core for cpu in domain})
    return (
        core_count < 2,
        domain[0].core_type != _PERFORMANCE,
        -min(core_count, _IDEAL_CORE_COUNT),
        first_cpu in domain,
    )


def _format_on_off(text: str | None) -> str:
    return {"0": "off", "1": "on"}.get(text or "", UNKNOWN)


def describe_system() -> str:
    return f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {os.uname().release}"


def read_boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def get_gcc_version() -> str:
    return run_command(["gcc", "-dumpfullversion"], description="querying gcc's version").strip()
