"""Repair a run's directory before its command measures or reports. The caller holds its lock."""

import math
from collections.abc import Iterator, Sequence

lazy import pandas as pd

from jumpswitch import store
from jumpswitch.definitions.cell import Sample
from jumpswitch.runner import site_summary
from jumpswitch.runner.artifacts import Artifacts
from jumpswitch.runner.journal import Journal, Task
from jumpswitch.sites import table as site_table
from jumpswitch.store import cell_results, samples
from jumpswitch.store.cell_results import CELL_SAMPLES_FILE, DamagedCellError
from jumpswitch.store.sample_validation import parse_and_validate
from jumpswitch.store.samples import CELL_COLUMNS, REPLAYED, DamagedSamplesError


def repair_cells(tasks: Sequence[Task], journal: Journal) -> None:
    """Restore each damaged readings.json from samples.csv.

    A cell whose result is in neither file becomes pending again.
    """
    table = _read_valid_samples(journal)
    for task in _find_damaged_cells(tasks, journal):
        if table is not None and (cell_samples := _extract_samples(table, task)):
            journal.record_success(task, cell_samples)
        else:
            (journal.directory / task.path / CELL_SAMPLES_FILE).unlink()
    if table is None:
        finished_count = sum(
            (journal.directory / task.path / CELL_SAMPLES_FILE).exists() for task in tasks
        )
        if finished_count < journal.info.measured:
            journal.mark_unfinished(finished_count)


def _read_valid_samples(journal: Journal) -> pd.DataFrame | None:
    try:
        return parse_and_validate((journal.directory / samples.SAMPLES).read_bytes(), journal.info)
    except FileNotFoundError, DamagedSamplesError:
        return None


def _find_damaged_cells(tasks: Sequence[Task], journal: Journal) -> Iterator[Task]:
    for task in tasks:
        try:
            cell_results.read_cell_samples(journal.directory / task.path)
        except FileNotFoundError:
            continue
        except DamagedCellError:
            yield task


def _extract_samples(table: pd.DataFrame, task: Task) -> list[Sample]:
    rows = table[(table[CELL_COLUMNS] == list(task.key)).all(axis="columns")]
    return [
        Sample(
            row["scope"],
            row["metric"],
            row["unit"],
            int(row["value"]) if row["unit"] != "s" and row["value"].is_integer() else row["value"],
            None if math.isnan(row["time"]) else row["time"],
            row["cpu"] if row["metric"] == REPLAYED else None,
        )
        for row in rows.to_dict("records")
    ]


def repair_sites(tasks: Sequence[Task], artifacts: Artifacts, journal: Journal) -> None:
    """Write a run's table of sites if it is missing or damaged, and no cell is lost."""
    directory, path = journal.directory, journal.directory / site_table.FILE
    finished_count = sum((directory / task.path / CELL_SAMPLES_FILE).exists() for task in tasks)
    if finished_count < journal.info.measured or site_table.is_intact(directory):
        return
    if path.exists():
        store.back_up(path)
    site_summary.write_site_table(directory, tasks, artifacts)
    if site_table.is_intact(directory):
        (directory / store.REPORT).unlink(missing_ok=True)
