"""The speedup of JumpSwitches on each stock kernel, and where that kernel executes retpolines."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from jumpswitch.analysis.sites import find_recording_testbed
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.definitions.linux_versions import load_linux_versions
from jumpswitch.elf.symbols import CLONE_SUFFIX
from jumpswitch.render import numbers
from jumpswitch.render.table import MISSING, Entry, Table, format_optional
from jumpswitch.sites.table import read_table
from jumpswitch.store import Run
from jumpswitch.studies.base import Section, Study
from jumpswitch.studies.speedup_entries import format_verdict_entry, format_verdict_legend

FUNCTION_LIMIT = 15


class VersionConfigurations(NamedTuple):
    """The names of the configurations for one Linux version."""

    linux: str
    stock: str
    jumpswitch: str
    unsafe: str


def find_versions(testbed: Testbed) -> Iterator[VersionConfigurations]:
    """Yield each version for which both the stock and the JumpSwitch kernel have times."""
    timed_configs = set(testbed.timings["config"])
    for linux in load_linux_versions():
        version = VersionConfigurations(
            linux, f"stock-{linux}", f"jumpswitch-{linux}", f"unsafe-{linux}"
        )
        if {version.stock, version.jumpswitch} <= timed_configs:
            yield version


def _select_unswept(rows: pd.DataFrame, config: str) -> pd.DataFrame:
    return rows[(rows["config"] == config) & (rows["params"] == "")].set_index("workload")


def compute_gains(testbed: Testbed, version: VersionConfigurations) -> pd.DataFrame:
    """Return the speedup of JumpSwitches by workload, with the columns of `Testbed.over`.

    `retpolines` is the stock kernel's count, `removed` is the fraction that JumpSwitches remove,
    and `unsafe` is the speedup of the kernel without retpolines.
    """
    speedups = testbed.over(version.stock)
    counts = testbed.counters().reindex(columns=["workload", "params", "config", "retpolines"])
    before, after = (
        _select_unswept(counts, config)["retpolines"]
        for config in (version.stock, version.jumpswitch)
    )
    return _select_unswept(speedups, version.jumpswitch).assign(
        retpolines=before,
        removed=1 - after / before.where(before > 0),
        unsafe=_select_unswept(speedups, version.unsafe)["speedup"],
    )


def rank_functions(sites: pd.DataFrame, version: VersionConfigurations) -> pd.DataFrame:
    """Return each `function` and `file` with its `share` of the stock kernel's retpolines.

    Workloads have equal weights. `remaining` is the fraction of the share that JumpSwitches do not
    remove, and `target` is the function's most frequent target.
    """
    rows = sites[(sites["via"] == "retpoline") & (sites["scope"] == "total")]
    rows = rows[rows["params"] == ""].assign(
        function=rows["function"].str.replace(CLONE_SUFFIX, "", regex=True),
        share=rows["branches"] / rows["ops"],
    )
    stock_totals = rows[rows["config"] == version.stock].groupby("workload")["share"].sum()
    rows["share"] /= rows["workload"].map(stock_totals).astype(float) * len(stock_totals)

    def sum_shares(config: str, *extra_keys: str) -> pd.Series[float]:
        keys = ["function", "file", *extra_keys]
        return rows[rows["config"] == config].groupby(keys)["share"].sum()

    targets = sum_shares(version.stock, "target").sort_values(ascending=False).reset_index("target")
    functions = sum_shares(version.stock).to_frame()
    remaining_shares = sum_shares(version.jumpswitch).reindex(functions.index, fill_value=0)
    return (
        functions.assign(
            remaining=remaining_shares / functions["share"],
            target=targets[~targets.index.duplicated()]["target"],
        )
        .sort_values("share", ascending=False)
        .reset_index()
    )


def _build_gain_table(testbed: Testbed, version: VersionConfigurations) -> Table:
    rows = [
        [
            Entry(str(workload)),
            format_optional(row["retpolines"], numbers.format_amount),
            format_optional(row["removed"], "{:.2%}".format),
            format_verdict_entry(row),
            format_optional(100 * row["unsafe"], "{:+z.1f}".format),
        ]
        for workload, row in compute_gains(testbed, version).iterrows()
    ]
    return Table(
        f"JumpSwitches on Linux {version.linux}, {testbed.title}",
        ["workload", "stock's retpolines per op", "removed", "speedup", "unsafe's speedup"],
        rows,
        f"The baseline is stock. {format_verdict_legend(testbed)}",
    )


def _build_function_table(sites: pd.DataFrame, version: VersionConfigurations) -> Table:
    functions = rank_functions(sites, version)
    rows = [
        [
            Entry(f"{row['share']:.1%}"),
            Entry(f"{row['remaining']:.1%}"),
            Entry(f"{row['function']}  {row['file']}  -> {row['target']}"),
        ]
        for _, row in functions.head(FUNCTION_LIMIT).iterrows()
    ]
    if not (omitted := functions[FUNCTION_LIMIT:]).empty:
        omitted_share = Entry(f"{omitted['share'].sum():.1%}")
        rows.append([omitted_share, MISSING, Entry(f"{len(omitted)} others")])
    return Table(
        f"Where stock Linux {version.linux} still executes retpolines, counted by the model",
        ["share", "remaining", "function, the file of its branch, and the most frequent target"],
        rows,
        "The share is the mean over the workloads. Remaining: the part of it that JumpSwitches "
        "do not remove.",
        key_column_count=0,
        prose_columns=[2],
    )


def build_tables(testbed: Testbed, run: Run) -> Iterator[Table]:
    versions = list(find_versions(testbed))
    yield from (_build_gain_table(testbed, version) for version in versions)
    if not versions or not find_recording_testbed(run, [testbed]):
        return
    if (sites := read_table(run.directory)) is not None:
        yield from (_build_function_table(sites, version) for version in versions)


STUDY = Study(section=Section("modern", "Stock kernels", 40), build_tables=build_tables)
