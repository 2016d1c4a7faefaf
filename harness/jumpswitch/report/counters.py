"""Counters as tables and as JSON."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from jumpswitch.analysis import names
from jumpswitch.analysis.counters import MISS_RATE, MPKI, compute_changes, compute_means
from jumpswitch.analysis.sweeps import abbreviate_params
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render import numbers
from jumpswitch.render.table import Entry, Table, pivot_entries
from jumpswitch.report.metric_titles import DEFAULT_METRICS, get_metric_title, is_ratio
from jumpswitch.studies import sort_configs


@dataclass(frozen=True)
class CounterSelection:
    """The arguments of `tables.counters`, which describes them."""

    workloads: Sequence[str] = ()
    configs: Sequence[str] = ()
    metrics: Sequence[str] = ()
    scope: str = "total"
    changes: bool = False


def _select_rows(rows: pd.DataFrame, selection: CounterSelection) -> pd.DataFrame:
    for column, selected in (("workload", selection.workloads), ("config", selection.configs)):
        rows = rows[rows[column].isin(selected)] if selected else rows
    return rows


def _select_changes(
    testbed: Testbed, selection: CounterSelection, metrics: Sequence[str]
) -> pd.DataFrame:
    baseline = selection.configs[0] if len(selection.configs) > 1 else None
    return _select_rows(compute_changes(testbed, metrics, selection.scope, baseline), selection)


def serialise_counters(testbed: Testbed, selection: CounterSelection) -> list[dict[str, object]]:
    """Return a JSON object for each sample group and metric. An undefined value is null."""
    means = _select_rows(compute_means(testbed, selection.metrics, selection.scope), selection)
    rows = means.merge(_select_changes(testbed, selection, selection.metrics), "left")
    return [
        {"numbers": testbed.title}
        | {str(key): None if pd.isna(value) else value for key, value in record.items()}
        for record in rows.to_dict("records")
    ]


def build_tables(testbed: Testbed, selection: CounterSelection) -> list[Table]:
    metrics = selection.metrics or list(DEFAULT_METRICS)
    means = _select_rows(compute_means(testbed, metrics, selection.scope), selection)
    if means.empty:
        return []
    entries = _add_entries(means, map(_format_mean, means.itertuples()))
    entries["series"] = entries["config"].map(testbed.get_label)
    entries["is_change"] = False
    if selection.changes or means["config"].nunique() == 2:
        changes = _select_changes(testbed, selection, metrics)
        changes = _add_entries(changes, map(_format_change, changes.itertuples()))
        changes["series"] = [
            f"{testbed.get_label(config)} vs {testbed.get_label(baseline)}"
            for config, baseline in zip(changes["config"], changes["baseline"], strict=True)
        ]
        entries = pd.concat([entries, changes.assign(is_change=True)], ignore_index=True)

    config_order = list(selection.configs) or sort_configs(means["config"])
    entries["config_index"] = entries["config"].map(config_order.index)
    series_order = entries.sort_values(["is_change", "config_index"])["series"].unique()
    entries["counter"] = entries["metric"].map(get_metric_title)
    entries["case"] = list(
        map(names.format_case, entries["workload"], entries["params"], strict=True)
    )
    note = _format_note(entries, testbed)
    return [
        replace(table, note=note)
        for _, group in entries.groupby(entries["params"] != "")
        for table in _pivot_tables(group, list(series_order), testbed, selection.scope)
    ]


def _pivot_tables(
    entries: pd.DataFrame, series_order: list[str], testbed: Testbed, scope: str
) -> Iterator[Table]:
    """Yield a table for each metric, or with a row for each metric if that gives fewer tables."""
    is_swept = entries["params"].iloc[0] != ""
    subjects = entries["workload"] + ", " + entries["series"] if is_swept else entries["case"]
    row_key, row_heading, column_key = "counter", "counter", "params" if is_swept else "series"
    if subjects.nunique() >= entries["counter"].nunique():
        subjects, row_key, row_heading, column_key = (
            entries["counter"],
            "case",
            "workload",
            "series",
        )
    for subject, group in entries.groupby(subjects, sort=False):
        header = list(group[column_key].unique())
        if column_key == "series":
            header.sort(key=series_order.index)
        parameters, labels = abbreviate_params(header) if column_key == "params" else ("", header)
        suffix = f", by {parameters}" if parameters else ""
        unit = "" if group["metric"].map(is_ratio).all() else ", per operation"
        yield Table(
            f"{subject}{unit} ({scope}){suffix}, {testbed.title}",
            [row_heading, *labels],
            pivot_entries(group[row_key], group[column_key], group["entry"], header),
        )


def _format_note(entries: pd.DataFrame, testbed: Testbed) -> str:
    sentences = ["Means, ± the 95% confidence interval if the repetitions differ."]
    if not testbed.includes_layout:
        sentences.append("The intervals exclude the effect of code layout.")
    if entries["metric"].str.endswith(f"_{MPKI}").any():
        sentences.append("MPKI is misses per thousand instructions.")
    if entries["is_change"].any():
        sentences.append(
            "A change is in percent, or absolute if the baseline is zero; plus is more. "
            "Question mark: its interval includes zero."
        )
    return " ".join(sentences)


def _add_entries(rows: pd.DataFrame, entries: Iterator[Entry]) -> pd.DataFrame:
    return rows.assign(entry=pd.Series(list(entries), index=rows.index, dtype=object))


def _format_value(metric: str, value: float, half_width: float) -> str:
    if metric.endswith("seconds"):
        has_interval = value and half_width > 0
        suffix = f" ±{half_width / value:.1%}" if has_interval else ""
        return numbers.format_duration(value) + suffix
    if metric.endswith(f"_{MISS_RATE}"):
        return numbers.format_estimate(100 * value, 100 * half_width) + "%"
    return numbers.format_estimate(value, half_width)


def _format_mean(row: Any) -> Entry:
    return Entry(_format_value(row.metric, row.mean, row.half_width))


def _format_change(row: Any) -> Entry:
    if not (row.difference or row.difference_half_width > 0):
        return Entry("0", "noise")
    if math.isnan(row.change):
        text = "+" + _format_value(row.metric, row.difference, row.difference_half_width)
    else:
        low, high = row.change - row.change_half_width, row.change + row.change_half_width
        text = numbers.format_speedup(row.change, low, high) + "%"
    includes_zero = abs(row.difference) <= row.difference_half_width
    return Entry(f"{text}?", "noise") if includes_zero else Entry(text)
