"""The interface that executes a run's cells, and its implementation for the local host."""

import logging
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from multiprocessing.pool import ThreadPool
from typing import NamedTuple, Protocol

from jumpswitch.definitions.cell import Sample
from jumpswitch.engines.base import DurationEstimator, Engine, EngineOptions, GroupRunner
from jumpswitch.engines.selection import select_engines
from jumpswitch.errors import CellError
from jumpswitch.qemu import kvm_probe
from jumpswitch.runner.artifacts import Artifacts
from jumpswitch.runner.journal import Journal, Task
from jumpswitch.system.progress import Progress, format_duration

logger = logging.getLogger(__name__)


def interleave_tasks(tasks: Sequence[Task]) -> list[Task]:
    """Order `tasks` so that drift in the host's speed affects all configurations equally.

    A workload's configurations run consecutively, and each repetition rotates their order by one.
    """
    rounds: dict[tuple[int, str], list[Task]] = {}
    for task in sorted(tasks, key=lambda task: task.cell.repetition):
        rounds.setdefault((task.cell.repetition, task.cell.workload.name), []).append(task)
    ordered = []
    for (repetition, _), group in rounds.items():
        rotation = (repetition - 1) % len(group)
        ordered += group[rotation:] + group[:rotation]
    return ordered


def _group_tasks(engine: Engine, tasks: Sequence[Task]) -> list[list[Task]]:
    if not isinstance(engine, GroupRunner):
        return [[task] for task in tasks]
    groups = engine.group_cells([task.cell for task in tasks])
    return [[tasks[index] for index in group] for group in groups]


@dataclass(frozen=True)
class Batch:
    """The tasks of a run that belong to one engine."""

    engine: Engine
    tasks: Sequence[Task]
    pending: Sequence[Task]
    artifacts: Artifacts
    journal: Journal
    progress: Progress

    def format_summary(self, concurrency: str) -> str:
        finished_count = len(self.tasks) - len(self.pending)
        resumed_note = f"; {finished_count} already finished" if finished_count else ""
        title = f"{self.engine.name} on {self.engine.cpu}"
        return f"{title}: {len(self.pending)} to run, {concurrency}{resumed_note}"


class TaskResult(NamedTuple):
    task: Task
    outcome: list[Sample] | CellError
    seconds: float
    host: str = ""
    """The name of the worker's host. It is empty for a local task."""


class Executor(Protocol):
    def select_engines(
        self,
        names: Sequence[str],
        options: EngineOptions,
        get_boot_files: kvm_probe.BootFilesFactory,
    ) -> list[Engine]:
        """Return the engines that the `--engine` values in `names` select on this executor."""

    def execute_batch(self, batch: Batch) -> Generator[TaskResult]:
        """Run each pending task, and write its raw output to the journal's cell directory."""


class LocalExecutor:
    def select_engines(
        self,
        names: Sequence[str],
        options: EngineOptions,
        get_boot_files: kvm_probe.BootFilesFactory,
    ) -> list[Engine]:
        return select_engines(names, options, get_boot_files)

    def execute_batch(self, batch: Batch) -> Generator[TaskResult]:
        engine, artifacts = batch.engine, batch.artifacts

        def execute_group(tasks: Sequence[Task]) -> list[TaskResult]:
            start, cells = time.monotonic(), [task.cell for task in tasks]
            directories = [batch.journal.create_cell_directory(task).resolve() for task in tasks]
            kernel = artifacts.get_kernel(cells[0])
            outcomes: Sequence[list[Sample] | CellError]
            try:
                if isinstance(engine, GroupRunner):
                    outcomes = engine.run_group(cells, kernel, artifacts.image, directories)
                else:
                    outcomes = [engine.run(cells[0], kernel, artifacts.image, directories[0])]
            except CellError as error:
                outcomes = [error] * len(tasks)
            seconds = (time.monotonic() - start) / len(tasks)
            return list(map(TaskResult, tasks, outcomes, repeat(seconds), strict=False))

        logger.info("%s", batch.format_summary(f"{engine.jobs} at a time"))
        if isinstance(engine, DurationEstimator):
            cells = [task.cell for task in batch.pending]
            seconds = engine.estimate_seconds(cells, artifacts.kernels, artifacts.image)
            logger.info("%s should take about %s", engine.name, format_duration(seconds))
        # Unlike those of a ThreadPoolExecutor, this pool's threads do not delay the exit after
        # Ctrl-C. Each QEMU is killed when its thread exits.
        with ThreadPool(engine.jobs) as pool:
            groups = _group_tasks(engine, interleave_tasks(batch.pending))
            yield from chain.from_iterable(pool.imap_unordered(execute_group, groups))
