"""Find the first commit of a series that is slower than the series' base by `--fail-above`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Literal

from jumpswitch.compare.comparison import Comparison
from jumpswitch.compare.gate import GatedTime
from jumpswitch.compare.series import Commit, Series
from jumpswitch.compare.summary import ComparisonSummary
from jumpswitch.definitions.configuration import Configuration
from jumpswitch.errors import BuildError, CellError

logger = logging.getLogger(__name__)

type StepResult = Literal["good", "bad", "undecided", "skipped"]
type Outcome = Literal["found", "ambiguous", "no regression", "undecided"]


@dataclass(frozen=True)
class Step:
    """One commit, compared with the series' base."""

    commit: Commit
    summary: ComparisonSummary | None
    skip_reason: str | None = None
    """The error of the build or of a cell, if there is no `summary`."""

    @property
    def worst_time(self) -> GatedTime | None:
        """The largest regression, or else the time whose interval extends highest."""
        times = self.summary.gated_times if self.summary else []
        if regressions := [time for time in times if time.is_regression]:
            return max(regressions, key=attrgetter("increase"))
        return max(times, key=attrgetter("max_increase"), default=None)

    @property
    def result(self) -> StepResult:
        """It is good only if every interval is entirely within the limit."""
        if not (time := self.worst_time):
            return "skipped"
        if time.is_regression:
            return "bad"
        return "undecided" if time.max_increase > time.limit else "good"


@dataclass(frozen=True)
class Bisection:
    series: Series
    steps: Sequence[Step]
    """In the order in which they were measured. The first is the series' last commit."""
    candidates: Sequence[Commit]
    """The commits that may be the first bad one. There are none unless the last is bad."""
    summary: ComparisonSummary
    """The last of `candidates` against the parent of the first, or else the whole series."""

    @property
    def outcome(self) -> Outcome:
        if self.candidates:
            return "found" if len(self.candidates) == 1 else "ambiguous"
        return "no regression" if self.steps[0].result == "good" else "undecided"


def _get_bounds(steps: Sequence[Step]) -> tuple[int, int]:
    """Return the numbers of the last good commit, which may be 0, and of the first bad one."""
    good_numbers = (step.commit.number for step in steps if step.result == "good")
    bad_numbers = (step.commit.number for step in steps if step.result == "bad")
    return max(good_numbers, default=0), min(bad_numbers)


def _select_next_number(steps: Sequence[Step]) -> int | None:
    """Return the middle of the longest untested range between the bounds, if there is one.

    Commits that do not build tend to be consecutive, so this avoids a skipped one's neighbours.
    """
    good, bad = _get_bounds(steps)
    tested = {step.commit.number for step in steps if good < step.commit.number < bad}
    start, end = max(pairwise(sorted({good, *tested, bad})), key=lambda gap: gap[1] - gap[0])
    return (start + end) // 2 if end - start > 1 else None


def _select_regressed_workloads(comparison: Comparison, summary: ComparisonSummary) -> Comparison:
    """Return `comparison` with only the regressed workloads, unless only their mean regressed."""
    names = {time.row.workload for time in summary.gated_times if time.is_regression}
    regressed = [workload for workload in comparison.workloads if workload.name in names]
    return replace(comparison, workloads=regressed or comparison.workloads)


def bisect_series(series: Series, comparison: Comparison, directory: Path | None) -> Bisection:
    """Bisect `series` with the settings of `comparison`. Each step is a run below `directory`.

    The base and the last commit must build and run. Any other commit that does not is skipped.
    """

    def compare_kernels(baseline: Configuration, kernel: Configuration) -> ComparisonSummary:
        run_directory = directory and directory / f"{baseline.name}..{kernel.name}"
        return replace(comparison, kernels=[baseline, kernel]).execute(run_directory)

    def measure_commit(commit: Commit) -> Step:
        logger.info("Testing commit %d of %d: %s", commit.number, len(series.commits), commit)
        try:
            step = Step(commit, compare_kernels(series.base, commit.kernel))
        except (BuildError, CellError) as error:
            if commit is series.commits[-1]:
                raise
            reason = error.summary if isinstance(error, BuildError) else str(error)
            logger.warning("Skipping %s: %s", commit, reason)
            return Step(commit, None, reason)
        logger.info("%s is %s", commit.name, step.result)
        return step

    steps = [measure_commit(series.commits[-1])]
    assert steps[0].summary
    if steps[0].result != "bad":
        return Bisection(series, steps, (), steps[0].summary)

    comparison = _select_regressed_workloads(comparison, steps[0].summary)
    while number := _select_next_number(steps):
        steps.append(measure_commit(series.commits[number - 1]))

    good, bad = _get_bounds(steps)
    candidates = series.commits[good:bad]
    if good:
        summary = compare_kernels(series.commits[good - 1].kernel, candidates[-1].kernel)
    else:
        [summary] = (step.summary for step in steps if step.summary and step.commit.number == bad)
    return Bisection(series, steps, candidates, summary)
