"""Pair each cell with its baseline's cell of the same repetition, and average the differences.

The two cells of a pair have the same seed and the same layouts, and ran close together in time.
So their difference is free of the noise that they share.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jumpswitch.analysis import intervals, names
from jumpswitch.analysis.baselines import ConfigRelations

CASE_COLUMNS = ["workload", "params"]
SAMPLE_GROUP_COLUMNS = [*CASE_COLUMNS, "config"]
CELL_COLUMNS = [*SAMPLE_GROUP_COLUMNS, "repetition"]
"""The key of a cell within one testbed."""
CONTRAST_COLUMNS = [*SAMPLE_GROUP_COLUMNS, "suite", "baseline", "base_params"]


def pair_cells(
    cells: pd.DataFrame, baselines: pd.Series[str], relations: ConfigRelations
) -> pd.DataFrame:
    """Return the `value` of each of `cells` beside the `base_value` of its entry in `baselines`.

    The result has CONTRAST_COLUMNS and `repetition`. A cell without a counterpart is omitted.
    """
    candidates = cells.assign(baseline=baselines)
    candidates = candidates[candidates["config"] != candidates["baseline"]]
    references = cells[[*CELL_COLUMNS, "value"]].rename(
        columns={"config": "baseline", "params": "base_params", "value": "base_value"}
    )
    has_exact_match = pd.MultiIndex.from_frame(candidates[[*CASE_COLUMNS, "baseline"]]).isin(
        pd.MultiIndex.from_frame(references[["workload", "base_params", "baseline"]])
    )
    ignores_params = candidates["baseline"].isin(relations.without_jumpswitches)
    stripped_params = candidates["params"].map(names.strip_jumpswitch_params).astype(str)
    return candidates.assign(
        base_params=candidates["params"].where(has_exact_match | ~ignores_params, stripped_params),
        suite=candidates["workload"].map(names.get_suite).astype(str),
    ).merge(references, on=["workload", "base_params", "baseline", "repetition"])


def summarise_pairs(pairs: pd.DataFrame, by: Sequence[str], confidence: float) -> pd.DataFrame:
    """Return the mean `value` and `base_value` of each group, and the `half_width` of their gap.

    In a group of several workloads, each has the same weight. The workloads of one repetition
    share a seed, so their errors are summed before they are squared. With one workload, or equal
    numbers of repetitions, this is the paired t interval.
    """
    by = list(by)
    workload_key = list(dict.fromkeys([*by, "workload"]))
    pairs = pairs.assign(difference=pairs["value"] - pairs["base_value"])
    differences = pairs.groupby(workload_key)["difference"]
    pair_counts = differences.transform("size")
    workload_counts = pairs.groupby(by)["workload"].transform("nunique")
    weights = 1 / (pair_counts * workload_counts)
    residuals = pairs["difference"] - differences.transform("mean")
    terms = pairs[[*by, "repetition"]].assign(
        value=weights * pairs["value"],
        base_value=weights * pairs["base_value"],
        error=weights * residuals * np.sqrt(pair_counts / (pair_counts - 1).clip(lower=1)),
        repetitions=pair_counts,
    )
    groups = terms.groupby(by, sort=False)
    summary = groups.agg({"value": "sum", "base_value": "sum", "repetitions": "min"})
    variances = (terms.groupby([*by, "repetition"])["error"].sum() ** 2).groupby(by).sum()
    critical_t = intervals.compute_critical_t(summary["repetitions"] - 1, confidence)
    return summary.assign(half_width=critical_t * np.sqrt(variances)).reset_index()
