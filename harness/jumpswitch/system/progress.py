"""Report a run's progress: as a bar on a terminal, and as periodic lines in a log."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as ProgressBar

logger = logging.getLogger(__name__)

LINE_INTERVAL_SECONDS = 15
NOTICE_DELAY_SECONDS = 2
LONG_RUN_SECONDS = 60
# An estimate needs this many finished cells, or this fraction of the remaining ones if fewer.
MIN_FINISHED_CELLS = 10
MIN_FINISHED_FRACTION = 0.1


@contextmanager
def announce_if_slow(message: str) -> Iterator[None]:
    """Log `message` if the block takes longer than NOTICE_DELAY_SECONDS."""
    timer = threading.Timer(NOTICE_DELAY_SECONDS, logger.info, [message])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class TimeEstimator:
    """Estimate the remaining time, assuming that the cells of one workload take equally long."""

    def __init__(self, workloads: Iterable[str], jobs: int) -> None:
        self._remaining_counts = Counter(workloads)
        self._durations: dict[str, list[float]] = defaultdict(list)
        self.jobs = jobs

    def record_cell(self, workload: str, seconds: float) -> None:
        self._remaining_counts[workload] -= 1
        self._durations[workload].append(seconds)

    def requeue_cells(self, workload: str, cell_count: int) -> None:
        self._remaining_counts[workload] += cell_count

    @property
    def is_ready(self) -> bool:
        """Whether enough cells have finished for an estimate.

        The first cells' times include builds and boots, which a long run's estimate would multiply.
        """
        finished_count = sum(map(len, self._durations.values()))
        remaining_count = self._remaining_counts.total()
        return finished_count >= min(MIN_FINISHED_CELLS, remaining_count * MIN_FINISHED_FRACTION)

    def estimate_remaining_seconds(self) -> float:
        means = {workload: fmean(durations) for workload, durations in self._durations.items()}
        default_mean = fmean(means.values())
        total_seconds = sum(
            count * means.get(workload, default_mean)
            for workload, count in self._remaining_counts.items()
        )
        return total_seconds / self.jobs


class Progress:
    def __init__(
        self,
        console: Console,
        title: str,
        finished_count: int,
        total_count: int,
        estimator: TimeEstimator,
    ):
        self._console = console
        self._title = title
        self._finished_count = finished_count
        self._total_count = total_count
        self.estimator = estimator
        self._next_line_time = 0.0
        self._bar = ProgressBar(
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[remaining]}"),
            console=console,
            disable=not console.is_interactive,
            refresh_per_second=1,
        )
        self._task = self._bar.add_task(
            title, total=total_count, completed=finished_count, remaining=""
        )

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_interactive:
            self._bar.stop()

    @property
    def has_long_to_run(self) -> bool:
        """Whether more than LONG_RUN_SECONDS remain, or too few cells are done to tell."""
        estimator = self.estimator
        return not estimator.is_ready or estimator.estimate_remaining_seconds() > LONG_RUN_SECONDS

    def requeue_cells(self, workload: str, cell_count: int) -> None:
        """Count finished cells as unfinished again."""
        self._finished_count -= cell_count
        self.estimator.requeue_cells(workload, cell_count)

    def record_cell(self, workload: str, seconds: float) -> None:
        self._finished_count += 1
        self.estimator.record_cell(workload, seconds)
        is_finished = self._finished_count == self._total_count
        if is_finished:
            remaining = "done"
        elif self.estimator.is_ready:
            remaining = f"about {format_duration(self.estimator.estimate_remaining_seconds())} left"
        else:
            remaining = "no time estimate yet"
        self._bar.update(self._task, completed=self._finished_count, remaining=remaining)
        is_line_due = is_finished or time.monotonic() >= self._next_line_time
        if is_line_due and not self._console.is_interactive:
            self._console.print(
                f"{self._title}: {self._finished_count}/{self._total_count} cells, {remaining}"
            )
            self._next_line_time = time.monotonic() + LINE_INTERVAL_SECONDS
