"""Derive a CPU profile for the model from the results of the microbenchmarks."""

import json
from collections.abc import Mapping
from math import log2
from typing import NamedTuple

from jumpswitch.native import barrier, structures
from jumpswitch.native.assembly import CACHE_LINE_SIZE, TARGET_COUNT
from jumpswitch.native.branch_benchmarks import INNER_LOOP_COUNT, TARGET_BITS
from jumpswitch.native.front_end_benchmarks import (
    LINE_COUNTS,
    PAGE_COUNTS,
    UOP_CACHE_ENTRIES_PER_LINE,
)
from jumpswitch.native.measure import Measurements
from jumpswitch.native.pipeline_benchmarks import COPY_SIZES
from jumpswitch.native.structures import MIN_STEP_RATIO, compute_direction_penalty
from jumpswitch.native.trials import Median
from jumpswitch.render.table import make_printable

MAX_RELATIVE_MARGIN, MAX_MARGIN_CYCLES = 0.15, 0.5
"""A cost is rejected if its 95% interval extends further from it than both of these."""


class Setting(NamedTuple):
    """The value of a CPU profile key and how it was obtained, or None and why it was not."""

    value: float | None
    source: str


def compute_target_penalty(measurements: Measurements) -> Median:
    """Return the cycles of a mispredicted target. One in `TARGET_COUNT` is predicted by chance."""
    many_targets, one_target = (
        measurements.cycles[f"dispatch/indirect/random-alone/{count}"]
        for count in (TARGET_COUNT, 1)
    )
    return many_targets.subtract(one_target, TARGET_COUNT / (TARGET_COUNT - 1))


def _compute_history_mask(measurements: Measurements) -> int:
    miss_threshold = (
        measurements["call/indirect/alone"] + compute_direction_penalty(measurements).value / 3
    )
    return sum(
        1 << bit for bit in TARGET_BITS if measurements[f"history/target/{bit}"] < miss_threshold
    )


def _compute_cache_sizes(measurements: Measurements) -> dict[str, Setting]:
    host_cpu = measurements.host_cpu
    sizes = {}
    for name, cache in (
        ("icache", host_cpu.icache),
        ("dcache", host_cpu.dcache),
        ("l2", host_cpu.l2),
    ):
        for key, value in cache._asdict().items():
            # The model indexes its caches by bits of the address.
            sizes[f"{name}_{key}"] = (
                Setting(value, "as Linux reports")
                if cache.sets.bit_count() == 1
                else Setting(None, f"{cache.sets} sets are not a power of two")
            )
    return sizes


def _compute_sizes(measurements: Measurements) -> dict[str, Setting]:
    def create_size_setting(value: float | None, source: str) -> Setting:
        return Setting(value, "the benchmark shows no clear limit" if value is None else source)

    stack = structures.infer_return_stack(measurements)
    line_count = structures.infer_uop_cache_lines(measurements)
    decode_bytes = CACHE_LINE_SIZE / measurements[f"fetch/lines/{LINE_COUNTS[-1]}"]
    l3_factor = structures.infer_l3_factor(measurements)
    l2_kib = measurements.host_cpu.l2.line_count * CACHE_LINE_SIZE // 1024
    inside, boundary = (measurements[f"fetch/branch/{case}"] for case in ("inside", "boundary"))
    return {
        "l3_kib": create_size_setting(
            l3_factor and l3_factor * l2_kib, "the most data that stays in L3"
        ),
        "rsb_entries": create_size_setting(
            stack and stack.entry_count, "the greatest depth with no miss"
        ),
        "rsb_fallback": create_size_setting(
            stack and stack.has_fallback, "returns beyond that depth"
        ),
        "history_target_mask": Setting(
            _compute_history_mask(measurements), "bits that distinguish two targets"
        ),
        "uop_cache_entries": create_size_setting(
            line_count and line_count * UOP_CACHE_ENTRIES_PER_LINE, "the most code at full speed"
        ),
        "decode_bytes": create_size_setting(
            line_count and 2 ** round(log2(decode_bytes)), "larger code"
        ),
        "jcc_erratum": Setting(
            boundary > MIN_STEP_RATIO * inside, "branches on 32-byte boundaries"
        ),
        "itlb_entries": create_size_setting(
            structures.infer_itlb_entries(measurements), "the most pages of code at full speed"
        ),
        "scheduler_entries": create_size_setting(
            structures.infer_scheduler_entries(measurements),
            "waiting additions that stall dispatch",
        ),
    }


def _convert_cost(cycles: Median, source: str) -> Setting:
    margin = max(cycles.high - cycles.value, cycles.value - cycles.low)
    if margin > max(MAX_RELATIVE_MARGIN * abs(cycles.value), MAX_MARGIN_CYCLES):
        return Setting(None, f"too imprecise, at {cycles.value:.3g} ±{margin:.2g}")
    return Setting(float(f"{max(cycles.value, 0):.3g}"), source)


def _compute_costs(measurements: Measurements) -> dict[str, Setting]:
    def combine_costs(weights: Mapping[str, float], source: str, offset: float = 0) -> Setting:
        terms = [(weight, measurements.cycles[key]) for key, weight in weights.items()]
        return _convert_cost(
            Median.sum_weighted([*terms, (offset, Median(1, 1, 1, trial_count=0))]), source
        )

    def get_cost(key: str, source: str) -> Setting:
        return combine_costs({key: 1}, source)

    def subtract_costs(key: str, baseline_key: str, source: str) -> Setting:
        return combine_costs({key: 1, baseline_key: -1}, source)

    jump, direct_call = "core/jump/near", "call/direct/alone"
    short, long = COPY_SIZES
    short_copy, long_copy = (f"core/copy/{size}" for size in COPY_SIZES)
    costs = {
        "instruction": get_cost("core/mix", "a mix of loads, stores and arithmetic"),
        "taken_branch": get_cost(jump, "a jump in a chain of jumps"),
        "call": combine_costs(
            {direct_call: 1 / 2, jump: -1 / 2}, "half of a direct call and its return"
        ),
        "slow_branch": get_cost("core/jump/slow", "a jump among thousands"),
        "indirect": combine_costs(
            {"core/jump/indirect": 1, jump: -2}, "a predicted jump whose target varies"
        ),
        "override": combine_costs(
            {"core/condition/loop": 1, jump: -INNER_LOOP_COUNT}, "the exit of a short loop"
        ),
        "mispredict": combine_costs(
            {"core/condition/random": 2, "core/condition/predictable": -2},
            "a mispredicted direction, minus its test",
            offset=-1,
        ),
        "return_mispredict": combine_costs(
            {"core/retpoline": 1, "core/forward": -1, direct_call: -3 / 2, jump: 1 / 2},
            "a retpolined call, minus its store, two calls, a return and its fetch",
        ),
        "redirect": subtract_costs("core/jump/cold", jump, "added to a jump that the BTB lacks"),
        "load": get_cost("memory/l1", "a load from the L1 cache"),
        "forward": get_cost("core/forward", "a store and its load"),
        "slow_forward": get_cost("core/forward-byte", "a store and its load, of one byte"),
        "blocked_load": get_cost("core/blocked-load", "a store and a wider load"),
        "microcode": get_cost("core/rdtsc", "rdtsc"),
        "divide": combine_costs(
            {"core/divide": 1}, "a 32-bit division, minus the or that feeds it", offset=-1
        ),
        "float": get_cost("core/float", "addsd"),
        "icache_miss": get_cost("memory/l2", "a load from the L2 cache"),
        "icache_fill": get_cost("fetch/l2", "a line of code from the L2 cache"),
        "dcache_miss": subtract_costs("memory/l2", "memory/l1", "added by the L2 cache"),
        "l2_miss": subtract_costs(
            "memory/l3/conflicting", "memory/l3/baseline", "added by the L3 cache"
        ),
        "l3_miss": combine_costs(
            {"memory/dram": 1, "memory/l2": -1}
            | {"memory/l3/conflicting": -1, "memory/l3/baseline": 1},
            "added by DRAM",
        ),
        "tlb_miss": subtract_costs(
            "memory/tlb/spread", "memory/tlb/packed", "added by the second-level TLB"
        ),
        "itlb_restart": combine_costs(
            {f"fetch/pages/{PAGE_COUNTS[-1]}": 1, "core/jump/slow": -1}
            | {"memory/tlb/spread": -1, "memory/tlb/packed": 1},
            "added by an iTLB miss, beyond tlb_miss_cycles",
        ),
        "page_walk": combine_costs(
            {"memory/walk/spread": 1, "memory/walk/packed": -1}
            | {"memory/tlb/spread": -1, "memory/tlb/packed": 1},
            "added by a page walk",
        ),
        "iret": _convert_cost(
            measurements.compute_call_overhead("iret"), "added to a call by iret"
        ),
        "fence": _convert_cost(
            measurements.compute_call_overhead("lfence"), "added to a call by lfence"
        ),
        "atomic": get_cost("core/locked", "a locked addition"),
        "rep_start": combine_costs(
            {short_copy: long / (long - short), long_copy: -short / (long - short)},
            "rep movsb, minus its bytes",
        ),
        "rep_byte": combine_costs(
            {long_copy: 1 / (long - short), short_copy: -1 / (long - short)}, "a byte of rep movsb"
        ),
    }
    if ibpb := barrier.get_barrier_cost(measurements):
        costs["ibpb"] = _convert_cost(ibpb, "added to a context switch by IBPB")
    if not structures.compute_l3_latency(measurements):
        reason = "L3's latency was not clearly between those of L2 and DRAM"
        costs["l2_miss"] = costs["l3_miss"] = Setting(None, reason)
    return {f"{name}_cycles": setting for name, setting in costs.items()}


def compute_settings(measurements: Measurements) -> dict[str, Setting]:
    """Return the keys of a CPU profile that user mode can measure on some CPUs."""
    return {
        "frequency_ghz": Setting(round(measurements.ghz, 2), "a chain of additions"),
        **_compute_cache_sizes(measurements),
        **_compute_sizes(measurements),
        **_compute_costs(measurements),
    }


def list_unmeasured_keys(measurements: Measurements) -> dict[str, str]:
    """Return the reason for each key whose measurement failed."""
    settings = compute_settings(measurements)
    return {key: reason for key, (value, reason) in settings.items() if value is None}


def get_parent_cpu_profile(measurements: Measurements) -> str:
    """Return the name of the built-in CPU profile that supplies the remaining keys."""
    return "zen3" if measurements.host_cpu.is_amd else "skylake"


def _format_setting(key: str, setting: Setting) -> str:
    if setting.value is None:
        return f"# {key} could not be measured: {setting.source}"
    return f"{f'{key} = {json.dumps(setting.value)}':34}# {setting.source}"


def format_cpu_profile(measurements: Measurements) -> str:
    description = make_printable(f"{measurements.host_cpu.name}, measured")
    lines = [
        "# Written by `jumpswitch native`. Omitted keys were not measured.",
        f'extends = "{get_parent_cpu_profile(measurements)}"',
        f"description = {json.dumps(description, ensure_ascii=False)}",
        "",
        *(_format_setting(key, setting) for key, setting in compute_settings(measurements).items()),
    ]
    return "\n".join(lines) + "\n"
