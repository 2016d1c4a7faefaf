"""How much of the overhead of retpolines and return thunks remains with JumpSwitches or PIBE."""

from collections.abc import Iterator

import pandas as pd

from jumpswitch.analysis.intervals import summarise_groups
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.table import MISSING, Entry, Table
from jumpswitch.store import Run
from jumpswitch.studies.base import Section, Study

UNDEFENDED_BY_DEFENDED = {"safe-ret": "safe-ret-off", "lto-thunks": "lto-bare"}


def compute_overheads(testbed: Testbed, defended: str) -> pd.DataFrame:
    """Return the time over that of the undefended kernel, in percent, in each repetition.

    The columns are `defended`, and then the other configurations that share its baseline.
    """
    undefended = UNDEFENDED_BY_DEFENDED[defended]
    cells = testbed.per_op.query("params == '' and scope == 'total'")
    times = cells.pivot_table("seconds", ["workload", "repetition"], "config", sort=False)
    optimized = [
        name
        for name in map(str, times)
        if name not in (defended, undefended)
        and testbed.get_baseline(name) == testbed.get_baseline(defended)
    ]
    return 100 * (times[[defended, *optimized]].div(times[undefended], axis=0) - 1)


def compute_removed_shares(overheads: pd.DataFrame) -> pd.DataFrame:
    """Return the percentage of the first column's overhead that each other column avoids."""
    defended = overheads.iloc[:, 0]
    return 100 * (1 - overheads.iloc[:, 1:].div(defended.where(defended > 0), axis=0))


def format_means(values: pd.DataFrame) -> dict[tuple[str, str], str]:
    """Return the mean over the repetitions and its interval, by workload and configuration."""
    rows = values.melt(ignore_index=False, var_name="config").reset_index()
    means = summarise_groups(rows, ["workload", "config"], "value")
    return {
        (row["workload"], row["config"]): f"{row['mean']:z.1f}"
        + (f" ±{row['margin']:.1f}" if pd.notna(row["margin"]) else "")
        for _, row in means.iterrows()
    }


def _build_table(title: str, values: pd.DataFrame, note: str) -> Table:
    entries = {key: Entry(text) for key, text in format_means(values).items()}
    rows = [
        [Entry(workload), *(entries.get((workload, name), MISSING) for name in values.columns)]
        for workload in values.index.unique("workload")
    ]
    return Table(title, ["workload", *values.columns], rows, note)


def build_tables(testbed: Testbed, run: Run) -> Iterator[Table]:
    for defended, undefended in UNDEFENDED_BY_DEFENDED.items():
        if not {defended, undefended} <= set(testbed.timings["config"]):
            continue
        overheads = compute_overheads(testbed, defended)
        note = "Means of the repetitions, with 95% intervals."
        yield _build_table(
            f"Overhead over {undefended} in percent, {testbed.title}", overheads, note
        )
        if len(overheads.columns) > 1:
            title = f"Percentage of the overhead of {defended} that is removed, {testbed.title}"
            yield _build_table(title, compute_removed_shares(overheads), note)


STUDY = Study(section=Section("returns", "Returns", 45), build_tables=build_tables)
