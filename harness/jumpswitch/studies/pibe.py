"""The overhead of each defence on lmbench with and without PIBE, and the published overheads."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from jumpswitch.analysis import names, speedup
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render import numbers
from jumpswitch.render.table import MISSING, Entry, Table
from jumpswitch.store import ConfigInfo
from jumpswitch.studies.base import Section, Study

SUITE = "lmbench"
BASELINE, OPTIMISED_BASELINE, RETPOLINES = "lto", "pibe-lto", "lto-retpolines"
# These two are trained on nginx and measured on lmbench.
MISTRAINED, MISTRAINED_WITH_JUMPSWITCHES = "pibe-retpolines-nginx", "pibe-jumpswitch-nginx"
JUMPSWITCH_COMPARISON = (
    *(RETPOLINES, "lto-jumpswitch", "pibe-retpolines", "pibe-jumpswitch"),
    *(MISTRAINED, MISTRAINED_WITH_JUMPSWITCHES),
)

_NOTE = "Overheads are in percent of the time, ± the 95% confidence interval."


class Defence(NamedTuple):
    title: str
    unoptimised_config: str
    pibe_config: str
    published_unoptimised_overhead: float
    published_pibe_overhead: float


# Geometric means on an i7-8700K, from the data of Duta, van der Kouwe, Bos and Giuffrida.
DEFENCES = (
    Defence("Retpolines", RETPOLINES, "pibe-retpolines", 0.202, 0.013),
    Defence("Return retpolines", "lto-returns", "pibe-returns", 0.634, 0.037),
    Defence("LVI fences", "lto-lvi", "pibe-lvi", 0.619, 0.018),
    Defence("All three", "hardened", "pibe-hardened", 1.491, 0.106),
    Defence("All three, wrong PGO profile", "hardened", "pibe-hardened-nginx", 1.491, 0.225),
)


def _select_suite(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["workload"].map(names.get_suite) == SUITE) & (rows["params"] == "")]


def compute_overheads(testbed: Testbed, baseline: str) -> pd.DataFrame:
    """Return each configuration's mean `overhead` over `baseline`, with `low` and `high` bounds."""
    means = testbed.estimator.compute_geometric_means(_select_suite(testbed.pair_times(baseline)))
    return speedup.convert_to_overheads(means.set_index("config"))


def compute_remaining_retpolines(testbed: Testbed) -> pd.Series[float]:
    """Return each configuration's retpolines relative to RETPOLINES', averaged over the tests."""
    rows = _select_suite(testbed.counters())
    if "retpolines" not in rows or RETPOLINES not in set(rows["config"]):
        return pd.Series(dtype=float)
    counts = rows.pivot(index="workload", columns="config", values="retpolines")
    counts = counts[counts[RETPOLINES] > 0]
    return counts.div(counts[RETPOLINES], axis="index").mean(skipna=False).dropna()


def _format_overhead(overheads: pd.DataFrame, config: str) -> Entry:
    if config not in overheads.index:
        return MISSING
    value, low, high = (float(overheads[column][config]) for column in overheads)
    return Entry(numbers.format_speedup(value, low, high))


def _format_reduction(unoptimised: float, optimised: float) -> Entry:
    if unoptimised <= 0:
        return MISSING
    return Entry(f"{unoptimised / optimised:.1f}x" if optimised > 0 else "complete")


def _build_defence_table(
    testbed: Testbed, overheads: pd.DataFrame, configs: Mapping[str, ConfigInfo]
) -> Table:
    means, over_optimised = overheads["overhead"], compute_overheads(testbed, OPTIMISED_BASELINE)
    same_kernel_configs = [
        name
        for name in over_optimised.index
        if configs[name].kernel == configs[OPTIMISED_BASELINE].kernel
    ]
    rows = [
        [
            Entry(title),
            _format_overhead(overheads, unoptimised),
            _format_overhead(overheads, optimised),
            _format_reduction(means[unoptimised], means[optimised]),
            *(Entry(f"{100 * overhead:+.1f}") for overhead in published_overheads),
            _format_reduction(*published_overheads),
            _format_overhead(over_optimised.loc[same_kernel_configs], optimised),
        ]
        for title, unoptimised, optimised, *published_overheads in DEFENCES
        if {unoptimised, optimised} <= set(means.index)
    ]
    note = (
        f"{_NOTE} The published values were measured on an i7-8700K, with other lmbench tests. "
        "Their wrong PGO profile is from Apache; this run's is from nginx."
    )
    if OPTIMISED_BASELINE in means:
        note += (
            f" With no defence, PIBE changes the time by {means[OPTIMISED_BASELINE]:+.1%}, which "
            "offsets as much overhead. The last column excludes that, where the binary is the same."
        )
    return Table(
        f"lmbench: mean overhead over {BASELINE}, {testbed.title}",
        [
            *("defence", "no PIBE", "PIBE", "reduction"),
            *("published: no PIBE", "PIBE", "reduction", f"PIBE over {OPTIMISED_BASELINE}"),
        ],
        rows,
        note,
    )


def _build_budget_table(
    testbed: Testbed, overheads: pd.DataFrame, configs: Mapping[str, ConfigInfo]
) -> Table:
    baseline_bytes = configs[BASELINE].text_bytes
    rows = [
        [
            Entry(name),
            _format_overhead(overheads, name),
            Entry(f"{config.text_bytes / 1024:,.0f}"),
            Entry(f"{config.text_bytes / baseline_bytes - 1:+.1%}"),
            Entry(config.description),
        ]
        for name, config in configs.items()
        if "hardened" in name and name in overheads.index and config.text_bytes and baseline_bytes
    ]
    header = ["configuration", "overhead", "text, KiB", f"over {BASELINE}", "description"]
    return Table(f"Budgets and code size, {testbed.title}", header, rows, _NOTE, prose_columns=[4])


def _build_jumpswitch_table(
    testbed: Testbed, overheads: pd.DataFrame, configs: Mapping[str, ConfigInfo]
) -> Table:
    remaining = compute_remaining_retpolines(testbed)
    rows = [
        [
            Entry(name),
            _format_overhead(overheads, name),
            Entry(f"{remaining[name]:.2%}") if name in remaining else MISSING,
            Entry(configs[name].description),
        ]
        for name in JUMPSWITCH_COMPARISON
        if name in overheads.index
    ]
    summary = []
    if remaining.get(MISTRAINED) and MISTRAINED_WITH_JUMPSWITCHES in remaining:
        ratio = remaining[MISTRAINED_WITH_JUMPSWITCHES] / remaining[MISTRAINED]
        summary.append(
            "With the wrong PGO profile, PIBE and JumpSwitches together leave "
            f"{ratio:.1%} of the retpolines that PIBE alone does."
        )
    return Table(
        f"PIBE and JumpSwitches on one kernel, {testbed.title}",
        ["configuration", "overhead", "remaining retpolines", "description"],
        rows,
        f"{_NOTE} Remaining retpolines are the mean of each test's share of those on {RETPOLINES}.",
        prose_columns=[3],
        summary=summary,
    )


def build_tables(testbed: Testbed, configurations: Iterable[ConfigInfo]) -> Iterator[Table]:
    """Yield the tables, if two or more lmbench tests ran on BASELINE and another configuration."""
    configs = {config.name: config for config in configurations}
    if BASELINE not in configs or (overheads := compute_overheads(testbed, BASELINE)).empty:
        return
    if (defence_table := _build_defence_table(testbed, overheads, configs)).rows:
        yield defence_table
    for build_table in (_build_budget_table, _build_jumpswitch_table):
        if len((table := build_table(testbed, overheads, configs)).rows) > 1:
            yield table


STUDY = Study(
    section=Section("pibe", "PIBE", 20),
    build_tables=lambda testbed, run: build_tables(testbed, run.info.configurations),
)
