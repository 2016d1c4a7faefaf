"""Collect each kernel's differences from the baseline, as the report computes them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jumpswitch.analysis import pairing, speedup
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.analysis.verdicts import FASTER, INCONCLUSIVE, NO_DIFFERENCE, SLOWER
from jumpswitch.definitions.cell import ELAPSED_METRIC

TIME = "seconds"
"""CPU time."""
COUNTS = (
    *("cycles", "instructions", "syscalls", "retpolines", "indirect_branches"),
    *("btb_misses", "rsb_misses", "cond_misses", "icache_misses"),
)
MEAN = "geometric mean"
VERDICTS = SLOWER, INCONCLUSIVE, FASTER, NO_DIFFERENCE
"""From the worst to the best."""
COUNT_RESOLUTION = 0.001
"""The smallest significant change in a count. One more timer interrupt can cause as much."""
ELAPSED_TOLERANCE = 0.05
"""Elapsed time is reported if it differs from CPU time by more than this fraction."""

type Record = Mapping[Hashable, Any]


@dataclass(frozen=True)
class Difference:
    """One metric, per operation. `change`, `low` and `high` are fractions of `before`.

    They are None if `before` is 0.
    """

    before: float
    after: float
    significant: bool
    change: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Row:
    baseline: str
    kernel: str
    params: str
    workload: str
    metrics: dict[str, Difference]
    speedups: dict[str, Record]
    """The row of `Testbed.speedups` for each time in `metrics`."""

    @property
    def time_metrics(self) -> dict[str, str]:
        """CPU time, and elapsed time if it differs from CPU time, keyed by row label."""
        time = self.metrics[TIME]
        elapsed = self.metrics.get(ELAPSED_METRIC, time)
        ratios = (elapsed.before / time.before, elapsed.after / time.after)
        if any(abs(ratio - 1) > ELAPSED_TOLERANCE for ratio in ratios):
            return {self.workload: TIME, f"{self.workload} elapsed": ELAPSED_METRIC}
        return {self.workload: TIME}

    @property
    def verdict(self) -> str:
        """The worst verdict among `time_metrics`."""
        verdicts = (self.speedups[metric]["verdict"] for metric in self.time_metrics.values())
        return str(min(verdicts, key=VERDICTS.index))


def _compare_times(
    testbed: Testbed, workloads: Sequence[str], metric: str, *, is_mean: bool
) -> Iterator[tuple[Record, Difference]]:
    pairs, estimator = testbed.pair_times(metric=metric), testbed.estimator
    pairs = pairs[pairs["workload"].isin(workloads)]
    rows = (
        estimator.compute_geometric_means(pairs.assign(suite=MEAN)).assign(workload=MEAN)
        if is_mean
        else estimator.compute_speedups(pairs)
    )
    changes = speedup.convert_to_overheads(rows).to_numpy().tolist()
    for row, change in zip(rows.to_dict("records"), changes, strict=True):
        before, after = np.exp([row["base_value"], row["value"]]).tolist()
        yield row, Difference(before, after, not row["noise"], *change)


def _compare_counts(testbed: Testbed, metric: str) -> Iterator[tuple[Record, Difference]]:
    """Compare arithmetic means, since a count may be 0 and have no logarithm."""
    cells = testbed.per_op[testbed.per_op["scope"] == "total"].dropna(subset=metric)
    pairs = testbed.pair_cells(cells[pairing.CELL_COLUMNS].assign(value=cells[metric]))
    rows = pairing.summarise_pairs(pairs, pairing.CONTRAST_COLUMNS, testbed.estimator.confidence)
    for row in rows.to_dict("records"):
        before, after, half_width = row["base_value"], row["value"], row["half_width"]
        is_significant = abs(after - before) > max(half_width, COUNT_RESOLUTION * before)
        change, low, high = (
            (after - before + offset) / before if before else None
            for offset in (0, -half_width, half_width)
        )
        yield row, Difference(before, after, is_significant, change, low, high)


def _get_row_key(record: Record) -> tuple[str, str, str, str]:
    return record["baseline"], record["config"], record["params"], record["workload"]


def compute_rows(testbed: Testbed, kernels: Sequence[str], workloads: Sequence[str]) -> list[Row]:
    """Compare each kernel with its baseline, in each of `workloads` and in their geometric mean.

    The rows are in the order of `kernels`, then of `params`, and then of `workloads`. A single
    pair of cells has no interval, and gives no row.
    """
    rows: dict[tuple[str, ...], Row] = {}
    for metric, is_mean in ((TIME, False), (TIME, True), (ELAPSED_METRIC, False)):
        if metric in testbed.per_op:
            for record, difference in _compare_times(testbed, workloads, metric, is_mean=is_mean):
                if record["repetitions"] > 1:
                    row = rows.setdefault(key := _get_row_key(record), Row(*key, {}, {}))
                    row.metrics[metric], row.speedups[metric] = difference, record
    for metric in COUNTS:
        if metric in testbed.per_op:
            for record, difference in _compare_counts(testbed, metric):
                if (key := _get_row_key(record)) in rows:
                    rows[key].metrics[metric] = difference

    params, labels = list(testbed.samples["params"].unique()), [*workloads, MEAN]
    return sorted(
        (row for row in rows.values() if TIME in row.metrics),
        key=lambda row: (
            kernels.index(row.kernel),
            params.index(row.params),
            labels.index(row.workload),
        ),
    )
