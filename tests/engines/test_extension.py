"""One file adds an engine, and its `EngineSpec` takes effect in every layer."""

import sys
from pathlib import Path

import pytest

from jumpswitch import engines, report, store

pytestmark = pytest.mark.integration

TOY_ENGINE = """
from jumpswitch.definitions.cell import Sample
from jumpswitch.engines.base import EngineSpec


class ToyEngine:
    name, cpu, jobs = "toy", "toy-cpu", 1

    def describe(self):
        return {"version": 1}

    def run(self, cell, kernel, image, directory):
        seconds = len(cell.config.name) + cell.repetition / 100
        return [Sample("total", "ops", "count", 1000), Sample("total", "seconds", "s", seconds)]


SPEC = EngineSpec(
    create=lambda options: ToyEngine(),
    kind="estimated",
    default_repetitions=2,
    unsupported_sweeps={"jumpswitch.*": "it has no call sites"},
)
"""
MATRIX = '[[matrix]]\nconfigs = ["base", "unsafe"]\nworkloads = "lmbench.null"\n'
SWEEP = "sweep.jumpswitch.slots = [1, 2]\n"


@pytest.fixture
def run_toy(lab, tmp_path, monkeypatch):
    """Add the toy engine, and yield a function that runs an experiment's text on it."""
    (directory := tmp_path / "engines").mkdir()
    (directory / "toy.py").write_text(TOY_ENGINE)
    monkeypatch.setattr(engines, "__path__", [*engines.__path__, str(directory)])

    def run_experiment(text):
        Path("toy.toml").write_text(text)
        return lab.command("run", "toy.toml", "--engine=toy", "--out", lab.out)

    yield run_experiment
    sys.modules.pop("jumpswitch.engines.toy", None)


def test_results_are_labelled_with_the_engine_kind(lab, run_toy):
    lab.monkeypatch.setattr(report, "write_report", lab.write_report)
    status, text = run_toy(MATRIX)
    assert status == 0, text
    assert "estimated by toy on toy-cpu" in " ".join(text.split())
    assert "estimated by toy on toy-cpu" in (lab.out / store.REPORT).read_text()


def test_default_repetitions_apply(lab, run_toy):
    assert run_toy(MATRIX)[0] == 0
    assert set(store.load(lab.out).samples.repetition) == {1, 2}


def test_matrix_with_an_unsupported_sweep_is_skipped(lab, run_toy):
    assert run_toy(MATRIX + MATRIX + SWEEP)[0] == 0
    assert set(store.load(lab.out).samples.params) == {""}


def test_unsupported_sweep_is_an_error_if_the_matrix_names_the_engine(run_toy):
    status, text = run_toy(MATRIX + SWEEP + 'engines = "toy"')
    assert status == 1
    assert "toy cannot sweep jumpswitch.slots: it has no call sites" in text
