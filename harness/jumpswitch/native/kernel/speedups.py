"""Reduce the cycles of kernel paths to speedups, with intervals that cover code layout."""

import numpy as np
import pandas as pd

from jumpswitch.analysis.intervals import summarise_groups

BASELINE_MODE, UNPROTECTED_MODE = "retpoline", "indirect"
"""Every other mode is a defence whose cost is compared with these two."""
SAFE_RET_MODE = "safe-ret"
"""The baseline of the modes that protect returns too, whose names start with it."""
GEOMETRIC_MEAN = "geometric mean"
"""The name of a row that stands for all paths."""


def has_safe_ret(frame: pd.DataFrame) -> pd.Series:
    return frame["mode"].str.startswith(SAFE_RET_MODE)


def pivot_modes(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return `column` with a row for each path and layout, and a column for each mode."""
    return frame.pivot_table(column, index=["path", "layout"], columns="mode", sort=False)


def pivot_cycles(frame: pd.DataFrame, column: str = "cycles") -> pd.DataFrame:
    """Return `pivot_modes` for the modes with plain returns."""
    return pivot_modes(frame[~has_safe_ret(frame)], column)


def append_geometric_mean(cycles: pd.DataFrame) -> pd.DataFrame:
    """Add the path `GEOMETRIC_MEAN`, in each layout, to the result of `pivot_cycles`."""
    means = cycles.apply(np.log).groupby("layout").mean().apply(np.exp)
    return pd.concat([cycles, pd.concat({GEOMETRIC_MEAN: means}, names=["path"])])


def average_layouts(values: pd.DataFrame) -> pd.DataFrame:
    """Return the `mean` over layouts of each path and mode of `values`, and its `margin`."""
    rows = values.melt(ignore_index=False, var_name="mode").reset_index()
    return summarise_groups(rows, ["path", "mode"], "value").set_index(["path", "mode"])


def compute_speedups(cycles: pd.DataFrame) -> pd.DataFrame:
    """Return each mode's speedup over retpolines, in percent."""
    return 100 * (cycles.drop(columns=BASELINE_MODE).rdiv(cycles[BASELINE_MODE], axis=0) - 1)


def compute_overheads(cycles: pd.DataFrame) -> pd.DataFrame:
    """Return each mode's cycles beyond those of plain indirect branches, in percent."""
    return 100 * (cycles.drop(columns=UNPROTECTED_MODE).div(cycles[UNPROTECTED_MODE], axis=0) - 1)


def compute_recovery(cycles: pd.DataFrame, baseline: str = BASELINE_MODE) -> pd.DataFrame:
    """Return the percentage of the cost of the mode `baseline` that each other defence avoids."""
    overheads = compute_overheads(cycles)
    return 100 * (1 - overheads.drop(columns=baseline).div(overheads[baseline], axis=0))
