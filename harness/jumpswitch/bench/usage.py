"""Measure the resource usage of a function and of the processes that it starts."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import NamedTuple

Task = Callable[[], object]


class Usage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float


def _measure_task(task: Task) -> Usage:
    start = time.monotonic()
    task()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Usage(
        usage.ru_utime + usage.ru_stime + time.process_time(),
        time.monotonic() - start,
        usage.ru_maxrss / 1024,
    )


def measure_usage(task: Task) -> Usage:
    """Return the usage of `task`, which is pickled and run in a new process.

    Peak memory is that of its largest child, among all that the process has ever had.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as parent:
        return parent.submit(_measure_task, task).result()


def measure_interleaved(*tasks: Task, repetitions: int = 3) -> list[Usage]:
    """Return the median usage of each task. Runs alternate, so that load changes affect all."""
    rounds = [[measure_usage(task) for task in tasks] for _ in range(repetitions)]
    return [Usage(*map(median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
