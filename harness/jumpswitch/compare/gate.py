"""Check one time of a comparison against `--fail-above`."""

from dataclasses import dataclass

from jumpswitch.analysis.verdicts import INCONCLUSIVE
from jumpswitch.compare.differences import Difference, Row


@dataclass(frozen=True)
class GatedTime:
    row: Row
    label: str
    """A key of `row.time_metrics`."""
    limit: float
    """The largest permitted relative increase of the time."""

    @property
    def _metric(self) -> str:
        return self.row.time_metrics[self.label]

    @property
    def difference(self) -> Difference:
        return self.row.metrics[self._metric]

    @property
    def increase(self) -> float:
        return self.difference.change or 0

    @property
    def max_increase(self) -> float:
        """The upper bound of the interval of `increase`."""
        return self.difference.high or 0

    @property
    def is_regression(self) -> bool:
        return self.increase > self.limit and self.difference.significant

    @property
    def is_undecided(self) -> bool:
        """Whether it passes although it is inconclusive, or its interval exceeds the limit."""
        is_inconclusive = self.row.speedups[self._metric]["verdict"] == INCONCLUSIVE
        return not self.is_regression and (self.max_increase > self.limit or is_inconclusive)

    def _describe_increase(self, phrase: str) -> str:
        return f"{self.row.kernel} {phrase} longer than {self.row.baseline} in {self.label}"

    def describe_regression(self) -> str:
        return self._describe_increase(f"takes {self.increase:.1%}")

    def describe_bound(self) -> str:
        return self._describe_increase(f"may take up to {self.max_increase:.1%}")
