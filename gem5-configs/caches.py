"""Create private L1 and L2 caches with the sizes and latencies of a CPU profile."""

from typing import Any

from gem5.components.cachehierarchies.classic.no_cache import NoCache
from m5.objects import Cache, L2XBar, SrcClockDomain, VoltageDomain

LINE_BYTES = 64
# The latency that gem5's CPU and crossbars add to that of a cache.
LOAD_OVERHEAD_CYCLES, L2_OVERHEAD_CYCLES = 3, 4

# gem5 has no PCID, so under PTI each system call flushes the TLBs twice. gem5 then does one page
# walk for every access that missed, serially, so the order of a few pushes costs more than a
# retpoline. At this clock rate a cached page walk takes almost no time, as if PCID had kept the TLB
# entry.
PCID_WALK_CLOCK = "500GHz"

# A server that is faster than its load generator sleeps between requests, and the wake-ups cancel
# its speedup. The generator's CPU is therefore made faster: it has gem5's fastest pipeline, and
# its L1 caches are as large as its L2.
CLIENT_CPU = 1


def _create_cache(cpu_profile: dict[str, Any], level: str, latency_cycles: float) -> Any:
    set_count, way_count = cpu_profile[f"{level}_sets"], cpu_profile[f"{level}_ways"]
    return Cache(
        size=f"{set_count * way_count * LINE_BYTES}B",
        assoc=way_count,
        tag_latency=1,
        data_latency=max(1, round(latency_cycles)),
        response_latency=1,
        mshrs=16,
        tgts_per_mshr=20,
    )


def _create_l1_caches(
    cpu_profile: dict[str, Any], level: str, latency_cycles: float, cpu_count: int
) -> list[Any]:
    return [
        _create_cache(cpu_profile, "l2" if cpu_id == CLIENT_CPU else level, latency_cycles)
        for cpu_id in range(cpu_count)
    ]


class PrivateCacheHierarchy(NoCache):
    """Add per-CPU caches in front of NoCache's memory bus and I/O bridge."""

    def __init__(self, cpu_profile: dict[str, Any], cpu_count: int) -> None:
        super().__init__()
        load_cycles, miss_cycles = cpu_profile["load_cycles"], cpu_profile["dcache_miss_cycles"]
        self.icache = _create_l1_caches(cpu_profile, "icache", 1, cpu_count)
        self.dcache = _create_l1_caches(
            cpu_profile, "dcache", load_cycles - LOAD_OVERHEAD_CYCLES, cpu_count
        )
        self.l2 = [
            _create_cache(cpu_profile, "l2", miss_cycles - L2_OVERHEAD_CYCLES)
            for _ in range(cpu_count)
        ]
        self.l2bus = [L2XBar(width=LINE_BYTES) for _ in range(cpu_count)]
        # The page walkers cannot share the CPU's data cache port, so they have a separate cache.
        self.walk = [_create_cache(cpu_profile, "dcache", 1) for _ in range(cpu_count)]
        self.walkbus = [L2XBar(frontend_latency=0, response_latency=0) for _ in range(cpu_count)]
        self.walk_clock = SrcClockDomain(clock=PCID_WALK_CLOCK, voltage_domain=VoltageDomain())
        self._emulates_pcid = cpu_profile["cr3_assumes_pcid"]

    def incorporate_cache(self, board: Any) -> None:
        board.connect_system_port(self.membus.cpu_side_ports)
        for _, port in board.get_memory().get_mem_ports():
            self.membus.mem_side_ports = port
        self._setup_coherent_io_bridge(board)

        for cpu_id, core in enumerate(board.get_processor().get_cores()):
            walkbus, l2bus = self.walkbus[cpu_id], self.l2bus[cpu_id]
            core.connect_icache(self.icache[cpu_id].cpu_side)
            core.connect_dcache(self.dcache[cpu_id].cpu_side)
            core.connect_walker_ports(walkbus.cpu_side_ports, walkbus.cpu_side_ports)
            core.connect_interrupt(self.membus.mem_side_ports, self.membus.cpu_side_ports)
            walkbus.mem_side_ports = self.walk[cpu_id].cpu_side
            for caches in (self.icache, self.dcache, self.walk):
                l2bus.cpu_side_ports = caches[cpu_id].mem_side
            l2bus.mem_side_ports = self.l2[cpu_id].cpu_side
            self.membus.cpu_side_ports = self.l2[cpu_id].mem_side

            if self._emulates_pcid:
                mmu = core.get_mmu()
                for component in (mmu.itb.walker, mmu.dtb.walker, walkbus, self.walk[cpu_id]):
                    component.clk_domain = self.walk_clock
