"""Compare each commit of a series with its parent, and the last with the series' base."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from jumpswitch.analysis.testbed import Testbed
from jumpswitch.compare import text
from jumpswitch.compare.comparison import Comparison
from jumpswitch.compare.series import Commit, Series
from jumpswitch.compare.summary import ComparisonSummary
from jumpswitch.errors import BuildError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PerCommitResult:
    series: Series
    summary: ComparisonSummary
    skip_reasons: dict[int, str]
    """The build errors, by commit number."""

    def format_text(self) -> str:
        return text.format_summary(self.summary)

    def get_json_object(self) -> dict[str, object]:
        commits = [
            commit.get_json_object() | {"skipped": self.skip_reasons.get(commit.number)}
            for commit in self.series.commits
        ]
        return self.summary.get_json_object() | {"commits": commits}


def _pair_ends(testbed: Testbed, base: str, last: str) -> Testbed:
    """Return `testbed` with `last` against `base` as its only pair."""
    return replace(testbed, relations=replace(testbed.relations, baselines={last: base}))


def _build_commits(series: Series, comparison: Comparison) -> dict[int, str]:
    """Build each kernel, and return the errors by commit number. Both ends must build."""
    comparison.build_kernel(series.commits[-1].kernel)
    comparison.build_kernel(series.base)
    errors = {}
    for commit in series.commits[:-1]:
        try:
            comparison.build_kernel(commit.kernel)
        except BuildError as error:
            logger.warning("Skipping %s: %s", commit, error.summary)
            errors[commit.number] = error.summary
    return errors


def _describe_skip(commit: Commit, built_commits: list[Commit]) -> str:
    successor = next(built for built in built_commits if built.number > commit.number)
    return f"{commit} does not build, so the change to {successor.name} includes it."


def compare_commits(
    series: Series, comparison: Comparison, directory: Path | None
) -> PerCommitResult:
    """Measure `series` as one run in `directory`, with the settings of `comparison`."""
    errors = _build_commits(series, comparison)
    built = [commit for commit in series.commits if commit.number not in errors]
    kernels = [series.base, *(commit.kernel for commit in built)]
    summary = replace(comparison, kernels=kernels, is_chain=True).execute(directory)

    # A series of commits that are each below --fail-above may exceed it as a whole.
    totals = [_pair_ends(testbed, series.base.name, built[-1].name) for testbed in summary.testbeds]
    skips = (_describe_skip(series.commits[number - 1], built) for number in errors)
    summary = replace(
        summary,
        testbeds=[*summary.testbeds, *(totals if len(built) > 1 else ())],
        cautions=[*skips, *summary.cautions],
    )
    return PerCommitResult(series, summary, errors)
