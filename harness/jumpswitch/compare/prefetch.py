"""Use idle jobs to cache the repetitions that a comparison may add next.

A run adds one repetition at a time, so that its result does not depend on the number of jobs.
With few workloads, most jobs would then be idle.
"""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path

from jumpswitch.compare.cached_engine import CachedEngine
from jumpswitch.errors import CellError
from jumpswitch.runner.executor import Batch, LocalExecutor, TaskResult
from jumpswitch.runner.journal import Task
from jumpswitch.runner.repetitions import MAX_ADDED_REPETITIONS, count_repetitions, repeat_task


def _list_next_tasks(batch: Batch, max_repetition: int) -> Iterator[Task]:
    """Yield the further repetitions of the batch's pending sample groups, the earliest first."""
    counts = count_repetitions(batch.tasks)
    tasks_by_group = {task.key.sample_group: task for task in batch.pending if task.is_extensible}
    for offset in range(1, MAX_ADDED_REPETITIONS + 1):
        for group, task in tasks_by_group.items():
            if counts[group] + offset <= max_repetition:
                yield repeat_task(task, counts[group] + offset)


class PrefetchingExecutor(LocalExecutor):
    """Fills the last wave of each batch with cells that go only to the cache."""

    def __init__(self, planned_repetition_count: int) -> None:
        self._max_repetition = planned_repetition_count + MAX_ADDED_REPETITIONS

    def execute_batch(self, batch: Batch) -> Generator[TaskResult]:
        engine, artifacts = batch.engine, batch.artifacts
        if not isinstance(engine, CachedEngine):
            yield from super().execute_batch(batch)
            return

        def is_uncached(task: Task) -> bool:
            return not engine.is_cached(task.cell, artifacts.get_kernel(task.cell), artifacts.image)

        def prefetch_task(task: Task) -> None:
            # If the run needs a cell that failed here, it runs it again and reports the failure.
            with suppress(CellError), tempfile.TemporaryDirectory() as directory:
                kernel = artifacts.get_kernel(task.cell)
                engine.run(task.cell, kernel, artifacts.image, Path(directory))

        unfinished = {task.key for task in filter(is_uncached, batch.pending)}
        next_tasks = filter(is_uncached, _list_next_tasks(batch, self._max_repetition))
        waiting = list(islice(next_tasks, -len(unfinished) % engine.jobs))
        with ThreadPool(engine.jobs) as pool, closing(super().execute_batch(batch)) as results:
            while True:
                if waiting and len(unfinished) < engine.jobs:
                    pool.map_async(prefetch_task, waiting, chunksize=1)
                    waiting = []
                if not (result := next(results, None)):
                    break
                unfinished.discard(result.task.key)
                yield result
            pool.close()
            pool.join()
