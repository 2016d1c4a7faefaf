"""Add repetitions to a run where its intervals are wider than its precision."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from jumpswitch import store
from jumpswitch.analysis.precision import list_imprecise_pairs
from jumpswitch.analysis.testbed import split
from jumpswitch.definitions.cell import Layout
from jumpswitch.engines import get_engine_spec
from jumpswitch.runner.journal import Task
from jumpswitch.store.cell_results import CellKey, get_key

MAX_ADDED_REPETITIONS = 9
"""The budget of each sample group."""

type TaskRepeater = Callable[[Task, int], Task]
"""Return the task for a repetition number, given the first task of its sample group."""


@dataclass(frozen=True)
class Sampling:
    """The options `--layout` and `--precision`."""

    layout: Layout = "varied"
    precision: float | None = None

    def is_extensible(self, engine_name: str, has_default_count: bool) -> bool:
        """Return whether repetitions may be added to a sample group of `engine_name`."""
        varies_layout = self.layout == "varied" and get_engine_spec(engine_name).varies_layout
        return self.precision is not None or (has_default_count and varies_layout)


DEFAULT_SAMPLING = Sampling()


def repeat_task(task: Task, repetition: int) -> Task:
    return replace(task, cell=replace(task.cell, repetition=repetition))


def count_repetitions(tasks: Sequence[Task]) -> Counter[str]:
    return Counter(task.key.sample_group for task in tasks)


def extend_tasks(
    planned: Sequence[Task], repetition_counts: Mapping[str, int], repeat: TaskRepeater
) -> Iterator[Task]:
    """Yield `planned`, with each sample group extended to its entry in `repetition_counts`."""
    planned_counts = count_repetitions(planned)
    first_tasks: dict[str, Task] = {}
    for task in planned:
        yield task
        first_task = first_tasks.setdefault(group := task.key.sample_group, task)
        if task.cell.repetition == planned_counts[group]:
            for repetition in range(planned_counts[group], repetition_counts.get(group, 0)):
                yield repeat(first_task, repetition + 1)


def plan_next_round(run: store.Run, planned: Sequence[Task]) -> dict[str, int]:
    """Return the repetition counts of `run`, raised by one for each pair that is too imprecise.

    A sample group with a failed cell is not extended: the next command retries that cell first.
    """
    precision = run.info.precision
    assert precision
    planned_counts = count_repetitions([task for task in planned if task.is_extensible])
    for cell in (*run.info.failures, *run.info.skipped):
        del planned_counts[get_key(cell).sample_group]
    counts = dict(precision.repetitions)
    for testbed in split(run.samples, run.info):
        for *pair, pair_count in list_imprecise_pairs(testbed, precision.half_width):
            groups = [
                CellKey(testbed.engine, config, workload, params, 1).sample_group
                for workload, params, config in pair
            ]
            if all(
                group in planned_counts
                and pair_count < planned_counts[group] + MAX_ADDED_REPETITIONS
                for group in groups
            ):
                for group in groups:
                    if pair_count >= counts.get(group, planned_counts[group]):
                        counts[group] = pair_count + 1
    return counts
