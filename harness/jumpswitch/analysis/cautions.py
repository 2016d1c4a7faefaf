"""Detect what makes a testbed's results less reliable, and suggest a remedy."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from jumpswitch.analysis import names
from jumpswitch.analysis.engine_names import format_engine_option
from jumpswitch.analysis.pairing import SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.precision import list_imprecise_pairs
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.definitions.cell import CONCURRENT_METRIC, VCPUS
from jumpswitch.definitions.configuration import load_builtin_configurations

__all__ = ["Caution", "cautions"]

MAX_STABLE_DEVIATION = 0.03
"""The relative standard deviation above which a sample group is unstable."""
MAX_SERIAL_CONCURRENT_SHARE = 0.2
"""The share of cycles outside the busiest vCPU above which a workload counts as parallel."""
MIN_NOISE_FLOOR_DRAWS = 3
MAX_LISTED_CASES = 4

_HOST_NOISE_REMEDY = (
    "Stop other work on the host, select the performance governor, turn turbo and SMT off, "
    "and raise --repeat."
)
_SEED_NOISE_REMEDY = (
    "The result varies with the seed: raise --repeat, or give the workload more operations."
)


class Caution(NamedTuple):
    problem: str
    remedy: str


def cautions(testbed: Testbed) -> Iterator[Caution]:
    """Yield each problem that makes the results of `testbed` less reliable, with its remedy."""
    yield from find_contention(testbed)
    yield from _find_unreliable_times(testbed)
    yield from _find_missing_comparisons(testbed)
    yield from find_imprecise_speedups(testbed)
    yield from _find_weak_noise_floors(testbed)


def find_contention(testbed: Testbed) -> Iterator[Caution]:
    """Yield a caution if the model ran work on several vCPUs, or `vcpus` requested several."""
    counters = testbed.counters()
    if CONCURRENT_METRIC not in counters:
        return
    is_parallel = counters[CONCURRENT_METRIC] > MAX_SERIAL_CONCURRENT_SHARE * counters["cycles"]
    has_vcpus = counters["params"].str.contains(rf"(?:^|;){VCPUS}=(?!1(?:;|$))")
    if not (affected := counters[is_parallel | has_vcpus]).empty:
        option = format_engine_option(lambda spec: spec.kind == "measured")
        yield Caution(
            f"Contention is not modelled in {_format_cases(affected)}: the vCPUs run one at a "
            "time, so a shared lock or cache line costs the same as on one CPU.",
            f"Measure scalability with {option}.",
        )


def find_imprecise_speedups(testbed: Testbed) -> Iterator[Caution]:
    """Yield a caution if the run's budget of added repetitions did not reach its precision."""
    if not testbed.precision:
        return
    groups = [group for group, _, _ in list_imprecise_pairs(testbed, testbed.precision.half_width)]
    if groups:
        cases = _format_cases(pd.DataFrame(groups, columns=SAMPLE_GROUP_COLUMNS))
        yield Caution(
            f"Some intervals of {cases} are wider than the precision.",
            "Pass --precision with a larger --repeat, or give the workload more operations.",
        )


def _find_unreliable_times(testbed: Testbed) -> Iterator[Caution]:
    times = testbed.timings
    if not (unstable := times[times["deviation"] > MAX_STABLE_DEVIATION]).empty:
        details = "; ".join(
            f"{names.format_case(row['workload'], row['params'])} "
            f"on {testbed.get_label(row['config'])} ({row['deviation']:.1%})"
            for _, row in unstable.sort_values("deviation", ascending=False).iterrows()
        )
        yield Caution(
            f"Unstable, with a standard deviation above {MAX_STABLE_DEVIATION:.0%}: {details}.",
            _HOST_NOISE_REMEDY if testbed.kind == "measured" else _SEED_NOISE_REMEDY,
        )

    totals = testbed.samples[testbed.samples["time"].isna()]
    if not (untimed := _exclude_groups(totals.drop_duplicates(SAMPLE_GROUP_COLUMNS), times)).empty:
        yield Caution(
            f"No time per operation for {_format_cases(untimed)}: "
            "ops or seconds is zero or missing.",
            "Check the raw output of those cells.",
        )


def _find_missing_comparisons(testbed: Testbed) -> Iterator[Caution]:
    times, speedups = testbed.timings, testbed.speedups
    # A time series is compared with itself, and needs no baseline.
    is_series = times["workload"].isin(testbed.time_series["workload"])
    is_baseline = times["config"].isin(testbed.relations.baselines.values())
    unmatched = _exclude_groups(times[~is_series & ~is_baseline], speedups)
    for baseline, rows in unmatched.groupby(unmatched["config"].map(testbed.get_baseline)):
        yield Caution(
            f"No speedup for {_format_cases(rows)}: there is no result on {baseline}.",
            f"Add {baseline} to --config, or fix its failed cells.",
        )

    same_params = speedups[speedups["params"] == speedups["base_params"]]
    if not (unrepeated := same_params[same_params["low"].isna()]).empty:
        yield Caution(
            f"No confidence interval for some speedups of {_format_cases(unrepeated)}: "
            "a configuration ran only once.",
            "Use --repeat 3 or more.",
        )


def _find_weak_noise_floors(testbed: Testbed) -> Iterator[Caution]:
    if testbed.includes_layout:
        return
    speedups, relations = testbed.speedups, testbed.relations
    across_kernels = speedups[~speedups["config"].isin(relations.sharing_baseline_kernel)]
    if not (uncontrolled := across_kernels[across_kernels["floor"].isna()]).empty:
        yield Caution(
            f"No noise floor for {_format_cases(uncontrolled)}: "
            "small differences may be due to code layout.",
            _suggest_layout_control(testbed.main_baseline),
        )
    is_control = speedups["config"].isin(list(relations.layout_controls))
    within_noise = speedups[speedups["noise"] & ~is_control]
    if not (undersampled := within_noise[within_noise["draws"] < MIN_NOISE_FLOOR_DRAWS]).empty:
        yield Caution(
            f"The noise floor of {_format_cases(undersampled)} is estimated from under "
            f"{MIN_NOISE_FLOOR_DRAWS} workloads, which makes it wide.",
            "Add more workloads of the same suite to --workload.",
        )


def _suggest_layout_control(baseline: str) -> str:
    for config in load_builtin_configurations().values():
        if config.layout_control_for == baseline:
            return f"Add {baseline} and {config.name} to --config."
    return "By default, the intervals of the model and of `jumpswitch compare` include layout."


def _exclude_groups(rows: pd.DataFrame, excluded: pd.DataFrame) -> pd.DataFrame:
    keys = pd.MultiIndex.from_frame(rows[SAMPLE_GROUP_COLUMNS])
    return rows[~keys.isin(pd.MultiIndex.from_frame(excluded[SAMPLE_GROUP_COLUMNS]))]


def _format_cases(rows: pd.DataFrame) -> str:
    cases = list(
        dict.fromkeys(map(names.format_case, rows["workload"], rows["params"], strict=True))
    )
    omitted_count = len(cases) - MAX_LISTED_CASES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(cases[:MAX_LISTED_CASES]) + suffix
