"""Create the board for the measured region, with O3 CPUs and caches, and count retpolines."""

from pathlib import Path
from typing import Any

from board import create_board
from caches import CLIENT_CPU, PrivateCacheHierarchy
from m5.objects import X86O3CPU, PcCountTrackerManager
from m5.params import PcCountPair
from pipeline import FASTEST_PIPELINE, configure_pipeline, derive_pipeline
from predictors import create_branch_predictor

# The TLB must be large enough to restore the fast CPU's entries from a checkpoint.
MIN_TLB_ENTRIES = 64
# A PC tracker stops the simulation when an address reaches its target count.
UNREACHABLE_COUNT = 2**31 - 1


def _create_o3_cpu(cpu_profile: dict[str, Any], cpu_id: int) -> Any:
    cpu = X86O3CPU(cpu_id=cpu_id)
    configure_pipeline(
        cpu, FASTEST_PIPELINE if cpu_id == CLIENT_CPU else derive_pipeline(cpu_profile)
    )
    cpu.branchPred = create_branch_predictor(cpu_profile)
    # gem5's TLBs have one level. Use the L2 TLB's size, so that a miss is a page walk.
    cpu.mmu.itb.size = cpu.mmu.dtb.size = max(cpu_profile["l2_tlb_entries"], MIN_TLB_ENTRIES)
    return cpu


def create_o3_board(stage: dict[str, Any]) -> Any:
    """Create a board whose O3 CPUs and caches have the sizes of the stage's CPU profile."""
    cpu_profile = stage["profile"]
    cpus = [_create_o3_cpu(cpu_profile, cpu_id) for cpu_id in range(stage["cpus"])]
    # As in the model, every L2 miss hits in the L3, so memory has the latency of an L3 cache.
    latency_ns = cpu_profile["l2_miss_cycles"] / cpu_profile["frequency_ghz"]
    return create_board(stage, cpus, PrivateCacheHierarchy(cpu_profile, len(cpus)), latency_ns)


class RetpolineCounter:
    """Count the committed instructions at `addresses`, for each CPU."""

    def __init__(self, board: Any, addresses: list[int]) -> None:
        self._addresses = addresses
        self._managers = []
        for core in board.get_processor().get_cores():
            targets = [PcCountPair(address, UNREACHABLE_COUNT) for address in addresses]
            core.retpolines = PcCountTrackerManager(targets=targets)
            core.add_pc_tracker_probe(targets, core.retpolines)
            self._managers.append(core.retpolines)

    def append_counts(self, path: Path) -> None:
        """Append a CSV row to `path` with the cumulative count of each CPU."""
        counts = [sum(map(manager.getPcCount, self._addresses)) for manager in self._managers]
        with path.open("a") as file:
            print(*counts, sep=",", file=file)
