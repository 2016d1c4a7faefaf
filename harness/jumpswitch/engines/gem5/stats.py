"""Parse gem5's statistics, and map them to the metrics of samples.csv."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jumpswitch.errors import CellError

STATS_FILE, RETPOLINES_FILE = "stats.txt", "retpolines.csv"

Dump = Mapping[str, str]
Counts = dict[str, int]

CORE_PREFIX = "board.processor.cores{cpu}.core"
PREDICTOR_PREFIX = f"{CORE_PREFIX}.branchPred"
DIRECT_TYPES = ("CallDirect", "DirectCond", "DirectUncond")
INDIRECT_TYPES = ("CallIndirect", "IndirectUncond")


def _list_names(statistic: str, branch_types: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{PREDICTOR_PREFIX}.{statistic}::{branch_type}" for branch_type in branch_types)


METRICS: Mapping[str, tuple[str, ...]] = {
    # A halted CPU's cycle counter does not advance.
    "cycles": (f"{CORE_PREFIX}.numCycles",),
    "instructions": (f"{CORE_PREFIX}.commitStats0.numInsts",),
    "fetched_branches": (f"{PREDICTOR_PREFIX}.BTBLookups",),
    # Every taken direct branch updates the BTB when it commits. No indirect branch does.
    "btb_lookups": _list_names("btb.updates", DIRECT_TYPES)
    + _list_names("committed_0", INDIRECT_TYPES),
    "btb_misses": _list_names("mispredictDueToBTBMiss_0", DIRECT_TYPES),
    "returns": (f"{PREDICTOR_PREFIX}.ras.used",),
    "rsb_misses": (f"{PREDICTOR_PREFIX}.ras.incorrect",),
    # The other engines' indirect_misses excludes user mode, which gem5 cannot.
    "all_indirect_misses": _list_names("mispredicted_0", INDIRECT_TYPES),
    "cond_branches": (f"{PREDICTOR_PREFIX}.committed_0::DirectCond",),
    "cond_misses": (f"{PREDICTOR_PREFIX}.mispredicted_0::DirectCond",),
    "direct_misses": (f"{PREDICTOR_PREFIX}.mispredicted_0::CallDirect",),
    "squashed_instructions": (f"{CORE_PREFIX}.commit.commitSquashedInsts",),
    "icache_misses": ("board.cache_hierarchy.icache{cpu}.demandMshrMisses::total",),
    "dcache_misses": ("board.cache_hierarchy.dcache{cpu}.demandMshrMisses::total",),
}
"""Each metric is the sum of these statistics."""
TRANSITIONS_STATISTIC = f"{CORE_PREFIX}.power_state.numTransitions"
"""The number of times that a CPU halted or resumed. gem5 omits it while it is zero."""

DUMP_PATTERN = re.compile(
    r"^-+ Begin Simulation Statistics -+$(.*?)^-+ End Simulation", re.M | re.S
)
STATISTIC_PATTERN = re.compile(r"^(\S+) +(\S+)", re.MULTILINE)


def parse_dumps(text: str) -> list[Dump]:
    return [dict(STATISTIC_PATTERN.findall(body)) for body in DUMP_PATTERN.findall(text)]


def _get_count(dump: Dump, name: str) -> int:
    if name not in dump:
        raise CellError(f"gem5's statistics lack {name}")
    if not dump[name].isdecimal():
        raise CellError(f"gem5 reports {name} as {dump[name]}; expected an integer")
    return int(dump[name])


class Mark(NamedTuple):
    """gem5's cumulative counters at the time of a guest's mark."""

    dump: Dump
    retpolines: list[int]

    def get_counts(self, cpu: int) -> Counts:
        """Return the metrics of `cpu`. gem5 omits some statistics of a CPU that has not run yet."""
        counts = {
            metric: sum(_get_count(self.dump, name.format(cpu=cpu)) for name in names)
            for metric, names in METRICS.items()
        }
        return counts | {"retpolines": self.retpolines[cpu]}

    def get_transition_count(self, cpu: int) -> int:
        name = TRANSITIONS_STATISTIC.format(cpu=cpu)
        return _get_count(self.dump, name) if name in self.dump else 0


def read_marks(directory: Path) -> list[Mark]:
    lines = (directory / RETPOLINES_FILE).read_text().split()
    dumps = parse_dumps((directory / STATS_FILE).read_text())
    if len(dumps) < len(lines):
        raise CellError(f"{STATS_FILE} has {len(dumps)} dumps for {len(lines)} marks")
    # gem5 writes one more dump when it exits.
    return [
        Mark(dump, [int(count) for count in line.split(",")])
        for dump, line in zip(dumps, lines, strict=False)
    ]


def subtract_marks(begin: Mark, end: Mark, cpu: int) -> Counts:
    begin_counts = begin.get_counts(cpu)
    counts = {metric: count - begin_counts[metric] for metric, count in end.get_counts(cpu).items()}
    transition_count = end.get_transition_count(cpu) - begin.get_transition_count(cpu)
    return counts | {"halts": transition_count // 2}
