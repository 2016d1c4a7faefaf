"""The titles of metrics in tables and figures."""

from jumpswitch.analysis.counters import IPC, MISS_RATE, MPKI

COUNTERS = {
    "retpolines": "Retpolines",
    "btb_misses": "BTB misses",
    "rsb_misses": "RSB misses",
    "indirect_misses": "Indirect mispredictions",
    "all_indirect_misses": "Indirect mispredictions, with user mode",
    "cond_misses": "Conditional mispredictions",
    "branch_misses": "Branch mispredictions",
    "cycles": "Cycles",
}
"""The title of each count of the branch predictors, and of the cycles."""

_STRUCTURES = {
    "btb": "BTB",
    "rsb": "RSB",
    "indirect": "Indirect",
    "all_indirect": "Indirect, with user mode,",
    "cond": "Conditional",
    "branch": "Branch",
    "icache": "Instruction-cache",
    "dcache": "Data-cache",
    "l2": "L2",
    "tlb": "TLB",
}
DEFAULT_METRICS = {
    **COUNTERS,
    "instructions": "Instructions",
    IPC: "IPC",
    **{f"{name}_{MPKI}": f"{title} MPKI" for name, title in _STRUCTURES.items()},
    **{f"{name}_{MISS_RATE}": f"{title} miss rate" for name, title in _STRUCTURES.items()},
}
"""The title of each metric that the counter tables show by default, if a run has it."""

_TITLES = {f"{name}_misses": f"{title} misses" for name, title in _STRUCTURES.items()}
_TITLES |= DEFAULT_METRICS


def get_metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric)


def is_ratio(metric: str) -> bool:
    """Return whether `metric` is a ratio of two counts, and so is not per operation."""
    return metric == IPC or metric.endswith((f"_{MPKI}", f"_{MISS_RATE}"))
