"""The result of a comparison: its rows, regressions and cautions, and their JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby

from jumpswitch.analysis.cautions import find_contention, find_imprecise_speedups
from jumpswitch.analysis.profiles import ProfiledCells, find_profiled_cells
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.analysis.verdicts import FASTER, SLOWER
from jumpswitch.compare import differences
from jumpswitch.compare.causes import Cause, find_causes
from jumpswitch.compare.differences import TIME, Row
from jumpswitch.compare.gate import GatedTime
from jumpswitch.compare.workloads import read_output_tail
from jumpswitch.store import ConfigInfo, Run

UNEQUAL_WORK_THRESHOLD = 0.01
"""The change in system calls per operation above which two kernels did different work."""


@dataclass(frozen=True, eq=False)
class ComparedKernel:
    name: str
    """Its name in the comparison. In `run` it is `config.name`."""
    run: Run
    config: ConfigInfo

    @cached_property
    def output_tail(self) -> list[str] | None:
        """The last lines of the user's command, if it ran."""
        return read_output_tail(self.run, self.config.name)

    def get_json_object(self) -> dict[str, object]:
        return self.config.model_dump(mode="json") | {
            "name": self.name,
            "folder": str(self.run.directory),
            "output": self.output_tail,
        }


@dataclass(frozen=True)
class Contrast:
    """One table: a kernel against its baseline, on one testbed, with a row for each workload."""

    testbed: Testbed
    baseline: ComparedKernel
    kernel: ComparedKernel
    params: str
    rows: Sequence[Row]

    @cached_property
    def causes(self) -> dict[str, list[Cause]]:
        """The functions that changed most, for each workload that is faster or slower."""
        changed = [row for row in self.rows if row.speedups[TIME]["verdict"] in (FASTER, SLOWER)]
        if not changed:
            return {}
        before, after = map(self._find_cells_by_workload, (self.baseline, self.kernel))
        return {
            row.workload: find_causes(
                self.testbed, before.get(row.workload, {}), after.get(row.workload, {})
            )
            for row in changed
        }

    def _find_cells_by_workload(self, kernel: ComparedKernel) -> dict[str, ProfiledCells]:
        cells_by_case = find_profiled_cells(kernel.run, self.testbed.engine)
        return {
            workload: cells_by_config.get(kernel.config.name, {})
            for (workload, params), cells_by_config in cells_by_case.items()
            if params == self.params
        }

    def list_json_objects(self) -> Iterator[dict[str, object]]:
        for row in self.rows:
            yield {
                "engine": self.testbed.engine,
                "cpu": self.testbed.cpu,
                "numbers": self.testbed.kind,
                "verdict": row.verdict,
                "baseline": row.baseline,
                "kernel": row.kernel,
                "workload": row.workload,
                "params": row.params,
                "repetitions": row.speedups[TIME]["repetitions"],
                "speedup": row.speedups[TIME]["speedup"],
                "metrics": {name: asdict(metric) for name, metric in row.metrics.items()},
                "functions": [cause._asdict() for cause in self.causes.get(row.workload, ())],
            }


@dataclass(frozen=True)
class ComparisonSummary:
    kernels: Sequence[ComparedKernel]
    workloads: Sequence[str]
    testbeds: Sequence[Testbed]
    """Their configurations have the names of `kernels`, and their relations select the pairs."""
    cautions: Sequence[str]
    limit: float | None
    """The largest permitted relative increase of a time: `--fail-above`."""
    repetition_count: int | None = None
    """The number of repetitions before any were added."""

    @cached_property
    def contrasts(self) -> list[Contrast]:
        kernels = {kernel.name: kernel for kernel in self.kernels}
        return [
            Contrast(testbed, kernels[baseline], kernels[name], params, list(rows))
            for testbed in self.testbeds
            for (baseline, name, params), rows in groupby(
                differences.compute_rows(testbed, list(kernels), self.workloads),
                lambda row: (row.baseline, row.kernel, row.params),
            )
        ]

    @property
    def rows(self) -> list[Row]:
        return [row for contrast in self.contrasts for row in contrast.rows]

    @property
    def gated_times(self) -> list[GatedTime]:
        if (limit := self.limit) is None:
            return []
        return [GatedTime(row, label, limit) for row in self.rows for label in row.time_metrics]

    @property
    def regressions(self) -> list[str]:
        return [time.describe_regression() for time in self.gated_times if time.is_regression]

    @property
    def undecided_messages(self) -> list[str]:
        return [time.describe_bound() for time in self.gated_times if time.is_undecided]

    def _find_unequal_work(self) -> Iterator[str]:
        """Yield a caution for each row whose kernels made different numbers of system calls.

        A benchmark that runs for a fixed time takes that time on any kernel.
        """
        for row in self.rows:
            calls = row.metrics.get("syscalls")
            if calls and calls.significant and abs(calls.change or 0) > UNEQUAL_WORK_THRESHOLD:
                yield (
                    f"{row.workload} made {calls.change:+.1%} system calls per operation on "
                    f"{row.kernel}, so the work differs. If it runs for a fixed time, its time "
                    "is not comparable: divide by its operation count with --count."
                )

    @property
    def all_cautions(self) -> list[str]:
        testbed_cautions = (
            f"{caution.problem} {caution.remedy}"
            for testbed in self.testbeds
            for caution in (*find_contention(testbed), *find_imprecise_speedups(testbed))
        )
        gate_cautions = (
            f"{message}; narrow its interval with --precision."
            for message in self.undecided_messages
        )
        cautions = [*self.cautions, *self._find_unequal_work(), *testbed_cautions, *gate_cautions]
        return list(dict.fromkeys(cautions))

    def get_json_object(self) -> dict[str, object]:
        return {
            "folder": str(self.kernels[0].run.directory),
            "baseline": self.kernels[0].name,
            "kernels": [kernel.get_json_object() for kernel in self.kernels],
            "boots": self.repetition_count,
            "differences": [
                row for contrast in self.contrasts for row in contrast.list_json_objects()
            ],
            "cautions": self.all_cautions,
            "fail_above": self.limit,
            "regressions": self.regressions,
            "undecided": self.undecided_messages,
        }
