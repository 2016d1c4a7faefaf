"""Tables of how each speedup varies across CPU profiles."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from jumpswitch.analysis import cpu_profiles, names
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.table import Entry, Table
from jumpswitch.report.tables import speedups

_NOTE = (
    "Percent, in the first repetition, which was replayed on every CPU profile. A question "
    "mark: too small to tell from zero. The CPU profiles are partly assumed, so their range shows "
    "how sensitive an estimate is, and is not a bound for any real CPU."
)


def _summarise_ranges(testbeds: Sequence[Testbed]) -> list[str]:
    ranges = cpu_profiles.compute_speedup_ranges(testbeds)
    widths = 100 * (ranges["maximum"] - ranges["minimum"])
    widest = ranges.iloc[int(widths.argmax())]
    sign_changes = [
        f"{row.workload} on {names.get_label(str(row.config))}"
        for row in ranges[ranges["changes_sign"]].itertuples()
    ]
    return [
        f"Between CPU profiles, the median speedup varies by {widths.median():.1f} points. "
        f"That of {widest['workload']} on {names.get_label(widest['config'])} varies most: "
        f"from {widest['minimum']:+z.1%} to {widest['maximum']:+z.1%}.",
        f"A gain on one CPU profile is a loss on another for {', '.join(sign_changes)}."
        if sign_changes
        else "No gain on one CPU profile is a loss on another, except where marked.",
    ]


def _interleave_tables(testbeds: Sequence[Testbed], tables: Sequence[Table]) -> Table:
    """Merge one speedup table per testbed into a table with a row for each workload and CPU."""
    first, cpus = tables[0], [testbed.cpu for testbed in testbeds]
    rows = [
        [name, Entry(cpu), *entries]
        for workload_rows in zip(*(table.rows for table in tables), strict=True)
        for cpu, (name, *entries) in zip(cpus, workload_rows, strict=True)
    ]
    title = first.title.replace(testbeds[0].title, replace(testbeds[0], cpu=", ".join(cpus)).title)
    header = [first.header[0], "CPU", *first.header[1:]]
    return Table(title, header, rows, _NOTE, key_column_count=2)


def build_tables(testbed: Testbed, samples: pd.DataFrame) -> list[Table]:
    """Return a table for each suite, or none if `samples` has no replay of `testbed`."""
    testbeds = cpu_profiles.build_replay_testbeds(testbed, samples)
    tables_by_suite = zip(*map(speedups, testbeds), strict=True)
    tables = [_interleave_tables(testbeds, suite_tables) for suite_tables in tables_by_suite]
    return [replace(tables[0], summary=_summarise_ranges(testbeds)), *tables[1:]] if tables else []
