"""95% confidence intervals from Student's t distribution."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

CONFIDENCE = 0.95
SEQUENTIAL_CONFIDENCE = 0.97
"""The nominal level that covers about 95% if repetitions are added until an interval is narrow.

That rule tends to stop when the variance happens to be underestimated.
"""


def compute_critical_t(degrees_of_freedom: pd.Series, confidence: float = CONFIDENCE) -> pd.Series:
    quantile = stdtrit(degrees_of_freedom.to_numpy(float), (1 + confidence) / 2)
    return pd.Series(quantile, index=degrees_of_freedom.index)


def summarise_groups(frame: pd.DataFrame, by: Sequence[str], column: str) -> pd.DataFrame:
    """Return the `mean` of `column` in each group, and the `margin` of its interval.

    `variance` is the variance of the mean, and `weight` is its term in the denominator of the
    Welch-Satterthwaite formula. Both are additive when independent means are added or subtracted,
    and both are NaN for a single value.
    """
    groups = frame.dropna(subset=column).groupby(list(by), sort=False)[column]
    summary = groups.agg(mean="mean", deviation="std", n="count").reset_index()
    summary["variance"] = summary["deviation"] ** 2 / summary["n"]
    summary["weight"] = summary["variance"] ** 2 / (summary["n"] - 1)
    summary["margin"] = compute_margin(summary)
    return summary


def compute_margin(means: pd.DataFrame) -> pd.Series:
    """Return the half-width of each interval, from the columns `variance` and `weight`."""
    variance = means["variance"]
    half_width: pd.Series = compute_critical_t(variance**2 / means["weight"]) * np.sqrt(variance)
    return half_width.mask(variance == 0, 0.0)
