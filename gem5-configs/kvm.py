"""Create the board whose CPUs run the guest under the host's KVM."""

from typing import Any

import m5
from board import create_board
from gem5.components.cachehierarchies.classic.no_cache import NoCache
from gem5.components.processors.base_cpu_processor import BaseCPUProcessor
from m5.objects import X86KvmCPU


def create_kvm_board(stage: dict[str, Any]) -> Any:
    """Create a board with KVM CPUs and no caches."""

    class KvmProcessor(BaseCPUProcessor):  # type: ignore[misc]
        def _pre_instantiate(self, root: Any) -> None:
            super()._pre_instantiate(root)
            root.sim_quantum = m5.ticks.fromSeconds(stage["quantum_us"] / 1e6)

    # Only instruction counts need perf, and gem5 panics if perf is not permitted.
    cpus = [X86KvmCPU(cpu_id=cpu_id, usePerf=False) for cpu_id in range(stage["cpus"])]
    return create_board(stage, cpus, NoCache(), 0, KvmProcessor)
