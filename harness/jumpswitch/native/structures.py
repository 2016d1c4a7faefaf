"""Infer the sizes of a CPU's structures from where the time of a microbenchmark steps up.

Each function returns None if the measurements show no clear step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jumpswitch.native.branch_benchmarks import RSB_DEPTHS
from jumpswitch.native.front_end_benchmarks import LINE_COUNTS, PAGE_COUNTS
from jumpswitch.native.measure import Measurements
from jumpswitch.native.pipeline_benchmarks import DEPENDENT_COUNTS, L3_SIZE_FACTORS
from jumpswitch.native.trials import Median

CONSECUTIVE_MISS_COUNT = 4
"""The number of consecutive depths that must miss, so that an outlier is not taken for overflow."""
MIN_STEP_RATIO = 1.4
"""A time must grow by this factor to show a miss."""


class ReturnStack(NamedTuple):
    entry_count: int
    has_fallback: bool


def compute_direction_penalty(measurements: Measurements) -> Median:
    """Return the cycles of a mispredicted direction. Half of the random branches mispredict."""
    random, predictable = (
        measurements.cycles[f"core/condition/{pattern}"] for pattern in ("random", "predictable")
    )
    return random.subtract(predictable, 2)


def _find_last_hit(sizes: Sequence[int], is_miss: Sequence[bool], miss_count: int) -> int | None:
    """Return the size before the first `miss_count` consecutive misses, if there is one."""
    for index in range(len(sizes) - miss_count + 1):
        if all(is_miss[index : index + miss_count]):
            return sizes[index - 1] if index else None
    return None


def infer_return_stack(measurements: Measurements) -> ReturnStack | None:
    def list_cycles(name: str) -> np.ndarray:
        return np.array([measurements[f"rsb/{name}/{depth}"] for depth in RSB_DEPTHS])

    def find_depth(added_cycles: np.ndarray) -> int | None:
        threshold = compute_direction_penalty(measurements).value / 3
        return _find_last_hit(RSB_DEPTHS, list(added_cycles > threshold), CONSECUTIVE_MISS_COUNT)

    # A second site adds a misprediction only if the indirect predictor supplies the target.
    if depth := find_depth(list_cycles("flush/two-sites") - list_cycles("flush/one-site")):
        return ReturnStack(depth, has_fallback=True)
    increments = np.diff(list_cycles("nest"))
    excess = increments - np.median(increments[:CONSECUTIVE_MISS_COUNT])
    depth = find_depth(np.concatenate([[0], excess]))
    return ReturnStack(depth, has_fallback=False) if depth else None


def _find_capacity(measurements: Measurements, key: str, sizes: Sequence[int]) -> int | None:
    """Return the last of `sizes` whose time is nearer to that of the first than of the last."""
    cycles = [measurements[f"{key}/{size}"] for size in sizes]
    if cycles[-1] < MIN_STEP_RATIO * cycles[0]:
        return None
    return _find_last_hit(sizes, [value > (cycles[0] + cycles[-1]) / 2 for value in cycles], 1)


def infer_uop_cache_lines(measurements: Measurements) -> int | None:
    return _find_capacity(measurements, "fetch/lines", LINE_COUNTS)


def infer_itlb_entries(measurements: Measurements) -> int | None:
    # Jumps also become slower when they overflow the first-level BTB.
    miss_cycles = measurements[f"fetch/pages/{PAGE_COUNTS[-1]}"]
    if miss_cycles < MIN_STEP_RATIO * measurements["core/jump/slow"]:
        return None
    return _find_capacity(measurements, "fetch/pages", PAGE_COUNTS)


def infer_scheduler_entries(measurements: Measurements) -> int | None:
    """Return the first number of waiting additions with which no two passes overlap."""
    is_serial = [
        measurements[f"scheduler/dependents/{count}"] > measurements["scheduler/serial"]
        for count in DEPENDENT_COUNTS
    ]
    count = _find_last_hit(DEPENDENT_COUNTS, is_serial, 2)
    return count and count + DEPENDENT_COUNTS.step


def compute_l3_latency(measurements: Measurements) -> float | None:
    """Return the cycles of a load that hits L3, if that is clearly between L2's and DRAM's."""
    l2, dram = measurements["memory/l2"], measurements["memory/dram"]
    l3 = l2 + measurements["memory/l3/conflicting"] - measurements["memory/l3/baseline"]
    return l3 if MIN_STEP_RATIO * l2 < l3 < dram / MIN_STEP_RATIO else None


def infer_l3_factor(measurements: Measurements) -> int | None:
    """Return the greatest multiple of L2's size that stays in L3, unless all that were timed do.

    In a virtual machine that can be far less than the size that the CPU reports.
    """
    if not (l3_latency := compute_l3_latency(measurements)):
        return None
    threshold = (l3_latency + measurements["memory/dram"]) / 2
    is_miss = [measurements[f"memory/large/{factor}"] > threshold for factor in L3_SIZE_FACTORS]
    return _find_last_hit([1, *L3_SIZE_FACTORS], [False, *is_miss], 1)
