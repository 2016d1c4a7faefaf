"""The tables of speedups, times and counters."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from jumpswitch.analysis import names
from jumpswitch.analysis.pairing import CASE_COLUMNS, SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render import numbers
from jumpswitch.render.table import MISSING, Entry, Table, format_optional, pivot_entries
from jumpswitch.report.counters import CounterSelection
from jumpswitch.report.counters import build_tables as build_counter_tables
from jumpswitch.report.metric_titles import COUNTERS
from jumpswitch.studies import sort_configs
from jumpswitch.studies.speedup_entries import format_verdict_entry, format_verdict_legend

__all__ = ["COUNTERS", "counters", "engines", "speedups", "times"]


def speedups(testbed: Testbed) -> list[Table]:
    """Return a table of speedups for each suite and baseline. Sweeps have separate tables."""
    workload_rows, mean_rows = (
        frame.assign(entry=_format_speedups(frame), is_swept=frame["params"] != "")
        for frame in (testbed.speedups, testbed.geometric_means)
    )
    rows = pd.concat([workload_rows, mean_rows.assign(workload="geomean")], ignore_index=True)
    rows = rows.iloc[pd.factorize(rows["params"])[0].argsort(kind="stable")]
    rows["suite_index"] = rows["suite"].map(names.list_suites().index)
    # A secondary baseline is itself compared with another baseline.
    rows["is_secondary"] = rows["baseline"].map(testbed.get_baseline) != rows["baseline"]
    groups = rows.groupby(["is_swept", "is_secondary", "baseline", "suite_index"])
    return [_build_suite_table(testbed, group) for _, group in groups]


def _build_suite_table(testbed: Testbed, results: pd.DataFrame) -> Table:
    suite, baseline = results.iloc[0][["suite", "baseline"]]
    results = results.assign(
        name=list(map(_format_short_case, results["workload"], results["params"], strict=True))
    )
    header, rows = _pivot_results(testbed, results)
    base_seconds = results.groupby("name", sort=False)["base_seconds"].first()
    for row, seconds in zip(rows, base_seconds, strict=True):
        row.append(format_optional(seconds, numbers.format_duration))

    note = format_verdict_legend(testbed)
    if floors := [f"{floor:.1%}" for floor in sorted(results["floor"].dropna())]:
        floor_range = " to ".join(dict.fromkeys([floors[0], floors[-1]]))
        note += f" The intervals include a noise floor of {floor_range}."
    # A narrow terminal omits layout controls and secondary baselines, unless nothing else remains.
    relations = testbed.relations
    auxiliary = {*relations.layout_controls, *relations.baselines.values()} & set(results["config"])
    return Table(
        f"{suite}: speedup over {testbed.get_label(baseline)}, {testbed.title}",
        ["workload", *header, f"{testbed.get_label(baseline)} per op"],
        rows,
        note,
        optional_column_count=1 + (len(auxiliary) if len(auxiliary) < len(header) else 0),
    )


def times(testbed: Testbed) -> list[Table]:
    """Return the table of times per operation, unless `testbed` has none."""
    timings = testbed.timings
    if timings.empty:
        return []
    entries = map(_format_time, timings["seconds"], timings["deviation"], timings["n"], strict=True)
    results = _add_case_names(timings).assign(entry=_make_entry_column(entries, timings))
    header, rows = _pivot_results(testbed, results)
    note = "Geometric mean, ± the standard deviation, and the number of repetitions."
    return [Table(f"Time per operation, {testbed.title}", ["workload", *header], rows, note)]


def counters(
    testbed: Testbed,
    *,
    workloads: Sequence[str] = (),
    configs: Sequence[str] = (),
    metrics: Sequence[str] = (),
    scope: str = "total",
    changes: bool = False,
) -> list[Table]:
    """Return counters per operation and their ratios, with a column for each configuration.

    Empty `workloads` or `configs` select all, and empty `metrics` select the defaults. There is a
    table for each metric, or one for each workload if that gives fewer tables. With `changes`, or
    with two configurations, more columns have the changes from the first of `configs`, or else from
    each baseline.
    """
    selection = CounterSelection(workloads, configs, metrics, scope, changes)
    return build_counter_tables(testbed, selection)


def engines(testbeds: Sequence[Testbed]) -> list[Table]:
    """Return a table for each suite, of the sample groups that two or more engines ran."""
    if not testbeds:
        return []
    tagged_testbeds = dict(zip(_list_engine_tags(testbeds), testbeds, strict=True))
    columns = {
        (quantity, tag): entries
        for tag, testbed in tagged_testbeds.items()
        for quantity, entries in _format_quantities(testbed)
    }
    groups = pd.concat(
        testbed.timings[SAMPLE_GROUP_COLUMNS].assign(engine=testbed.engine) for testbed in testbeds
    )
    engine_counts = groups.groupby(SAMPLE_GROUP_COLUMNS)["engine"].transform("nunique")
    shared = groups[engine_counts > 1].drop_duplicates(SAMPLE_GROUP_COLUMNS)

    quantities = ["speedup", "cycles", "rsb_misses", "retpolines"]
    if any(testbed.kind == "measured" and "cycles" in testbed.counters() for testbed in testbeds):
        quantities += ["instructions", "indirect_misses", "branch_misses"]

    legend = "; ".join(f"{tag}: {testbed.title}" for tag, testbed in tagged_testbeds.items())
    note = f"{legend}. Counts are per operation. {format_verdict_legend(testbeds[0])}"
    tables = []
    for suite, suite_rows in shared.groupby(shared["workload"].map(names.get_suite), sort=False):
        keys = [
            (str(workload), str(params), config)
            for (workload, params), case_rows in suite_rows.groupby(CASE_COLUMNS, sort=False)
            for config in sort_configs(case_rows["config"])
        ]
        nonempty_columns = [
            (quantity, tag)
            for quantity in quantities
            for tag in tagged_testbeds
            if not columns.get((quantity, tag), {}).keys().isdisjoint(keys)
        ]
        rows = [
            [Entry(_format_short_case(*key[:2])), Entry(testbeds[0].get_label(key[2]))]
            + [columns[column].get(key, MISSING) for column in nonempty_columns]
            for key in keys
        ]
        headings = (f"{quantity} ({tag})" for quantity, tag in nonempty_columns)
        header = ["workload", "configuration", *headings]
        tables.append(
            Table(f"{suite}: the engines side by side", header, rows, note, key_column_count=2)
        )
    return tables


def _list_engine_tags(testbeds: Sequence[Testbed]) -> list[str]:
    """Return the engines' names, numbered where one engine ran on several CPUs or hosts."""
    engine_names = [testbed.engine for testbed in testbeds]
    return [
        engine if engine_names.count(engine) == 1 else f"{engine} {number}"
        for number, engine in enumerate(engine_names, 1)
    ]


def _format_quantities(testbed: Testbed) -> Iterator[tuple[str, Mapping[object, Entry]]]:
    """Yield "speedup" and each metric, with its entries by sample group."""
    speedup_entries = _format_speedups(testbed.speedups.set_index(SAMPLE_GROUP_COLUMNS))
    yield "speedup", dict(speedup_entries.items())
    for column, values in testbed.counters().set_index(SAMPLE_GROUP_COLUMNS).items():
        metric = str(column)
        entries = {key: _format_counter(metric, value) for key, value in values.dropna().items()}
        yield metric, entries


def _pivot_results(testbed: Testbed, results: pd.DataFrame) -> tuple[list[str], list[list[Entry]]]:
    """Return a header, and a row for each `name` with its `entry` for each configuration."""
    configs = sort_configs(results["config"])
    rows = pivot_entries(results["name"], results["config"], results["entry"], configs)
    return list(map(testbed.get_label, configs)), rows


def _format_speedups(results: pd.DataFrame) -> pd.Series:
    return _make_entry_column(map(format_verdict_entry, results.to_dict("records")), results)


def _format_time(seconds: float, deviation: float, repetition_count: int) -> Entry:
    spread = f" ±{deviation:.1%}" if repetition_count > 1 else ""
    return Entry(f"{numbers.format_duration(seconds)}{spread} ({repetition_count})")


def _format_counter(metric: str, value: float) -> Entry:
    formatter = numbers.format_duration if metric.endswith("seconds") else numbers.format_amount
    return Entry(formatter(value))


def _make_entry_column(entries: Iterable[Entry], frame: pd.DataFrame) -> pd.Series:
    return pd.Series(list(entries), index=frame.index, dtype=object)


def _add_case_names(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(
        name=list(map(names.format_case, rows["workload"], rows["params"], strict=True))
    )


def _format_short_case(workload: str, params: str) -> str:
    return names.format_case(names.strip_suite(workload), params)
