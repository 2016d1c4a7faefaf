"""Compute a run's result for each of the paper's claims."""

import functools
import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jumpswitch.analysis import intervals, names
from jumpswitch.analysis.claims import ClaimSet, Finding
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.definitions.schema import Definition, read_toml
from jumpswitch.definitions.workload import select_workloads
from jumpswitch.studies.paper import configs, promotion, relearning
from jumpswitch.studies.paper.claims import Measure, PaperClaim
from jumpswitch.studies.paper.relearning import TimeSeries

_ESTIMATE_COLUMNS = ["speedup", "low", "high"]


class _ClaimsFile(Definition):
    source: str
    experiments: tuple[str, ...]
    claims: tuple[PaperClaim, ...]


@functools.cache
def load_claims() -> ClaimSet[PaperClaim]:
    path = Path(__file__).with_name("claims.toml")
    content = _ClaimsFile.parse(read_toml(path), path)
    return ClaimSet(
        content.source, configs.BASE, content.claims, evaluate_claim, content.experiments
    )


@functools.lru_cache(maxsize=64)
def evaluate_claim(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    """Return the result for `claim`, or None if `testbed` has no samples for it."""
    return _EVALUATORS[claim.measure](claim, testbed)


def list_figure_claims(figure_number: int, testbed: Testbed) -> list[PaperClaim]:
    """Return the claims about a figure, if `testbed` reproduces the paper and has their data."""
    claim_set = load_claims()
    return [
        claim
        for claim in claim_set.claims
        if claim.figure == figure_number and claim_set.applies_to(testbed)
        if (finding := evaluate_claim(claim, testbed)) and finding.is_complete
    ]


def _list_workloads(claim: PaperClaim) -> list[str]:
    return [workload.name for workload in select_workloads(claim.workloads)]


def _select_rows(claim: PaperClaim, frame: pd.DataFrame, config: str) -> pd.DataFrame:
    is_unswept = (frame["config"] == config) & (frame["params"] == "")
    return frame[is_unswept & frame["workload"].isin(_list_workloads(claim))]


@functools.lru_cache(maxsize=16)
def _compute_speedups(testbed: Testbed, baseline: str) -> pd.DataFrame:
    return testbed.over(baseline)


def select_speedups(claim: PaperClaim, testbed: Testbed) -> pd.DataFrame:
    return _select_rows(claim, _compute_speedups(testbed, claim.baseline), claim.config)


def _describe_coverage(claim: PaperClaim, workload_count: int) -> tuple[str, bool]:
    """Return `workload_count` as text, and whether it covers all of the claim's workloads."""
    expected_count = len(_list_workloads(claim))
    is_complete = workload_count == expected_count
    return f"{workload_count}" + ("" if is_complete else f" of {expected_count}"), is_complete


def _make_gain_finding(
    claim: PaperClaim, row: pd.Series, subject: str, is_complete: bool
) -> Finding:
    value, low, high = 100 * row[_ESTIMATE_COLUMNS]
    basis = f"{names.get_label(claim.config)} over {names.get_label(claim.baseline)}, {subject}"
    return Finding(value, low, high, basis, is_complete)


def _evaluate_best_gain(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    if (speedups := select_speedups(claim, testbed)).empty:
        return None
    best = speedups.sort_values("speedup").iloc[-1]
    coverage, is_complete = _describe_coverage(claim, len(speedups))
    suffix = "" if coverage == "1" else f" (largest of {coverage})"
    return _make_gain_finding(claim, best, best["workload"] + suffix, is_complete)


def _evaluate_mean_gain(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    if len(speedups := select_speedups(claim, testbed)) < 2:
        return _evaluate_best_gain(claim, testbed)
    coverage, is_complete = _describe_coverage(claim, len(speedups))
    pairs = _select_rows(claim, testbed.pair_times(claim.baseline), claim.config)
    mean = testbed.estimator.compute_geometric_means(pairs).iloc[0]
    return _make_gain_finding(claim, mean, f"geometric mean of {coverage}", is_complete)


def _evaluate_time_saved(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    if (speedups := select_speedups(claim, testbed)).empty:
        return None
    row = speedups.iloc[0]
    value, low, high = 1e9 * row["base_seconds"] * (1 - 1 / (1 + row[_ESTIMATE_COLUMNS]))
    return Finding(value, low, high, row["workload"])


def _evaluate_retpoline_cycles(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    counters = testbed.counters()
    if not {"cycles", "retpolines"} <= set(counters.columns):
        return None
    before, after = (
        _select_rows(claim, counters, config).set_index("workload")[["cycles", "retpolines"]]
        for config in (claim.baseline, claim.config)
    )
    savings = (before - after).dropna()
    if (savings := savings[savings["retpolines"] > 0]).empty:
        return None
    coverage, is_complete = _describe_coverage(claim, len(savings))
    cycles = (savings["cycles"] / savings["retpolines"]).median()
    basis = f"cycles that {claim.config} saves for each retpoline removed, median of {coverage}"
    return Finding(cycles, math.nan, math.nan, basis, is_complete=is_complete)


def _summarise_repetitions(
    claim: PaperClaim, testbed: Testbed, compute_values: Callable[[TimeSeries], pd.Series]
) -> tuple[float, float, float] | None:
    """Return the mean and bounds of a value that each repetition of a time series gives."""
    series_by_group = {
        (series.workload, series.params, series.config): series
        for series in relearning.list_time_series(testbed)
    }
    series = series_by_group.get((claim.workloads[0], "", claim.config))
    if series is None or (values := compute_values(series)).empty:
        return None
    frame = pd.DataFrame({"group": 0, "value": values})
    row = intervals.summarise_groups(frame, ["group"], "value").iloc[0]
    return row["mean"], row["mean"] - row["margin"], row["mean"] + row["margin"]


def _evaluate_relearning_gain(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    if (logs := _summarise_repetitions(claim, testbed, TimeSeries.compute_log_gains)) is None:
        return None
    value, low, high = 100 * np.expm1(logs)
    basis = "steady-state throughput after relearning over that before"
    return Finding(value, low, high, basis)


def _evaluate_repatched_share(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    estimate = _summarise_repetitions(
        claim, testbed, lambda series: 100 * series.compute_repatched_shares(claim.x)
    )
    return estimate and Finding(*estimate, f"patched sites after {claim.x} s over those before")


def _evaluate_curves(claim: PaperClaim, curves: pd.DataFrame) -> Finding | None:
    points = curves[(curves["x"] == claim.x) & curves["workload"].isin(_list_workloads(claim))]
    if points.empty:
        return None
    coverage, is_complete = _describe_coverage(claim, len(points))
    value = 100 * points["mean"].mean()
    sums = points[["variance", "weight"]].sum(skipna=False).to_frame().T
    margin = 100 * intervals.compute_margin(sums).iloc[0] / len(points)
    basis = f"mean of {coverage}"
    return Finding(value, value - margin, value + margin, basis, is_complete=is_complete)


def _evaluate_target_share(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    return _evaluate_curves(claim, promotion.compute_target_shares(testbed))


def _evaluate_hit_rate(claim: PaperClaim, testbed: Testbed) -> Finding | None:
    return _evaluate_curves(claim, promotion.compute_hit_rates(testbed))


_EVALUATORS: Mapping[Measure, Callable[[PaperClaim, Testbed], Finding | None]] = {
    "best-gain": _evaluate_best_gain,
    "mean-gain": _evaluate_mean_gain,
    "time-saved": _evaluate_time_saved,
    "retpoline-cycles": _evaluate_retpoline_cycles,
    "relearning-gain": _evaluate_relearning_gain,
    "repatched": _evaluate_repatched_share,
    "target-share": _evaluate_target_share,
    "hit-rate": _evaluate_hit_rate,
}
