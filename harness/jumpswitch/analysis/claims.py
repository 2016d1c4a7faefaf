"""A paper's claims, and the rule that gives each a verdict."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from jumpswitch.analysis.testbed import Testbed
from jumpswitch.definitions.schema import Definition

TOLERANCE_FACTOR = 1.5
SHARE_TOLERANCE_POINTS = 5
ZERO_TOLERANCE_POINTS = 1

VERDICT_RULE = (
    f"A gain or cost agrees with the paper within a factor of {TOLERANCE_FACTOR}, a share of "
    f"calls within {SHARE_TOLERANCE_POINTS} points, no difference within {ZERO_TOLERANCE_POINTS} "
    "point, and a bound as stated. The first matching verdict applies. Not measured: the run has "
    "no data for the claim. Incomplete: it lacks some of the claim's workloads. Reproduced: the "
    "entire 95% interval agrees. Opposite: it is below zero, where the paper has a gain. Smaller, "
    "larger: it is entirely on one side. Inconclusive: it partly agrees."
)

Verdict = Literal[
    "not measured",
    "incomplete",
    "reproduced",
    "opposite",
    "smaller",
    "larger",
    "inconclusive",
]


@dataclass(frozen=True)
class Finding:
    """A run's result for a claim, in the claim's unit. Without an interval, the bounds are NaN."""

    value: float
    low: float
    high: float
    basis: str
    """How the value was computed, in a few words."""
    is_complete: bool = True
    """Whether the run has all of the claim's workloads."""


class Claim(Definition):
    figure: int | None = None
    """The number of the paper's figure that the claim describes."""
    text: str
    published_value: float
    bound: Literal["about", "at most", "at least"] = "about"
    unit: str = "%"
    is_share: bool = False
    """Whether the value is a percentage of a total, which is compared in points."""

    @property
    def accepted_range(self) -> tuple[float, float]:
        """The range of values that agree with the paper."""
        value = self.published_value
        if self.bound == "at most":
            return -math.inf, value
        if self.bound == "at least":
            return value, math.inf
        if self.is_share:
            return value - SHARE_TOLERANCE_POINTS, min(value + SHARE_TOLERANCE_POINTS, 100)
        if value == 0:
            return -ZERO_TOLERANCE_POINTS, ZERO_TOLERANCE_POINTS
        return value / TOLERANCE_FACTOR, value * TOLERANCE_FACTOR

    def get_verdict(self, finding: Finding | None) -> Verdict:
        """Apply VERDICT_RULE to `finding`, which is None if the run has no data for the claim."""
        if finding is None:
            return "not measured"
        if not finding.is_complete:
            return "incomplete"
        minimum, maximum = self.accepted_range
        low, high = finding.low, finding.high
        if math.isnan(low):
            low = high = finding.value
        if minimum <= low and high <= maximum:
            return "reproduced"
        if high < minimum:
            return "opposite" if high < 0 < minimum else "smaller"
        return "larger" if low > maximum else "inconclusive"


@dataclass(frozen=True)
class ClaimSet[C: Claim]:
    """The claims of one paper, and the function that evaluates them."""

    source: str
    """The citation."""
    baseline: str
    """The main baseline of the testbeds that the claims apply to."""
    claims: Sequence[C]
    evaluate: Callable[[C, Testbed], Finding | None]
    """Return the result for a claim, or None if the testbed has no samples for it."""
    experiments: Collection[str] = ()
    """The names of the experiments that reproduce the paper. If empty, any experiment does."""

    def applies_to(self, testbed: Testbed) -> bool:
        """Return whether the report has verdicts for `testbed`."""
        return testbed.main_baseline == self.baseline and self.includes_experiment(testbed)

    def includes_experiment(self, testbed: Testbed) -> bool:
        return not self.experiments or testbed.experiment in (None, *self.experiments)
