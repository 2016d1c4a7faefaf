"""Adding repetitions until a run reaches its precision, with a fake engine."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jumpswitch import engines, store
from jumpswitch.analysis.precision import list_imprecise_pairs
from jumpswitch.analysis.testbed import split
from jumpswitch.definitions.cell import Sample
from jumpswitch.errors import CellError

pytestmark = pytest.mark.integration

DEVIATION_BY_GROUP = {("inline", "lmbench.read"): 0.003, ("unsafe", "lmbench.null"): 0.2}
SECONDS_BY_CONFIG = {"base": 1, "inline": 0.9, "unsafe": 0.8}


@pytest.fixture
def noisy_lab(lab, monkeypatch):
    def run_cell(engine, cell, kernel, image, directory):
        engine.boot(cell, directory)
        deviation = DEVIATION_BY_GROUP.get((cell.config.name, cell.workload.name), 0)
        noise = random.Random(cell.repetition).lognormvariate(0, deviation)
        seconds = SECONDS_BY_CONFIG[cell.config.name] * noise
        return [Sample("total", "ops", "count", 1), Sample("total", "seconds", "s", seconds)]

    monkeypatch.setattr(lab.engine.Fake, "run", run_cell)
    spec = replace(lab.engine.SPEC, varies_layout=True)
    monkeypatch.setitem(engines.get_engine_specs(), "fake", spec)
    return lab


def count_cells(cells):
    return Counter((cell.config.name, cell.workload.name) for cell in cells)


def test_only_wide_intervals_get_repetitions_up_to_the_budget(noisy_lab):
    status, text = noisy_lab.run()
    counts = count_cells(noisy_lab.booted)
    assert status == 0
    assert counts["unsafe", "lmbench.read"] == counts["inline", "lmbench.null"] == 3
    assert 3 < counts["inline", "lmbench.read"] == counts["base", "lmbench.read"] < 12
    assert counts["unsafe", "lmbench.null"] == counts["base", "lmbench.null"] == 12
    assert "lmbench.null are wider than the precision" in " ".join(text.split())

    run = store.load(noisy_lab.out)
    assert run.info.cells == run.info.measured == counts.total()
    [testbed] = split(run.samples, run.info)
    row = testbed.speedups.query("config == 'inline' and workload == 'lmbench.read'").iloc[0]
    assert row["high"] - row["speedup"] <= 0.003


@pytest.mark.parametrize("options", [["--repeat=3"], ["--layout=linked"]])
def test_explicit_count_and_linked_layout_add_nothing(noisy_lab, options):
    noisy_lab.run(*options)
    assert set(count_cells(noisy_lab.booted).values()) == {3}


def test_precision_extends_an_explicit_count(noisy_lab):
    noisy_lab.run("--repeat=2", "--precision=10%")
    counts = count_cells(noisy_lab.booted)
    assert counts["inline", "lmbench.read"] == 2 < counts["unsafe", "lmbench.null"]


def test_failed_added_cell_is_retried_and_gives_the_same_run(noisy_lab, tmp_path):
    def fail_fifth_repetition(cell, directory):
        if cell.repetition == 5:
            raise CellError("lost")

    noisy_lab.run(out=tmp_path / "whole")
    noisy_lab.on_boot(fail_fifth_repetition)
    assert noisy_lab.run()[0] == 1
    assert max(cell.repetition for cell in noisy_lab.booted) == 5

    noisy_lab.on_boot(lambda cell, directory: None)
    assert noisy_lab.run()[0] == 0
    assert min(cell.repetition for cell in noisy_lab.booted) == 5
    samples = [(path / store.SAMPLES).read_text() for path in (noisy_lab.out, tmp_path / "whole")]
    assert samples[0] == samples[1]

    snapshot = noisy_lab.snapshot()
    assert "holds this run, finished" in noisy_lab.run()[1]
    assert noisy_lab.snapshot() == snapshot


@pytest.mark.parametrize(("deviation", "speedup"), [(0.002, 0), (0.005, 0), (0.004, 0.1)])
def test_intervals_keep_their_coverage_under_the_stopping_rule(synthetic, deviation, speedup):
    generator = np.random.default_rng(3)
    names = [f"w{index}" for index in range(1000)]
    groups = {("base", name): generator.lognormal(0, deviation, 12) for name in names}
    groups |= {("inline", name): [1 / (1 + speedup)] * 12 for name in names}
    [full] = split(synthetic.make_times(groups))
    full = replace(full, precision=store.PrecisionInfo(engines=("model",)))

    counts = pd.Series(3, index=names)
    for _ in range(10):
        is_run = full.samples["repetition"] <= full.samples["workload"].map(counts)
        testbed = replace(full, samples=full.samples[is_run])
        counts[[group[0] for group, _, _ in list_imprecise_pairs(testbed, None)]] += 1
    rows = testbed.speedups
    assert rows["repetitions"].max() > 3
    assert ((rows["low"] < speedup) & (speedup < rows["high"])).mean() > 0.93
