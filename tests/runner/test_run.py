"""`jumpswitch run`, from the command line to the run's directory."""

import importlib
import itertools
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from fakes.lab import CELLS
from jumpswitch import engines, report, store
from jumpswitch.analysis import testbed
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.errors import CellError, LabError, UnsupportedError
from jumpswitch.guest import image
from jumpswitch.report import terminal
from jumpswitch.runner import artifacts
from jumpswitch.system import progress
from jumpswitch.system.progress import Progress

pytestmark = pytest.mark.integration


def panic_on_unsafe(cell, directory):
    if cell.config.name == "unsafe":
        raise CellError(f"the guest's kernel crashed; see {directory}/qemu.log")


def test_report_is_written_before_a_slow_engine_starts(lab):
    timed = importlib.import_module("jumpswitch.engines.timed")
    reported_engines, boots_before_report = [], []

    def write_report(directory):
        reported_engines.append(set(store.load(directory).samples["engine"]))
        boots_before_report.append(len(lab.booted))
        (directory / store.REPORT).write_text("")

    lab.monkeypatch.setattr(timed.Timed, "estimate_seconds", lambda *_: 600, raising=False)
    lab.monkeypatch.setattr(report, "write_report", write_report)
    status, text = lab.run("--engine=timed")
    assert status == 0
    assert reported_engines == [{"fake"}, {"fake", "timed"}]
    assert boots_before_report == [CELLS, 2 * CELLS]
    assert text.index("Report:") < text.index("timed should take about")


@pytest.mark.parametrize(
    ("measured_count", "expected_pages"), [(CELLS + 1, ["fake"]), (2 * CELLS, [])]
)
def test_interrupt_keeps_early_report_of_unfinished_run(lab, measured_count, expected_pages):
    timed = importlib.import_module("jumpswitch.engines.timed")
    report_path, cell_numbers = lab.out / store.REPORT, itertools.count(1)

    def write_report(directory):
        report_path.write_text(" ".join(store.load(directory).samples["engine"].unique()))

    def record_cell(*_):
        if next(cell_numbers) == measured_count:
            raise KeyboardInterrupt

    lab.monkeypatch.setattr(timed.Timed, "estimate_seconds", lambda *_: 600, raising=False)
    lab.monkeypatch.setattr(report, "write_report", write_report)
    lab.monkeypatch.setattr(Progress, "record_cell", record_cell)
    assert lab.run("--engine=timed")[0] == 130
    assert [path.read_text() for path in lab.out.glob(store.REPORT)] == expected_pages
    assert store.load(lab.out).info.measured == measured_count

    assert lab.run("--engine=timed")[0] == 0
    assert report_path.read_text() == "fake timed"


@pytest.mark.parametrize(("long_run_seconds", "preview_count"), [(0, 1), (3600, 0)])
def test_long_run_previews_its_first_repetition(lab, long_run_seconds, preview_count):
    lab.monkeypatch.setattr(progress, "LONG_RUN_SECONDS", long_run_seconds)
    lab.monkeypatch.setattr(lab.engine.Fake, "jobs", 1)
    previewed_runs = []

    def print_preview(run, console):
        previewed_runs.append(run)
        terminal.print_preview(run, console)

    lab.monkeypatch.setattr("jumpswitch.cli.commands.run.print_preview", print_preview)
    status, text = lab.run()
    assert status == 0
    assert text.count("Preliminary: ") == len(previewed_runs) == preview_count
    for run in previewed_runs:
        assert run.info.measured < CELLS
        assert run.samples.groupby(["config", "workload", "repetition"]).ngroups == CELLS / 3
    assert store.load(lab.out).info.is_complete


def test_image_and_kernels_are_built_concurrently(lab):
    barrier = threading.Barrier(2, timeout=30)

    def build_after_barrier(result):
        barrier.wait()
        return result

    lab.monkeypatch.setattr(image, "build_image", lambda *_: build_after_barrier("disk"))
    lab.monkeypatch.setattr(artifacts, "build_kernel", lambda *_, name: build_after_barrier(name))
    built = artifacts.build_artifacts([load_configuration("base")])
    assert (built.image, built.kernels) == ("disk", {"base": "base"})


def test_run_prints_a_table_and_writes_a_report(lab):
    lab.monkeypatch.setattr(report, "write_report", lab.write_report)
    status, text = lab.run()
    assert status == 0
    assert f"{CELLS}/{CELLS} cells" in text
    assert "+inline" in text
    assert str(lab.out / "report.html") in text
    assert (lab.out / "figures/figure6.png").exists()

    columns = "engine,host,cpu,config,workload,params,repetition,time,scope,metric,unit,value\n"
    assert (lab.out / "samples.csv").read_text().startswith(columns)
    run = store.load(lab.out)
    assert len(run.samples) == 2 * CELLS
    assert list(run.samples.config.unique()) == ["base", "inline", "unsafe"]
    assert set(run.samples.cpu) == {"Imaginary, Inc. 9000"}
    assert set(run.samples.params) == {""}
    assert run.samples.time.isna().all()
    assert run.info.finished


def test_run_builds_only_the_kernels_in_use(lab):
    lab.run("--config", "base,unsafe")
    assert len(lab.built) == 1


def test_configurations_are_interleaved_in_rotating_order(lab):
    lab.monkeypatch.setattr(lab.engine.Fake, "jobs", 1)
    lab.run("--workload", "lmbench.null")
    assert [cell.config.name[0] for cell in lab.booted] == [*"biu", *"iub", *"ubi"]


def test_failed_cell_stops_no_other_and_is_retried(lab):
    lab.on_boot(panic_on_unsafe)
    status, text = lab.run()
    assert status == 1
    assert f"6 of {CELLS} cells failed" in text
    run = store.load(lab.out)
    assert set(run.samples.config) == {"base", "inline"}
    assert (lab.out / run.failures[0].log).read_text() == "booted unsafe\n"
    assert run.failures[0].console == "booted unsafe"
    assert str(Path.cwd()) not in (lab.out / "run.json").read_text()

    lab.on_boot(lambda cell, directory: None)
    assert lab.run()[0] == 0
    assert [cell.config.name for cell in lab.booted] == ["unsafe"] * 6
    assert not store.load(lab.out).failures


def test_unsupported_cell_is_skipped_with_the_reason(lab):
    def skip_ibrs(cell, directory):
        if cell.config.name == "ibrs":
            raise UnsupportedError("the guest's CPU lacks ibrs")

    lab.monkeypatch.setattr(report, "write_report", lab.write_report)
    lab.on_boot(skip_ibrs)
    status, text = lab.run("--config", "base,ibrs")
    reason = "Skipped 6 of ibrs's cells under fake: the guest's CPU lacks ibrs."
    assert status == 0
    assert reason in text
    assert "CPU lacks ibrs" in (lab.out / "report.html").read_text()
    run = store.load(lab.out)
    assert (set(run.samples.config), run.failures) == ({"base"}, ())

    lab.booted.clear()
    assert reason in lab.run("--config", "base,ibrs")[1]
    assert lab.booted == []


def test_report_is_written_even_if_every_cell_fails(lab):
    lab.monkeypatch.setattr(report, "write_report", lab.write_report)
    lab.on_boot(panic_on_unsafe)
    assert lab.run("--config", "unsafe")[0] == 1
    assert "kernel crashed" in (lab.out / "report.html").read_text()


def test_finished_run_is_unmodified_even_without_its_cells(lab):
    lab.run()
    shutil.rmtree(lab.out / "cells")
    before = lab.snapshot()
    lab.booted.clear()
    status, text = lab.run()
    assert (status, lab.booted, lab.snapshot()) == (0, [], before)
    assert "finished" in text


def test_samples_are_not_overwritten_if_their_cells_are_missing(lab):
    lab.on_boot(panic_on_unsafe)
    lab.run()
    shutil.rmtree(lab.out / "cells")
    before = lab.snapshot()
    status, text = lab.run()
    assert (status, lab.snapshot()) == (1, before)
    assert "cannot be resumed" in text


@pytest.mark.parametrize("change", ["list of cells", "configuration base", "engine's version"])
def test_run_is_not_resumed_with_different_inputs(lab, change):
    lab.on_boot(panic_on_unsafe)
    lab.run()
    before = lab.snapshot()
    if change == "configuration base":
        lab.kernel.digest = "k2"
    if change == "engine's version":
        lab.monkeypatch.setattr(lab.engine.Fake, "describe", lambda engine: {"version": 2})
    status, text = lab.run(*(["--repeat=4"] if change == "list of cells" else []))
    assert (status, lab.snapshot()) == (1, before)
    assert change in text


def test_default_directory_depends_on_the_inputs(lab):
    for digest in ("k1", "k1", "k2"):
        lab.kernel.digest = digest
        assert lab.command("run", "trial.toml", "--engine=fake")[0] == 0
    assert len(list(Path("results").glob("trial-*/samples.csv"))) == 2
    assert len(lab.booted) == 2 * CELLS


def test_directory_with_unrelated_files_is_rejected(lab):
    lab.out.mkdir(parents=True)
    (lab.out / "samples.csv").write_text("mine")
    status, text = lab.run()
    assert (status, lab.built) == (1, [])
    assert "not a run" in text


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--config=inlnie", "did you mean 'inline'"),
        ("--config=,", "at least one name"),
        ("--workload=lmbnech", "did you mean 'lmbench'"),
        ("--engine=modle", "did you mean 'model'"),
        ("--scheduler=lab1", "takes tls://HOST:PORT"),
        ("--repeat=0", "from 1 to"),
        ("--out=trial.toml", "Not a directory"),
    ],
)
def test_invalid_option_is_reported_before_any_build(lab, option, message):
    status, text = lab.run(option)
    assert (status, lab.built) == (1, [])
    assert message in text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.json", '{"format": 99}', "has format 99"),
        ("run.json", "[]", "damaged"),
        ("run.json", '{"format": 1}', "Field required"),
        ("samples.csv", "a;b\n1;2\n", "not as jumpswitch wrote it"),
        ("samples.csv", "", "not as jumpswitch wrote it"),
    ],
)
def test_damaged_run_error_names_the_problem(lab, name, text, message):
    lab.run()
    shutil.rmtree(lab.out / "cells")
    (lab.out / name).write_text(text)
    status, output = lab.command("counters", lab.out)
    assert status == 1
    assert message in output


def test_build_prints_json(lab):
    status, text = lab.command("build", "+inline", "--json")
    fields = json.loads(text)
    assert (status, list(fields)) == (0, ["kernel", "vmlinux", "image", "cmdline"])
    assert "jumpswitch=inline" in fields["cmdline"].split()


def test_start_up_imports_no_large_library():
    script = "import sys, jumpswitch.cli as c; c.create_application(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"matplotlib", "pandas", "pydantic", "scipy"} & set(modules)


def test_gem5_path_reaches_the_engine(lab):
    gem5_paths = []
    lab.monkeypatch.setattr(
        engines,
        "create_engine",
        lambda _, options: gem5_paths.append(options.gem5) or lab.engine.Fake(),
    )
    status, text = lab.run("--gem5", "my gem5.opt")
    assert (status, gem5_paths) == (1, [])
    assert "add --engine gem5" in text

    lab.monkeypatch.setenv("JUMPSWITCH_GEM5", "my gem5.opt")
    assert lab.run()[0] == 0
    assert gem5_paths == [Path("my gem5.opt")]


def test_boot_cpu_reaches_the_engine(lab):
    status, text = lab.run("--boot-cpu", "atomic")
    assert status == 1
    assert "does not use --boot-cpu; add --engine gem5" in text

    def reject_options(_name, options):
        raise LabError(f"received {options.boot_cpu}")

    lab.monkeypatch.setattr(engines, "create_engine", reject_options)
    assert "received atomic" in lab.run("--boot-cpu", "atomic", "--engine", "gem5")[1]


def test_duration_estimate_is_printed_before_the_first_cell(lab):
    lab.monkeypatch.setattr(
        lab.engine.Fake,
        "estimate_seconds",
        lambda self, cells, *artifacts: 600 * len(cells),
        raising=False,
    )
    text = lab.run()[1]
    assert text.index("should take about 3 h 0 min") < text.index(f"1/{CELLS} cells")


def test_baseline_key_is_recorded_and_selects_the_reference(lab):
    Path("trial.toml").write_text(
        """
        config.candidate = { extends = "base", baseline = "reference" }
        config.reference = { extends = "base" }
        matrix = [{ configs = ["base", "candidate", "reference"], workloads = "lmbench.null" }]
        """
    )
    status, text = lab.run()
    assert status == 0, text
    run = store.load(lab.out)
    expected = {"base": "base", "candidate": "reference", "reference": "base"}
    assert {config.name: config.baseline for config in run.info.configurations} == expected
    [fake_testbed] = testbed.split(run.samples, run.info)
    assert fake_testbed.relations.baselines == expected
