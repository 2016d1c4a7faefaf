"""Reduce many short trials on a busy host to medians in core cycles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import hypot
from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtr

from jumpswitch.analysis.intervals import CONFIDENCE

TOLERANCE = 0.03
"""The limit on a quiet trial's clock drift, loss of issue width and preempted fraction."""
FULL_WIDTH_QUANTILE = 0.98
MIN_TRIAL_COUNT = 9
"""The minimum for a median. If too few trials are quiet, the least disturbed others are added."""


class Trial(NamedTuple):
    cycles: float
    ghz: float
    width: float
    """NOPs per cycle: the lower of the probes before and after the trial."""
    drift: float
    """The relative change of the clock period between the probes."""
    preempted_fraction: float
    """The fraction of the wall time in which other tasks ran, and used the core's caches."""

    @classmethod
    def parse_line(cls, line: str) -> Self:
        """Parse a line that print_trial() in probe.h wrote."""
        trial_ns, preempted_ns, cycle_before, nop_before, cycle_after, nop_after = map(
            float, line.split()
        )
        ghz = 2 / (cycle_before + cycle_after)
        width = min(cycle_before / nop_before, cycle_after / nop_after)
        drift = abs(cycle_before - cycle_after) * ghz
        return cls(trial_ns * ghz, ghz, width, drift, preempted_ns / (trial_ns + preempted_ns))


class Median(NamedTuple):
    value: float
    low: float
    high: float
    trial_count: int

    @classmethod
    def from_values(cls, values: Iterable[float]) -> Self:
        """Return the median, with a distribution-free interval between two order statistics."""
        ordered = np.sort(list(values))
        count = len(ordered)
        tails = bdtr(np.arange(count), count, 0.5)
        rank = max(int(np.sum(tails <= (1 - CONFIDENCE) / 2)) - 1, 0)
        return cls(float(np.median(ordered)), ordered[rank], ordered[-1 - rank], count)

    @classmethod
    def sum_weighted(cls, terms: Sequence[tuple[float, Self]]) -> Self:
        """Return the weighted sum of independent medians, whose errors add in quadrature."""
        value = sum(weight * median.value for weight, median in terms)
        deviations = [
            sorted(weight * (bound - median.value) for bound in (median.low, median.high))
            for weight, median in terms
        ]
        below, above = (hypot(*side) for side in zip(*deviations, strict=True))
        return cls(
            value, value - below, value + above, sum(median.trial_count for _, median in terms)
        )

    @classmethod
    def compute_mean(cls, medians: Sequence[Self]) -> Self:
        return cls.sum_weighted([(1 / len(medians), median) for median in medians])

    def subtract(self, other: Self, factor: float = 1) -> Self:
        """Return `factor` times the difference between this median and `other`."""
        return self.sum_weighted([(factor, self), (-factor, other)])

    def compute_percent_change(self, other: Self) -> Self:
        """Return the percentage by which this median exceeds `other`.

        To first order, the error of a ratio is the difference of the relative errors.
        """
        ratio = 100 * self.value / other.value
        error = self.sum_weighted([(ratio / self.value, self), (-ratio / other.value, other)])
        value = ratio - 100
        low, high = (value + (bound - error.value) for bound in (error.low, error.high))
        return type(self)(value, low, high, error.trial_count)


@dataclass(frozen=True)
class TrialFilter:
    """Selects the quiet trials, which had exclusive use of the core, by probes and not by times."""

    full_width: float

    @classmethod
    def from_trials(cls, groups: Iterable[Iterable[Trial]]) -> Self:
        trials = [trial for group in groups for trial in group]
        # An interrupt in a probe's chain makes the core seem wider, but also shows as drift.
        stable_trials = [trial for trial in trials if trial.drift < TOLERANCE] or trials
        return cls(
            float(np.quantile([trial.width for trial in stable_trials], FULL_WIDTH_QUANTILE))
        )

    def _compute_disturbance(self, trial: Trial) -> float:
        return max(1 - trial.width / self.full_width, trial.drift, trial.preempted_fraction)

    def _count_quiet_trials(self, trials: Iterable[Trial]) -> int:
        return sum(self._compute_disturbance(trial) < TOLERANCE for trial in trials)

    def has_enough_quiet_trials(self, trials: Iterable[Trial]) -> bool:
        return self._count_quiet_trials(trials) >= MIN_TRIAL_COUNT

    def select_trials(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return the quiet trials, or the `MIN_TRIAL_COUNT` least disturbed if that is more."""
        count = max(self._count_quiet_trials(trials), MIN_TRIAL_COUNT)
        return sorted(trials, key=self._compute_disturbance)[:count]
