"""Load a run's directory: validate samples.csv, and rebuild it from cells/ if it is damaged.

run.json and samples.csv are complete without cells/, and name no path outside the directory.
"""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

lazy import pandas as pd

from jumpswitch.store import cell_results, samples
from jumpswitch.store.cell_results import DamagedCellError, get_key
from jumpswitch.store.run_info import (
    FORMAT,
    INFO,
    CellInfo,
    ConfigInfo,
    EngineInfo,
    Failure,
    HostInfo,
    PrecisionInfo,
    RunInfo,
    SamplesInfo,
    Skip,
    WorkerInfo,
    WorkloadInfo,
    read_info,
)
from jumpswitch.store.sample_validation import parse_and_validate
from jumpswitch.store.samples import COLUMNS, REPLAYED, SAMPLES, DamagedSamplesError
from jumpswitch.system.files import write_atomically

__all__ = [
    "COLUMNS",
    "FORMAT",
    "INFO",
    "REPLAYED",
    "REPORT",
    "SAMPLES",
    "CellInfo",
    "ConfigInfo",
    "DamagedSamplesError",
    "EngineInfo",
    "Failure",
    "HostInfo",
    "PrecisionInfo",
    "Run",
    "RunInfo",
    "SamplesInfo",
    "Skip",
    "WorkerInfo",
    "WorkloadInfo",
    "back_up",
    "load",
    "read_info",
    "write_info",
]

REPORT = "report.html"
BACKUPS = "backups"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    directory: Path
    info: RunInfo
    samples: pd.DataFrame
    """In the order of run.json. For an empty field, `params` is "" and `time` is NaN."""

    @property
    def failures(self) -> tuple[Failure, ...]:
        return self.info.failures


def write_info(directory: Path, info: RunInfo) -> None:
    write_atomically(directory / INFO, info.model_dump_json(indent=2) + "\n")


def back_up(path: Path) -> Path:
    """Copy a file that is about to be replaced into backups/, under a hash of its content."""
    content = path.read_bytes()
    stem, _, suffixes = path.name.partition(".")
    backup = path.parent / BACKUPS / f"{stem}-{hashlib.sha256(content).hexdigest()[:8]}.{suffixes}"
    backup.parent.mkdir(exist_ok=True)
    backup.write_bytes(content)
    return backup


def load(directory: Path) -> Run:
    """Return the run in `directory`, with samples that match its run.json.

    A damaged samples.csv is rebuilt from cells/, and a warning is logged. If that is impossible,
    raise DamagedSamplesError.
    """
    info, path = read_info(directory), directory / SAMPLES
    try:
        content = path.read_bytes()
        run = Run(directory, info, samples.sort_rows(parse_and_validate(content, info), info))
    except FileNotFoundError:
        return _recover(directory, info, f"{path} is missing")
    except DamagedSamplesError as error:
        return _recover(directory, info, f"{path} is not as jumpswitch wrote it: {error}")

    if not info.samples or info.samples.sha256 != hashlib.sha256(content).hexdigest():
        # Validation is approximate for such a file, so intact cells take precedence.
        with suppress(DamagedSamplesError, DamagedCellError):
            text = _format_cells(directory, info)
            table = samples.sort_rows(parse_and_validate(text.encode(), info), info)
            if not table.equals(run.samples):
                _replace_samples(path, text, f"{path} has values that differ from its cells")
                return Run(directory, info, table)
    return run


def _format_cells(directory: Path, info: RunInfo) -> str:
    cells = cell_results.find_finished_cells(directory)
    return samples.format_rows(
        row
        for cell in sorted(cells, key=cell_results.build_sort_key(info))
        for row in cell_results.read_rows(directory, info, cell)
    )


def _recover(directory: Path, info: RunInfo, problem: str) -> Run:
    """Return the run as cells/ records it. `problem` describes the damage to samples.csv."""
    try:
        text = _format_cells(directory, info)
        cells = set(cell_results.find_finished_cells(directory))
        if len(cells) < info.measured:
            raise DamagedSamplesError(f"it has {len(cells)} of the {info.measured} measured cells")
        if len(cells) > info.measured and not info.is_complete:
            info = _add_unrecorded_cells(info, cells, text)
        table = samples.sort_rows(parse_and_validate(text.encode(), info), info)
    except (DamagedSamplesError, DamagedCellError) as error:
        has_cells = (directory / cell_results.DIRECTORY).exists()
        raise DamagedSamplesError(
            f"{problem}.\nIt cannot be rebuilt from cells/: "
            f"{error if has_cells else 'there is no such directory'}.\n"
            "Restore the file. Otherwise the run's command measures lost cells again, "
            "and with a new --out all cells"
        ) from None
    if info.finished:
        _replace_samples(directory / SAMPLES, text, problem)
    else:
        # The run's writer may still be running, so its files are not modified.
        logger.warning("%s. The run is unfinished; reading %d cells instead", problem, len(cells))
    return Run(directory, info, table)


def _add_unrecorded_cells(info: RunInfo, cells: set[cell_results.CellKey], text: str) -> RunInfo:
    """Return `info` updated with `cells`, which an interrupted writer has not yet recorded."""
    return info.model_copy(
        update={
            "measured": len(cells),
            "samples": samples.describe_samples(text.encode()),
            "failures": tuple(
                failure for failure in info.failures if get_key(failure) not in cells
            ),
            "skipped": tuple(skip for skip in info.skipped if get_key(skip) not in cells),
            "finished": None,
        }
    )


def _replace_samples(path: Path, text: str, problem: str) -> None:
    """Write the rebuilt `text` if the directory is writable, and log the outcome."""
    try:
        outcome = "Rebuilt it from cells/"
        if path.exists():
            outcome += f", and kept the old file as {back_up(path)}"
        write_atomically(path, text)
    except OSError as error:
        outcome = f"Reading cells/ instead, since it cannot be replaced: {error.strerror}"
    logger.warning("%s. %s", problem, outcome)
