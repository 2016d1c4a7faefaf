"""Find the parameters that a testbed's samples sweep, and each sample group's point on a curve."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jumpswitch.analysis import names, speedup
from jumpswitch.analysis.pairing import SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed

CURVE_COLUMNS = ["workload", "fixed_params", "config"]


@dataclass(frozen=True, eq=False)
class Sweep:
    """One swept parameter."""

    parameter: str
    points: pd.DataFrame
    """A row for each sample group on a curve of two or more points, in the order of `x`.

    `setting` is the parameter's value as text, and `fixed_params` has the other parameters. `x` is
    the value if `is_numeric`, and otherwise its index in the experiment's order.
    """
    is_numeric: bool


def parse_params(params: str) -> dict[str, str]:
    """Return the settings in the `params` column of samples.csv. A value may contain `;` or `=`."""
    pairs = (pair.partition("=") for pair in re.split(r";(?=[^;=]+=)", params) if pair)
    return {key: value for key, _, value in pairs}


def abbreviate_params(all_params: Sequence[str]) -> tuple[str, list[str]]:
    """Return the parameters' names and each item's values, or "" and the items if names differ."""
    settings = list(map(parse_params, all_params))
    if len({tuple(setting) for setting in settings}) > 1:
        return "", list(all_params)
    return ", ".join(settings[0]), [", ".join(setting.values()) for setting in settings]


def find_sweeps(testbed: Testbed) -> list[Sweep]:
    records = [
        (*group, key, value, ";".join(f"{k}={v}" for k, v in settings.items() if k != key))
        for group in testbed.timings[SAMPLE_GROUP_COLUMNS].itertuples(index=False)
        for settings in [parse_params(str(group.params))]
        for key, value in settings.items()
    ]
    columns = [*SAMPLE_GROUP_COLUMNS, "parameter", "setting", "fixed_params"]
    rows = pd.DataFrame(records, columns=columns)
    rows = rows[rows.duplicated(["parameter", *CURVE_COLUMNS], keep=False)]
    sweeps = []
    for parameter, points in rows.groupby("parameter", sort=False):
        values = pd.to_numeric(points["setting"], errors="coerce")
        is_numeric = bool(np.isfinite(values).all())
        points = points.assign(x=values if is_numeric else pd.factorize(points["setting"])[0])
        sweeps.append(Sweep(str(parameter), points.sort_values("x", kind="stable"), is_numeric))
    return sweeps


def exclude_swept_groups(rows: pd.DataFrame, testbed: Testbed) -> pd.DataFrame:
    """Return the `rows` whose `params` and `config` are on no curve of `testbed`."""
    key = ["params", "config"]
    for sweep in find_sweeps(testbed):
        is_swept = pd.MultiIndex.from_frame(rows[key]).isin(
            pd.MultiIndex.from_frame(sweep.points[key])
        )
        rows = rows[~is_swept]
    return rows


def compute_speedups_over_first_point(testbed: Testbed, sweep: Sweep) -> pd.DataFrame:
    """Return each point's speedup over the first of its curve, whose params are `base_params`."""
    first_params = sweep.points.groupby(CURVE_COLUMNS)["params"].transform("first")
    points = sweep.points.assign(base_params=first_params).query("params != base_params")
    cells = speedup.select_log_times(testbed.per_op, "seconds", "total")
    pairs = points.merge(cells).merge(
        cells.rename(columns={"params": "base_params", "value": "base_value"})
    )
    pairs = pairs.assign(baseline=pairs["config"], suite=pairs["workload"].map(names.get_suite))
    return testbed.estimator.compute_speedups(pairs)
