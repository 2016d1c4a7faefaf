"""Configure an O3 CPU's pipeline: its depth, widths, ports and queues."""

from typing import Any, NamedTuple

from m5.objects import IQUnit
from m5.objects.FuncUnitConfig import IntALU, RdWrPort, ReadPort, WritePort
from m5.objects.X86CPU import DefaultX86FUPool

# A CPU profile counts instructions. gem5 decodes one into about two micro-operations, and most of
# the additional ones need an ALU.
UOPS_PER_INSTRUCTION = 2
# A CPU profile has no load or store queue. These are Haswell's sizes for each of its ROB entries.
LOADS_PER_ROB_ENTRY, STORES_PER_ROB_ENTRY = 72 / 192, 42 / 192
MAX_WIDTH = 16
"""MaxWidth in gem5's cpu/o3/limits.hh."""
ARCHITECTURAL_REGISTERS = 64
"""At least gem5's number of x86 registers in one class, including those of its microcode."""

# With gem5's default delays, the cycles from fetching a direct branch without a BTB entry to
# fetching its target, and from executing a mispredicted branch to dispatching its target. Both are
# from the O3PipeView trace of gem5 26.0.
MIN_REDIRECT_CYCLES, MIN_MISPREDICT_CYCLES = 4, 8


class Pipeline(NamedTuple):
    """The parameters of a pipeline. Widths, ROB and scheduler entries are in micro-operations."""

    fetch_width: int
    dispatch_width: int
    rob_entries: int
    scheduler_entries: int
    load_queue_entries: int
    store_queue_entries: int
    alu_ports: int
    load_ports: int
    store_ports: int
    extra_fetch_stages: int = 0
    extra_decode_stages: int = 0


FASTEST_PIPELINE = Pipeline(
    fetch_width=MAX_WIDTH,
    dispatch_width=MAX_WIDTH,
    rob_entries=512,
    scheduler_entries=256,
    load_queue_entries=128,
    store_queue_entries=128,
    alu_ports=MAX_WIDTH,
    load_ports=8,
    store_ports=8,
)


def _convert_width(instructions_per_cycle: float) -> int:
    return max(1, round(min(instructions_per_cycle * UOPS_PER_INSTRUCTION, MAX_WIDTH)))


def derive_pipeline(cpu_profile: dict[str, Any]) -> Pipeline:
    """Return the pipeline that is closest to `cpu_profile`, within gem5's limits."""
    rob_entries = cpu_profile["rob_entries"]
    extra_stages = max(0, round(cpu_profile["mispredict_cycles"]) - MIN_MISPREDICT_CYCLES)
    # Decoding redirects a direct branch, so only the stages before it add to that cost.
    redirect_stages = max(0, round(cpu_profile["redirect_cycles"]) - MIN_REDIRECT_CYCLES)
    extra_fetch_stages = min(redirect_stages, extra_stages)
    return Pipeline(
        fetch_width=_convert_width(cpu_profile["fetch_width"]),
        dispatch_width=_convert_width(1 / max(cpu_profile["instruction_cycles"], 1 / MAX_WIDTH)),
        rob_entries=rob_entries * UOPS_PER_INSTRUCTION,
        scheduler_entries=cpu_profile["scheduler_entries"] * UOPS_PER_INSTRUCTION,
        load_queue_entries=max(1, round(rob_entries * LOADS_PER_ROB_ENTRY)),
        store_queue_entries=max(1, round(rob_entries * STORES_PER_ROB_ENTRY)),
        alu_ports=cpu_profile["alu_ports"] * UOPS_PER_INSTRUCTION,
        load_ports=cpu_profile["load_ports"],
        store_ports=cpu_profile["store_ports"],
        extra_fetch_stages=extra_fetch_stages,
        extra_decode_stages=extra_stages - extra_fetch_stages,
    )


def _create_functional_units(pipeline: Pipeline) -> Any:
    counts = {
        IntALU: pipeline.alu_ports,
        ReadPort: pipeline.load_ports,
        WritePort: pipeline.store_ports,
        RdWrPort: 0,
    }
    pool = DefaultX86FUPool()
    for unit in pool.FUList:
        unit.count = counts.get(type(unit), unit.count)
    return pool


def configure_pipeline(cpu: Any, pipeline: Pipeline) -> None:
    """Set the parameters of `cpu`, an X86O3CPU, from `pipeline`."""
    cpu.fetchWidth = pipeline.fetch_width
    cpu.fetchQueueSize = 4 * pipeline.fetch_width
    cpu.decodeWidth = cpu.renameWidth = cpu.dispatchWidth = pipeline.dispatch_width
    cpu.issueWidth = cpu.wbWidth = cpu.commitWidth = pipeline.dispatch_width

    cpu.fetchToDecodeDelay = 1 + pipeline.extra_fetch_stages
    cpu.decodeToRenameDelay = 1 + pipeline.extra_decode_stages
    # A stage reads its input from the past of a time buffer, whose length is backComSize.
    cpu.backComSize = int(cpu.backComSize) + max(
        pipeline.extra_fetch_stages, pipeline.extra_decode_stages
    )

    cpu.numROBEntries = pipeline.rob_entries
    cpu.numPhysIntRegs = cpu.numPhysFloatRegs = pipeline.rob_entries + ARCHITECTURAL_REGISTERS
    cpu.cacheStorePorts = pipeline.store_ports
    cpu.LQEntries, cpu.SQEntries = pipeline.load_queue_entries, pipeline.store_queue_entries
    cpu.instQueues = IQUnit(
        numEntries=pipeline.scheduler_entries, fuPool=_create_functional_units(pipeline)
    )
