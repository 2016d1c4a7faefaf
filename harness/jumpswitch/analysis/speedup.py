"""Speedups and their geometric means, with confidence intervals and verdicts.

The arithmetic uses the logarithm of the time per operation, in which a ratio is a difference.
Columns named `log...` are logarithms. The others are fractions, so 0.05 is 5%.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jumpswitch.analysis import intervals, names, pairing, verdicts
from jumpswitch.analysis.pairing import CONTRAST_COLUMNS, SAMPLE_GROUP_COLUMNS

_FLOOR_KEY = ["workload", "base_params"]


def select_log_times(per_op: pd.DataFrame, metric: str, scope: str) -> pd.DataFrame:
    """Return each cell that has a positive time, with the logarithm of `metric` as its `value`."""
    timed = per_op[(per_op["scope"] == scope) & (per_op[metric] > 0)]
    return timed[pairing.CELL_COLUMNS].assign(value=np.log(timed[metric]))


def summarise_times(log_times: pd.DataFrame) -> pd.DataFrame:
    """Return each sample group's geometric mean of `seconds` per operation."""
    times = intervals.summarise_groups(log_times, SAMPLE_GROUP_COLUMNS, "value")
    return times.assign(seconds=np.exp(times["mean"]), suite=times["workload"].map(names.get_suite))


def compute_noise_floors(control_pairs: pd.DataFrame) -> pd.DataFrame:
    """Return, for each case with a layout control, the difference that code layout can cause.

    A relinked kernel is one draw of layout noise for each workload, and a single draw can be near
    zero by chance. So `log_shared` is a prediction bound from all draws of the suite, and
    `log_floor` is the larger of that and the outer bound of the workload's interval.
    """
    controls = pairing.summarise_pairs(control_pairs, CONTRAST_COLUMNS, intervals.CONFIDENCE)
    logs = controls["base_value"] - controls["value"]
    squares = (logs**2).groupby([controls["suite"], controls["params"]])
    draw_counts = squares.transform("count")
    suite_bounds = intervals.compute_critical_t(draw_counts) * np.sqrt(squares.transform("mean"))
    floors = controls[["workload"]].assign(
        base_params=controls["params"],
        draws=draw_counts,
        log_shared=suite_bounds,
        log_floor=np.fmax(suite_bounds, logs.abs() + controls["half_width"].fillna(0)),
    )
    # If two kernels each have a control, the larger floor applies to both.
    return floors.groupby(_FLOOR_KEY, as_index=False, sort=False).max()


@dataclass(frozen=True, eq=False)
class SpeedupEstimator:
    """Converts pairs of log times, from `pairing.pair_cells`, into speedups."""

    confidence: float
    margin: float
    floors: pd.DataFrame
    """The result of `compute_noise_floors`."""

    def compute_speedups(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each sample group, with the columns that `Testbed.over` describes."""
        contrasts = pairing.summarise_pairs(pairs, CONTRAST_COLUMNS, self.confidence)
        speedups = self._add_verdicts(contrasts.merge(self.floors, "left", _FLOOR_KEY))
        return speedups.assign(base_seconds=np.exp(contrasts["base_value"]))

    def compute_geometric_means(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return the mean of each suite of two or more workloads, as `compute_speedups` would.

        A configuration that lacks one of the workloads has no mean: it would not be comparable.
        """
        suite_key = ["suite", "params", "baseline"]
        expected_counts = pairs.groupby(suite_key)["workload"].transform("nunique")
        actual_counts = pairs.groupby([*suite_key, "config"])["workload"].transform("nunique")
        complete = pairs[(actual_counts == expected_counts) & (expected_counts > 1)]

        key = [*suite_key, "base_params", "config"]
        # The workloads run on one link, so its noise is not assumed to average out.
        bounds = complete[[*key, "workload"]].drop_duplicates().merge(self.floors, "left")
        floors = bounds.groupby(key)["log_shared"].mean(skipna=False).rename("log_floor")
        means = pairing.summarise_pairs(complete, key, self.confidence)
        return self._add_verdicts(means.merge(floors.reset_index(), "left", key))

    def _add_verdicts(self, contrasts: pd.DataFrame) -> pd.DataFrame:
        log = contrasts["base_value"] - contrasts["value"]
        half_width = np.hypot(contrasts["half_width"], contrasts["log_floor"].fillna(0))
        rows = contrasts.assign(
            speedup=np.expm1(log),
            low=np.expm1(log - half_width),
            high=np.expm1(log + half_width),
            floor=np.expm1(contrasts["log_floor"]),
        )
        verdict = verdicts.classify_speedups(rows, self.margin)
        is_significant = verdict.isin([verdicts.FASTER, verdicts.SLOWER])
        # A single repetition has no interval, and is compared with the bound that is known.
        is_small = log.abs() <= np.fmax(contrasts["log_floor"], self.margin)
        return rows.assign(
            verdict=verdict, noise=(~is_significant).where(rows["low"].notna(), is_small)
        )


def convert_to_overheads(speedups: pd.DataFrame) -> pd.DataFrame:
    """Return the relative increase in time of each row as `overhead`, with `low` and `high`."""
    columns = {"overhead": "speedup", "low": "high", "high": "low"}
    return pd.DataFrame({name: 1 / (1 + speedups[source]) - 1 for name, source in columns.items()})
