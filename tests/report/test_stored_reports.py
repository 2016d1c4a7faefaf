"""Runs that earlier versions stored still load and report."""

import shutil
import subprocess
import sys

import pytest

from jumpswitch import paths, report, store
from jumpswitch.render.plot import Plot
from jumpswitch.store.samples import list_cells

pytestmark = pytest.mark.integration

REFERENCE = paths.ROOT / "results/reference"
RELEASED = paths.ROOT / "tests/report/released"
"""A run of format 1, as the first release wrote it. It is never regenerated."""

parametrize_stored_runs = pytest.mark.parametrize(
    "directory",
    [RELEASED, *sorted({REFERENCE, *(path.parent for path in REFERENCE.rglob(store.INFO))})],
    ids=lambda directory: directory.name,
)


def copy_run_data(source, destination):
    for path in source.iterdir():
        if path.is_file() and path.name != store.REPORT:
            shutil.copy(path, destination)


def list_report_files(directory):
    return sorted(
        str(path.relative_to(directory))
        for pattern in ("figures/*", "tables/*")
        for path in directory.glob(pattern)
    )


@parametrize_stored_runs
def test_stored_run_loads_all_rows_and_cells(directory, tmp_path):
    copy_run_data(directory, tmp_path)
    run = store.load(tmp_path)
    assert len(run.samples) == (directory / store.SAMPLES).read_text().count("\n") - 1
    assert len(list_cells(run.samples)) == run.info.measured
    assert run.info.measured + len(run.info.skipped) == run.info.cells


@parametrize_stored_runs
def test_stored_run_reports_same_files(directory, tmp_path, monkeypatch):
    # Drawing takes most of the time, and test_report.py covers it.
    monkeypatch.setattr(Plot, "render", lambda plot, format: b"figure")
    copy_run_data(directory, tmp_path)
    assert "speedup over" in report.write_report(tmp_path).read_text()
    if directory != RELEASED:
        assert list_report_files(tmp_path) == list_report_files(directory)


def test_reporting_does_not_import_kernel_builder(tmp_path):
    copy_run_data(REFERENCE / "ibpb", tmp_path)
    script = (
        "import pathlib, sys, jumpswitch.report; "
        "jumpswitch.report.write_report(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert "jumpswitch.studies.pibe" in modules
    assert "jumpswitch.kernel.build" not in modules
