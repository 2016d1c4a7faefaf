"""Format the results of the microbenchmarks as tables."""

from collections import defaultdict
from collections.abc import Iterator

from jumpswitch.native import barrier, calibration, published, structures
from jumpswitch.native.branch_benchmarks import (
    CALLS,
    CALLS_WITHOUT_SWITCH,
    CHAIN_LENGTHS,
    DEFAULT_CHAIN_LENGTH,
    DISPATCH_SHAPES,
    PATTERNS,
    TARGET_COUNTS,
)
from jumpswitch.native.measure import Measurements
from jumpswitch.native.trials import Median
from jumpswitch.render.table import MISSING, Entry, Table

CHAIN_LABELS = {
    "alone": "alone",
    "beside": f"beside {DEFAULT_CHAIN_LENGTH} adds",
    "before": f"after {DEFAULT_CHAIN_LENGTH} adds",
}


def format_median(median: Median) -> Entry:
    margin = max(median.high - median.value, median.value - median.low)
    return Entry(f"{median.value:z.1f} ±{margin:.1f}")


def _format_published(call: str) -> Entry:
    by_source = defaultdict(list)
    for result in published.RESULTS:
        if result.call == call:
            by_source[result.source].append(result.added_cycles)
    texts = (
        f"{source} {'-'.join(map(str, sorted({min(added_cycles), max(added_cycles)})))}"
        for source, added_cycles in by_source.items()
    )
    return Entry(", ".join(texts)) if by_source else MISSING


def _build_call_table(measurements: Measurements) -> Table:
    return Table(
        f"Cycles for a call and its return, {measurements.title}",
        ["call", *CHAIN_LABELS.values()],
        [
            [
                Entry(call),
                *(
                    format_median(measurements.cycles[f"call/{call}/{chain_case}"])
                    for chain_case in CHAIN_LABELS
                ),
            ]
            for call in CALLS
        ],
        "Medians with 95% intervals, for one pass of a loop. A chain of dependent additions runs "
        "beside the call, or computes its target.",
    )


def _build_overhead_table(measurements: Measurements) -> Table:
    defences = [call for call in CALLS if call not in ("direct", "indirect")]
    return Table(
        "Cycles that each defence adds to an indirect call",
        ["call", "measured", "published"],
        [
            [
                Entry(call),
                format_median(measurements.compute_call_overhead(call)),
                _format_published(call),
            ]
            for call in defences
        ],
        published.SOURCES_NOTE,
        prose_columns=[2],
    )


def _build_overlap_table(measurements: Measurements) -> Table:
    def format_row(call: str, case: str) -> Iterator[Entry]:
        return (
            format_median(measurements.cycles[f"overlap/{call}/{case}/{length}"])
            for length in CHAIN_LENGTHS
        )

    return Table(
        "Cycles for a call, by the length of the chain",
        ["call", "chain", *map(str, CHAIN_LENGTHS)],
        [
            [Entry(name), Entry(case), *format_row(call, case)]
            for case in ("beside", "before")
            for name, call in CALLS_WITHOUT_SWITCH.items()
        ],
        key_column_count=2,
    )


def _build_dispatch_table(measurements: Measurements, pattern: str, chain_case: str) -> Table:
    def format_row(count: int) -> Iterator[Entry]:
        keys = (f"dispatch/{shape}/{pattern}-{chain_case}/{count}" for shape in DISPATCH_SHAPES)
        return (format_median(measurements.cycles[key]) for key in keys)

    return Table(
        f"Cycles for a call to {pattern} targets, {CHAIN_LABELS[chain_case]}",
        ["targets", *DISPATCH_SHAPES],
        [[Entry(str(count)), *format_row(count)] for count in TARGET_COUNTS],
    )


def _build_predictor_table(measurements: Measurements) -> Table:
    stack = structures.infer_return_stack(measurements)
    rows = {
        "Depth of the RSB": Entry(str(stack.entry_count) if stack else "not measurable"),
        "Cycles lost to a mispredicted direction": format_median(
            structures.compute_direction_penalty(measurements)
        ),
        "Cycles lost to a mispredicted target": format_median(
            calibration.compute_target_penalty(measurements)
        ),
    }
    if ibpb := barrier.get_barrier_cost(measurements):
        rows["Cycles that an IBPB adds to a context switch"] = format_median(ibpb)
    return Table(
        "The predictor", ["", "measured"], [[Entry(name), value] for name, value in rows.items()]
    )


def build_tables(measurements: Measurements) -> list[Table]:
    dispatch_tables = (
        _build_dispatch_table(measurements, pattern, chain_case)
        for chain_case in ("alone", "beside")
        for pattern in PATTERNS
    )
    return [
        _build_call_table(measurements),
        _build_overhead_table(measurements),
        _build_overlap_table(measurements),
        *dispatch_tables,
        _build_predictor_table(measurements),
    ]
