"""Time every path in every mode and layout."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from jumpswitch.native.host_cpu import HostCpu
from jumpswitch.native.kernel import driver
from jumpswitch.native.trials import Median, Trial, TrialFilter

ROUND_COUNT = 6
"""Rounds per process. Processes get different physical pages, and so different cache conflicts."""
MIN_PROCESS_COUNT, MAX_PROCESS_COUNT = 3, 12
"""For each layout."""

KEY_COLUMNS = ["path", "layout", "mode"]


@dataclass(frozen=True)
class KernelMeasurements:
    frame: pd.DataFrame
    """A row for each of `KEY_COLUMNS`, with the columns of kernel.csv."""
    cpu_name: str
    title: str
    disturbed_count: int = 0
    """The number of rows that had too few quiet trials."""


def measure_paths(host_cpu: HostCpu, kernels: Sequence[Path]) -> KernelMeasurements:
    """Run `kernels` in turn, each until its rows have enough quiet trials or its limit of runs."""
    trials: defaultdict[tuple[str, int, str], list[Trial]] = defaultdict(list)
    paths: dict[str, driver.PathOutput] = {}
    pending_layouts = set(range(len(kernels)))
    for process_count in range(1, MAX_PROCESS_COUNT + 1):
        for layout in sorted(pending_layouts):
            for path in driver.time_paths(kernels[layout], host_cpu, ROUND_COUNT):
                paths[path.name] = path
                for mode, trial in path.trials:
                    trials[path.name, layout, mode].append(trial)
        trial_filter = TrialFilter.from_trials(trials.values())
        disturbed_layouts = [
            layout
            for (_, layout, _), group in trials.items()
            if not trial_filter.has_enough_quiet_trials(group)
        ]
        if process_count >= MIN_PROCESS_COUNT:
            pending_layouts = set(disturbed_layouts)
        if not pending_layouts:
            break

    selected = {key: trial_filter.select_trials(group) for key, group in trials.items()}
    rows = (
        (
            *(name, layout, mode, paths[name].is_held_out, paths[name].branch_count),
            *Median.from_values(trial.cycles for trial in group),
            paths[name].return_count,
        )
        for (name, layout, mode), group in selected.items()
    )
    columns = [*KEY_COLUMNS, "held_out", "branches", "cycles", "low", "high", "trials", "returns"]
    ghz = statistics.median(trial.ghz for group in selected.values() for trial in group)
    frame = pd.DataFrame(rows, columns=columns)
    return KernelMeasurements(
        frame, host_cpu.name, host_cpu.format_title(ghz), len(disturbed_layouts)
    )
