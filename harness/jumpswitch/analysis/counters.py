"""Counters and their ratios, such as IPC, with confidence intervals and changes."""

from collections.abc import Sequence

import pandas as pd

from jumpswitch.analysis import intervals, pairing
from jumpswitch.analysis.pairing import CELL_COLUMNS, SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed

__all__ = ["compute_changes", "compute_means", "list_metrics"]

IPC, MPKI, MISS_RATE = "ipc", "mpki", "miss_rate"

_MISS_SUFFIX = "_misses"
_LOOKUPS_BY_STRUCTURE = {
    "btb": "btb_lookups",
    "rsb": "returns",
    "indirect": "indirect_branches",
    "cond": "cond_branches",
}


def compute_cell_metrics(testbed: Testbed, scope: str) -> pd.DataFrame:
    """Return a row for each cell, with a column for each metric per operation and for each ratio.

    The ratios are `ipc`, and `X_mpki` and `X_miss_rate` for a metric `X_misses`. One whose
    denominator is zero is NaN.
    """
    cells = testbed.per_op[testbed.per_op["scope"] == scope].drop(columns="scope")
    terms = {IPC: ("instructions", "cycles", 1)}
    for metric in cells.columns[cells.columns.str.endswith(_MISS_SUFFIX)]:
        terms[f"{metric.removesuffix(_MISS_SUFFIX)}_{MPKI}"] = metric, "instructions", 1000
    for structure, lookups in _LOOKUPS_BY_STRUCTURE.items():
        terms[f"{structure}_{MISS_RATE}"] = structure + _MISS_SUFFIX, lookups, 1
    ratios = {
        name: factor * cells[numerator] / cells[denominator].where(cells[denominator] > 0)
        for name, (numerator, denominator, factor) in terms.items()
        if numerator in cells and denominator in cells
    }
    cells = cells.assign(**ratios)
    return cells[[name for name in cells if name in CELL_COLUMNS or cells[name].notna().any()]]


def list_metrics(testbed: Testbed, scope: str = "total") -> list[str]:
    """Return the metrics and ratios for which `testbed` has a value in `scope`."""
    return list(compute_cell_metrics(testbed, scope).columns.drop(CELL_COLUMNS))


def _melt_cells(testbed: Testbed, metrics: Sequence[str], scope: str) -> pd.DataFrame:
    cells = compute_cell_metrics(testbed, scope)
    available = [metric for metric in dict.fromkeys(metrics or cells) if metric in cells]
    cells = cells[list(dict.fromkeys([*CELL_COLUMNS, *available]))]
    return cells.melt(CELL_COLUMNS, var_name="metric").astype({"value": float}).dropna()


def compute_means(
    testbed: Testbed, metrics: Sequence[str] = (), scope: str = "total"
) -> pd.DataFrame:
    """Return the `mean` of each sample group and `metric`, over its `repetitions`.

    `half_width` is that of its 95% interval, or NaN for one repetition. Empty `metrics` select all.
    """
    key = [*SAMPLE_GROUP_COLUMNS, "metric"]
    means = intervals.summarise_groups(_melt_cells(testbed, metrics, scope), key, "value")
    means = means.rename(columns={"margin": "half_width", "n": "repetitions"})
    return means[[*key, "mean", "half_width", "repetitions"]]


def compute_changes(
    testbed: Testbed, metrics: Sequence[str] = (), scope: str = "total", baseline: str | None = None
) -> pd.DataFrame:
    """Return each sample group's paired `difference` in each `metric` from its `baseline`.

    `change` is the difference as a fraction of the baseline's mean, or NaN if that is zero.
    `difference_half_width` and `change_half_width` are those of their 95% intervals.
    """
    key = [*SAMPLE_GROUP_COLUMNS, "metric", "baseline"]
    cells = _melt_cells(testbed, metrics, scope)
    pairs = [
        testbed.pair_cells(metric_cells, baseline)
        for _, metric_cells in cells.groupby("metric", sort=False)
    ]
    all_pairs = pd.concat(pairs or [testbed.pair_cells(cells)], ignore_index=True)
    rows = pairing.summarise_pairs(all_pairs, key, testbed.estimator.confidence)
    difference = rows["value"] - rows["base_value"]
    base_value = rows["base_value"].where(rows["base_value"] != 0)
    return rows[key].assign(
        difference=difference,
        difference_half_width=rows["half_width"],
        change=difference / base_value,
        change_half_width=rows["half_width"] / base_value,
    )
