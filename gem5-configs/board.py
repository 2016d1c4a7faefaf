"""Create the board that every stage uses, and the atomic CPUs for the boot and the warm-up."""

from pathlib import Path
from typing import Any

from gem5.components.boards.x86_board import X86Board
from gem5.components.cachehierarchies.classic.no_cache import NoCache
from gem5.components.memory.simple import SingleChannelSimpleMemory
from gem5.components.processors.base_cpu_core import BaseCPUCore
from gem5.components.processors.base_cpu_processor import BaseCPUProcessor
from gem5.isas import ISA
from gem5.resources.resource import DiskImageResource, KernelResource
from m5.objects import X86NonCachingSimpleCPU

# Linux enables PTI for this vendor's CPUs, and reads no register on them that gem5 lacks. glibc
# rejects an unknown vendor.
CPU_VENDOR = "CentaurHauls"


def create_board(
    stage: dict[str, Any],
    cpus: list[Any],
    cache_hierarchy: Any,
    latency_ns: float,
    processor_class: Any = BaseCPUProcessor,
) -> Any:
    """Create an x86 board with `cpus`, `cache_hierarchy` and a memory latency of `latency_ns`.

    The SimObjects have the same names in all such boards, so any of them can restore a checkpoint.
    """
    clock_frequency = f"{stage['frequency_khz']}kHz"
    cores = [BaseCPUCore(cpu, ISA.X86) for cpu in cpus]
    processor = processor_class(cores, clk_freq=clock_frequency)
    for cpu in cpus:
        cpu.isa[0].vendor_string = CPU_VENDOR
    board = X86Board(
        clk_freq=clock_frequency,
        processor=processor,
        memory=SingleChannelSimpleMemory(
            latency=f"{latency_ns:.3f}ns",
            latency_var="0ns",
            bandwidth="64GiB/s",
            size=f"{stage['memory_mb']}MiB",
        ),
        cache_hierarchy=cache_hierarchy,
    )
    board.set_kernel_disk_workload(
        kernel=KernelResource(stage["kernel"]),
        disk_image=DiskImageResource(stage["image"]),
        readfile=stage["job"],
        checkpoint=Path(stage["restore"]) if stage["restore"] else None,
    )
    # The kernel_args parameter would treat the command line as a format string.
    board.workload.command_line = stage["cmdline"]
    board.init_param = stage["reached"]
    board.pc.com_1.device.outfile = "stdoutput"
    return board


def create_atomic_board(stage: dict[str, Any]) -> Any:
    """Create a board with atomic CPUs that access memory directly, and no caches."""
    cpus = [X86NonCachingSimpleCPU(cpu_id=cpu_id) for cpu_id in range(stage["cpus"])]
    return create_board(stage, cpus, NoCache(), latency_ns=0)
