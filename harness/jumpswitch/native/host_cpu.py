"""Describe the host CPU on which the microbenchmarks run."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from jumpswitch.errors import LabError
from jumpswitch.system.host import Host


class CacheGeometry(NamedTuple):
    sets: int
    ways: int

    @property
    def line_count(self) -> int:
        return self.sets * self.ways


def _read_caches(directory: Path) -> dict[str, CacheGeometry]:
    """Return the caches in the sysfs `directory`, by level and type, as in `1 Data`."""

    caches = {}
    for cache_directory in directory.glob("index*"):
        level, cache_type, sets, ways = (
            (cache_directory / name).read_text().strip()
            for name in ("level", "type", "number_of_sets", "ways_of_associativity")
        )
        caches[f"{level} {cache_type}"] = CacheGeometry(int(sets), int(ways))
    return caches


@dataclass(frozen=True)
class HostCpu:
    name: str
    index: int
    """The logical CPU to which every trial is pinned, because the cores of a host may differ."""
    is_amd: bool
    icache: CacheGeometry
    dcache: CacheGeometry
    l2: CacheGeometry

    def format_title(self, ghz: float) -> str:
        return f"measured on {self.name} at {ghz:.1f} GHz"

    @classmethod
    def from_host(cls, host: Host) -> Self:
        index = host.order_cpus_for_pinning(os.sched_getaffinity(0))[0]
        directory = host.root / f"sys/devices/system/cpu/cpu{index}/cache"
        caches = _read_caches(directory)
        try:
            geometries = [caches[name] for name in ("1 Instruction", "1 Data", "2 Unified")]
        except KeyError as error:
            raise LabError(
                f"{directory} describes no level {error.args[0].lower()} cache"
            ) from None
        # Only AMD's CPUs have SSE4a.
        return cls(host.cpu, index, host.has_cpu_flag("sse4a"), *geometries)
