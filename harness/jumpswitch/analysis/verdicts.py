"""The rule that turns a speedup's confidence interval into a verdict."""

import numpy as np
import pandas as pd

FASTER, SLOWER, NO_DIFFERENCE, INCONCLUSIVE = "faster", "slower", "no difference", "inconclusive"

DEFAULT_MARGIN = 0.01
"""No difference means that the whole interval is within this distance of zero."""
RESOLUTION_PER_MARGIN = 0.2
"""A smaller speedup is never significant: one more timer interrupt in a region can cause it."""


def get_margin(precision: float | None) -> float:
    """Return the margin for `--precision`. An interval of half that half-width is conclusive."""
    return min(DEFAULT_MARGIN, 2 * precision) if precision else DEFAULT_MARGIN


def classify_speedups(speedups: pd.DataFrame, margin: float) -> pd.Series:
    """Return the verdict on each `speedup`, `low` and `high`. Without bounds it is inconclusive."""
    low, high = speedups["low"], speedups["high"]
    is_resolved = speedups["speedup"].abs() >= RESOLUTION_PER_MARGIN * margin
    conditions = {
        FASTER: is_resolved & (low > 0),
        SLOWER: is_resolved & (high < 0),
        NO_DIFFERENCE: (low >= -margin) & (high <= margin),
    }
    verdicts = np.select(list(conditions.values()), list(conditions), INCONCLUSIVE)
    return pd.Series(verdicts, index=speedups.index, dtype=str)
