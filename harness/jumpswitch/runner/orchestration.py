"""Measure the cells that a run's directory lacks."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_state_path

from jumpswitch import store
from jumpswitch.engines.base import DurationEstimator, Engine
from jumpswitch.errors import CellError, UnsupportedError
from jumpswitch.guest import boot_parameters
from jumpswitch.guest.log_monitor import CONSOLE_LOG
from jumpswitch.runner import repair, repetitions, site_summary
from jumpswitch.runner.executor import Batch, Executor, TaskResult
from jumpswitch.runner.journal import (
    Journal,
    Task,
    get_default_directory,
    lock_run_directory,
)
from jumpswitch.runner.plan import RunPlan, describe_run
from jumpswitch.runner.preview import PreviewSchedule, select_suite_samples
from jumpswitch.sites import table as site_table
from jumpswitch.system.files import write_atomically
from jumpswitch.system.log import get_console
from jumpswitch.system.progress import Progress, TimeEstimator

logger = logging.getLogger(__name__)


def _record_results(results: Iterable[TaskResult], batch: Batch, fail_fast: bool) -> Iterator[Task]:
    """Record `results` in the journal, and yield each one's task.

    This runs in the main thread, so that no record is partial.
    """
    for task, outcome, seconds, worker_host in results:
        if isinstance(outcome, UnsupportedError) and not fail_fast:
            batch.journal.record_skip(task, str(outcome))
        elif isinstance(outcome, CellError):
            batch.journal.record_failure(task, str(outcome), worker_host)
            log = batch.journal.directory / task.path / CONSOLE_LOG
            if fail_fast:
                raise CellError(f"{task}: {outcome}\nThe guest's logs are in {log.parent}")
            logger.error(
                "failed%s: %s: %s\n  see %s",
                worker_host and f" on {worker_host}",
                task,
                outcome,
                log,
            )
        else:
            batch.journal.record_success(task, outcome, worker_host)
        batch.progress.record_cell(task.cell.workload.name, seconds)
        yield task


@dataclass
class _Execution:
    """A run whose directory is locked."""

    plan: RunPlan
    """The planned cells, without the added repetitions."""
    journal: Journal
    executor: Executor
    fail_fast: bool
    on_partial_run: Callable[[store.Run], None] | None
    on_preview: Callable[[store.Run], None] | None

    def __post_init__(self) -> None:
        self.extended_plan = self.plan.extend_tasks(self.journal.info.precision)

    def add_repetitions(self) -> bool:
        """Extend the plan where an interval is too wide, and return whether any is."""
        if not (precision := self.journal.info.precision):
            return False
        counts = repetitions.plan_next_round(store.load(self.journal.directory), self.plan.tasks)
        if counts == precision.repetitions:
            return False
        logger.info("Adding repetitions where an interval is wider than the precision")
        precision = precision.model_copy(update={"repetitions": counts})
        self.extended_plan = self.plan.extend_tasks(precision)
        self.journal.record_added_repetitions(precision, len(self.extended_plan.tasks))
        return True

    def _report_other_engines(self, engine: Engine) -> None:
        tasks, directory = self.extended_plan.tasks, self.journal.directory
        other_tasks = (task for task in tasks if task.engine.name != engine.name)
        if self.on_partial_run and any(map(self.journal.has_result, other_tasks)):
            site_summary.write_site_table(directory, tasks, self.extended_plan.artifacts)
            self.journal.write_summary(tasks)
            self.on_partial_run(store.load(directory))

    def _write_summary_and_keep_report(self) -> None:
        """Write an unfinished run's summary, and keep the report from `on_partial_run`.

        That report omits the newest samples. The resumed run replaces it, but a finished run
        would not.
        """
        report_path = self.journal.directory / store.REPORT
        page = report_path.read_bytes() if report_path.exists() else None
        self.journal.write_summary(self.extended_plan.tasks)
        if page is not None and not self.journal.info.finished:
            write_atomically(report_path, page)

    def _preview_suites(self, recorded_tasks: Iterable[Task], batch: Batch) -> None:
        """Consume `recorded_tasks`, and pass each suite's first repetition to `on_preview`."""
        schedule = PreviewSchedule(batch.engine, batch.pending)
        for task in recorded_tasks:
            if schedule.record_task(task) and self.on_preview and batch.progress.has_long_to_run:
                self._write_summary_and_keep_report()
                self.on_preview(select_suite_samples(store.load(self.journal.directory), task))

    def _execute_pending_tasks(self, engine: Engine) -> None:
        journal, run_tasks = self.journal, self.extended_plan.tasks
        tasks, pending = (
            [task for task in candidates if task.engine.name == engine.name]
            for candidates in (run_tasks, journal.list_pending_tasks(run_tasks))
        )
        if not pending:
            journal.write_summary(run_tasks)
            return
        try:
            if isinstance(engine, DurationEstimator):
                self._report_other_engines(engine)
            estimator = TimeEstimator((task.cell.workload.name for task in pending), engine.jobs)
            progress = Progress(
                get_console(), engine.name, len(tasks) - len(pending), len(tasks), estimator
            )
            batch = Batch(engine, tasks, pending, self.extended_plan.artifacts, journal, progress)
            with progress, closing(self.executor.execute_batch(batch)) as results:
                self._preview_suites(_record_results(results, batch, self.fail_fast), batch)
        except BaseException:
            self._write_summary_and_keep_report()
            raise
        journal.write_summary(run_tasks)

    def execute_engines(self) -> None:
        """Run the unfinished cells, one engine after the other."""
        # This raises before any file is modified if cells were lost.
        self.journal.list_pending_tasks(self.extended_plan.tasks)
        stale_site_table = self.journal.directory / site_table.FILE
        stale_site_table.unlink(missing_ok=True)
        for engine in {task.engine.name: task.engine for task in self.plan.tasks}.values():
            self._execute_pending_tasks(engine)
            while self.add_repetitions():
                self._execute_pending_tasks(engine)
        stale_site_table.unlink(missing_ok=True)


def _select_default_directory(plan: RunPlan, info: store.RunInfo) -> Path:
    """Return results/NAME-DIGEST, below the state directory if it would be in a user's source."""
    directory = get_default_directory(info)
    sources = {task.cell.config.build.source for task in plan.tasks}
    if any(source and directory.resolve().is_relative_to(source.resolve()) for source in sources):
        return user_state_path("jumpswitch") / directory
    return directory


@contextmanager
def execute_run(
    plan: RunPlan,
    executor: Executor,
    directory: Path | None = None,
    *,
    fail_fast: bool = False,
    on_partial_run: Callable[[store.Run], None] | None = None,
    on_preview: Callable[[store.Run], None] | None = None,
) -> Iterator[store.Run]:
    """Check `plan`, lock its directory, measure the missing cells and yield the run.

    Damaged derived files are repaired. The lock is held until the block ends. If `fail_fast` is
    set, the first failed cell raises LabError. Otherwise the others still run. Before a slow engine
    starts, `on_partial_run` receives the results of the other engines. In a long run,
    `on_preview` receives the first repetition of each suite of workloads as soon as that is done.
    """
    boot_parameters.check_cells((task.cell for task in plan.tasks), plan.artifacts.kernels)
    info = describe_run(plan)
    directory = directory or _select_default_directory(plan, info)
    with lock_run_directory(directory, info) as journal:
        execution = _Execution(plan, journal, executor, fail_fast, on_partial_run, on_preview)
        repair.repair_cells(execution.extended_plan.tasks, journal)
        if journal.is_complete and not execution.add_repetitions():
            logger.info("%s holds this run, finished. For a new run, pass --out", directory)
        else:
            logger.info(
                "Writing to %s. If the run is interrupted, the same command resumes it", directory
            )
            execution.execute_engines()
        repair.repair_sites(
            execution.extended_plan.tasks, execution.extended_plan.artifacts, journal
        )
        yield store.load(directory)
