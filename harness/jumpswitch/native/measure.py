"""Time every microbenchmark."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jumpswitch.native import driver
from jumpswitch.native.assembly import Benchmark
from jumpswitch.native.host_cpu import HostCpu
from jumpswitch.native.trials import Median, Trial, TrialFilter

ROUND_COUNT = 20
"""Rounds per process. Processes get different physical pages, and so different cache conflicts."""
MIN_PROCESS_COUNT, MAX_PROCESS_COUNT = 3, 12


@dataclass(frozen=True)
class Measurements:
    host_cpu: HostCpu
    ghz: float
    cycles: Mapping[str, Median]
    """The cycles of one operation, by benchmark key."""
    disturbed_count: int = 0
    """The number of medians in `cycles` that had too few quiet trials."""

    def __getitem__(self, key: str) -> float:
        return self.cycles[key].value

    def compute_call_overhead(self, call: str) -> Median:
        """Return the cycles that `call` takes beyond an unprotected indirect call."""
        return self.cycles[f"call/{call}/alone"].subtract(self.cycles["call/indirect/alone"])

    @property
    def title(self) -> str:
        return self.host_cpu.format_title(self.ghz)


def measure_benchmarks(host_cpu: HostCpu, benchmarks: Sequence[Benchmark]) -> Measurements:
    """Repeat until all benchmarks have enough quiet trials, up to `MAX_PROCESS_COUNT` times."""
    program = driver.build_driver(benchmarks)
    trials: defaultdict[str, list[Trial]] = defaultdict(list)
    for process_count in range(1, MAX_PROCESS_COUNT + 1):
        for line in driver.run_pinned(host_cpu, [program, str(ROUND_COUNT)]).splitlines():
            key, timings = line.split(maxsplit=1)
            trials[key].append(Trial.parse_line(timings))
        trial_filter = TrialFilter.from_trials(trials.values())
        disturbed_count = sum(
            not trial_filter.has_enough_quiet_trials(group) for group in trials.values()
        )
        if process_count >= MIN_PROCESS_COUNT and not disturbed_count:
            break

    selected = {
        benchmark: trial_filter.select_trials(trials[benchmark.key]) for benchmark in benchmarks
    }
    cycles = {
        benchmark.key: Median.from_values(
            trial.cycles / benchmark.operation_count for trial in group
        )
        for benchmark, group in selected.items()
    }
    ghz = statistics.median(trial.ghz for group in selected.values() for trial in group)
    return Measurements(host_cpu, ghz, cycles, disturbed_count)
