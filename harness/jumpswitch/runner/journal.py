"""Write a run's directory so that the run can be resumed, however the writing process exits.

A cell is finished once its readings.json exists. samples.csv is generated from those files.
"""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from jumpswitch import store
from jumpswitch.definitions.cell import Cell, Sample
from jumpswitch.engines.base import Engine
from jumpswitch.errors import LabError
from jumpswitch.guest.log_monitor import CONSOLE_LOG
from jumpswitch.store import cell_results, samples
from jumpswitch.store.cell_results import CELL_SAMPLES_FILE, HOST_FILE, CellKey
from jumpswitch.system import cache
from jumpswitch.system.files import write_atomically

LOCK_FILE = ".lock"
ARCHIVE_DIRECTORY = "set-aside"
CONSOLE_LINE_COUNT = 30


@dataclass(frozen=True)
class Task:
    """A cell, and the engine that measures it."""

    engine: Engine
    cell: Cell
    is_extensible: bool = False
    """Whether the run may add repetitions to its sample group."""

    @property
    def params(self) -> str:
        return ";".join(f"{key}={value}" for key, value in self.cell.params)

    @property
    def key(self) -> CellKey:
        cell = self.cell
        return CellKey(
            self.engine.name, cell.config.name, cell.workload.name, self.params, cell.repetition
        )

    @property
    def path(self) -> Path:
        """The cell's directory, relative to the run directory."""
        return self.key.path

    def __str__(self) -> str:
        config = f"{self.cell.config.name} {self.params}".strip()
        return f"{self.cell.workload.name} on {config}, repetition {self.cell.repetition}"


def _get_run_inputs(info: store.RunInfo) -> dict[str, object]:
    """Return the inputs that must be unchanged for a run to resume.

    The keys appear in error messages, and are hashed into the name of the default directory.
    """
    return {
        "the list of cells": info.experiment_digest,
        "the layout": info.layout,
        "the precision": info.precision and (info.precision.half_width, info.precision.engines),
        "the image": info.image_digest,
        "the host": (info.host.name, info.host.cpu),
        **{f"the configuration {c.name}": (c.kernel, c.cmdline) for c in info.configurations},
        **{f"the workload {w.name}": w.digest for w in info.workloads},
        **{f"the {e.name} engine's CPU": e.cpu for e in info.engines},
        **{
            f"the {e.name} engine's {key}": value
            for e in info.engines
            for key, value in e.settings.items()
        },
    }


def get_default_directory(info: store.RunInfo) -> Path:
    """Return results/EXPERIMENT-DIGEST, so that only equal inputs resume a run."""
    return Path(
        "results",
        f"{quote(info.experiment, safe='')}-{cache.compute_digest(_get_run_inputs(info))[:8]}",
    )


def _load_resumed_info(directory: Path, requested: store.RunInfo) -> store.RunInfo:
    """Return the run.json in `directory`. Raise LabError if its inputs differ from `requested`."""
    stored = store.read_info(directory)
    stored_inputs, requested_inputs = _get_run_inputs(stored), _get_run_inputs(requested)
    # A key that only one of them has follows from a change in the list of cells or in a version.
    changed = [
        key
        for key in stored_inputs
        if key in requested_inputs and stored_inputs[key] != requested_inputs[key]
    ]
    if changed := changed or sorted(stored_inputs.keys() ^ requested_inputs.keys()):
        raise LabError(
            f"{directory} holds a run with other inputs (changed: {', '.join(changed[:5])}). "
            "It was not modified; pass another --out, or none"
        )
    # The inputs are equal, so this only adds the keys that an older version did not record.
    return stored.model_copy(
        update={"configurations": requested.configurations, "cell_order": requested.cell_order}
    )


def scrub_paths(text: str, directory: Path) -> str:
    """Return `text` without host-specific paths, for storage in run.json.

    Paths below `directory` become relative, and the cache's root becomes CACHE.
    """
    return text.replace(f"{directory}/", "").replace(str(cache.get_root_directory()), "CACHE")


class Journal:
    def __init__(self, directory: Path, info: store.RunInfo) -> None:
        self.directory = directory
        self.info = info
        self._failures: list[store.Failure] = []
        self._skipped: dict[Path, store.Skip] = {}

    @property
    def is_complete(self) -> bool:
        return self.info.is_complete

    def has_result(self, task: Task) -> bool:
        return (self.directory / task.path / CELL_SAMPLES_FILE).exists()

    def list_pending_tasks(self, tasks: Sequence[Task]) -> list[Task]:
        """Return those of `tasks` that have no result, and that this process has not attempted."""
        pending = [task for task in tasks if not self.has_result(task)]
        if len(tasks) - len(pending) < self.info.measured:
            raise LabError(
                f"{self.directory} cannot be resumed: part of its cells/ directory is missing. "
                "It was not modified; pass another --out"
            )
        attempted = {*map(cell_results.get_key, (*self._failures, *self._skipped.values()))}
        return [task for task in pending if task.key not in attempted]

    def record_added_repetitions(self, precision: store.PrecisionInfo, cell_count: int) -> None:
        """Record `precision`, with which the run has `cell_count` cells, before those cells run."""
        self._update_info(precision=precision, cells=cell_count, finished=None)

    def create_cell_directory(self, task: Task) -> Path:
        """Create an empty directory for the raw output of `task`, and return it."""
        directory = self.directory / task.path
        if directory.exists():
            shutil.rmtree(directory)
        directory.mkdir(parents=True)
        return directory

    def register_worker(self, worker: store.WorkerInfo) -> str:
        """Record `worker` before it runs cells, and return an empty string.

        If its engines differ from those recorded earlier, return the difference instead.
        """
        workers = {recorded.name: recorded for recorded in self.info.workers}
        engines_by_name = {
            engine.name: engine for engine in workers.get(worker.name, worker).engines
        }
        for engine in worker.engines:
            if difference := engine.describe_difference(
                engines_by_name.setdefault(engine.name, engine)
            ):
                return difference
        measured = workers.get(worker.name, worker).measured
        update = {"engines": tuple(engines_by_name.values()), "measured": measured}
        workers[worker.name] = worker.model_copy(update=update)
        self._update_info(workers=tuple(workers[name] for name in sorted(workers)))
        return ""

    def read_worker_host(self, task: Task) -> str:
        """Return the host name of the worker that finished `task`, or an empty string."""
        return cell_results.read_worker_host(self.directory / task.path)

    def mark_unfinished(self, measured_count: int) -> None:
        """Mark the run as unfinished, with only `measured_count` cells measured."""
        self._update_info(measured=measured_count, finished=None)

    def archive_results(self, tasks: Sequence[Task], host: str) -> None:
        """Remove the finished `tasks` from the run, and move their files to set-aside/`host`."""
        self._update_info(measured=max(self.info.measured - len(tasks), 0))
        for task in tasks:
            destination = self.directory / ARCHIVE_DIRECTORY / quote(host, safe="") / task.path
            shutil.rmtree(destination, ignore_errors=True)
            destination.parent.mkdir(parents=True, exist_ok=True)
            (self.directory / task.path).rename(destination)

    def record_success(self, task: Task, cell_samples: Iterable[Sample], host: str = "") -> None:
        if host:
            write_atomically(self.directory / task.path / HOST_FILE, host + "\n")
        write_atomically(
            self.directory / task.path / CELL_SAMPLES_FILE, json.dumps(list(cell_samples))
        )

    def record_skip(self, task: Task, reason: str) -> None:
        self._skipped[task.path] = store.Skip(**task.key._asdict(), reason=reason)

    def record_failure(self, task: Task, error: str, host: str = "") -> None:
        write_atomically(self.directory / task.path / "error.txt", error + "\n")
        log = self.directory / task.path / CONSOLE_LOG
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        console_tail = "\n".join(lines[-CONSOLE_LINE_COUNT:])
        self._failures.append(
            store.Failure(
                **task.key._asdict(),
                error=scrub_paths(error, self.directory.resolve()),
                log=str(task.path / CONSOLE_LOG),
                console=scrub_paths(console_tail, self.directory.resolve()),
                host=host,
            )
        )

    def write_summary(self, tasks: Sequence[Task]) -> None:
        """Write samples.csv and then run.json, which records its row count and checksums."""
        tasks_by_host: dict[str, list[Task]] = defaultdict(list)
        finished = list(filter(self.has_result, tasks))
        for task in finished:
            tasks_by_host[self.read_worker_host(task)].append(task)
        measured_count = len(finished)
        text = samples.format_rows(
            row
            for task in finished
            for row in cell_results.read_rows(self.directory, self.info, task.key)
        )
        description = samples.describe_samples(text.encode())
        path = self.directory / store.SAMPLES
        if path.exists() and set(path.read_bytes().splitlines()) - set(text.encode().splitlines()):
            store.back_up(path)
        # The report describes the previous samples. Deleting it makes `run` write it again.
        (self.directory / store.REPORT).unlink(missing_ok=True)
        write_atomically(path, text)

        is_finished = measured_count + len(self._failures) + len(self._skipped) == len(tasks)
        self._update_info(
            measured=measured_count,
            samples=description,
            failures=tuple(sorted(self._failures, key=lambda failure: failure.log)),
            skipped=tuple(skip for _, skip in sorted(self._skipped.items())),
            finished=get_current_time() if is_finished else None,
            workers=tuple(
                worker.model_copy(update={"measured": _count_cells(tasks_by_host[worker.name])})
                for worker in self.info.workers
            ),
        )

    def _update_info(self, **fields: object) -> None:
        self.info = self.info.model_copy(update=fields)
        store.write_info(self.directory, self.info)


def _count_cells(tasks: Iterable[Task]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for task in tasks:
        counts[task.engine.name][task.cell.workload.name] += 1
    return {engine: dict(workloads) for engine, workloads in counts.items()}


def get_current_time() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def check_run_directory(directory: Path) -> None:
    """Raise LabError if a run in `directory` would overwrite unrelated files."""
    names = [path.name for path in directory.iterdir()] if directory.exists() else []
    if store.INFO in names:
        store.read_info(directory)
    elif any(not name.startswith(".") for name in names):
        raise LabError(f"{directory} holds files that are not a run; use a new or empty directory")


@contextmanager
def lock_run_directory(directory: Path, info: store.RunInfo) -> Iterator[Journal]:
    """Lock `directory`, and yield the journal of a new run or of one with the same inputs."""
    check_run_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise LabError(f"another run is writing to {directory}") from None
    with lock:
        if (directory / store.INFO).exists():
            info = _load_resumed_info(directory, info)
        else:
            store.write_info(directory, info)
        yield Journal(directory, info)
