"""The report's summary, and the titles of an experiment that is not the paper's."""

import re
from collections import Counter

import pandas as pd
import pytest

from jumpswitch import report
from jumpswitch.analysis.testbed import split
from jumpswitch.report import figures, verdicts
from jumpswitch.report.summary import build_summary

pytestmark = pytest.mark.integration

MANY_CONFIGS = {"base": 6, "a": 4, "b": 3, "c": 5, "d": 6, "e": 8}
"""Seconds per operation."""


def summarise_run(run):
    [testbed] = split(run.samples, run.info)
    return build_summary(testbed, run.info)


@pytest.fixture
def own_run(synthetic, tmp_path):
    """A run in which the configuration `patched`, labelled "My patch", has no description."""
    samples = synthetic.make_times(
        {
            (config, workload): [seconds] * 2
            for workload, times in {"walk": (5, 4), "copy": (4, 5), "idle": (1, 1)}.items()
            for config, seconds in zip(("base", "patched"), times, strict=True)
        }
    )
    base = {"name": "base", "label": "base", "description": "Retpolines", "cmdline": "pti=on"}
    base |= {"kernel": "c" * 16, "release": "6.1.0"}
    patched = base | {"name": "patched", "label": "My patch", "cmdline": "pti=on nosmt"}
    configurations = [base, patched | {"patches": ["fs: call directly"]}]
    return synthetic.save(tmp_path, samples, experiment="walks", configurations=configurations)


def test_summary_states_comparison_answer_and_configurations(own_run):
    summary = summarise_run(own_run)
    assert summary.comparison == (
        "This run compares base and My patch on walk, copy and idle. "
        "Times are estimated by model on haswell."
    )
    assert summary.answers == [
        "Compared with base, My patch is faster in walk (speedup +25.0% ±0.0); "
        "slower in copy (speedup -20.0% ±0.0); no different in idle (speedup +0.0% ±0.0)."
    ]
    assert [line[:4] for line in summary.configurations.get_lines()] == [
        ["configuration", "description", "baseline", "walk"],
        ["base", "Retpolines", "", "-"],
        ["My patch", "base with fs: call directly, nosmt", "base", "+25.0±0.0"],
    ]


def test_own_experiment_has_own_titles_and_no_claims(own_run):
    [plot] = figures.plots(split(own_run.samples, own_run.info))
    assert plot.heading == "walks: speedups"
    assert plot.figure.legends[0].texts[0].get_text() == "My patch"
    page = report.write_report(own_run.directory).read_text()
    assert page.partition("<h2")[2].startswith(' id="summary"')
    assert not any(word in page for word in ("paper", "Claims", "Figure 8", ">patched<"))


def test_paper_summary_counts_verdicts_of_claims_table(paper_run):
    last_step, unsafe, claims = summarise_run(paper_run).answers
    for sentence, label, expected in ((last_step, "+search", 17), (unsafe, "unsafe", 18)):
        speedups = list(map(float, re.findall(r"([\d.]+)% ±", sentence)))
        assert label in sentence and speedups == pytest.approx([expected] * 3, abs=0.3)
    table = verdicts.table(*split(paper_run.samples, paper_run.info))
    counts = Counter(line[5] for line in table.get_lines()[1:])
    different_count = counts["smaller"] + counts["larger"] + counts["opposite"]
    assert claims.startswith(
        f"The paper's 18 claims: {counts['reproduced']} reproduced, "
        f"{different_count} with a different result"
    )


@pytest.mark.parametrize(
    ("seconds_by_config", "repetition_count", "expected"),
    [
        (MANY_CONFIGS, 2, "gain is that of b over base in w: a speedup of +100.0% ±0.0."),
        (MANY_CONFIGS, 2, "loss is that of e over base in w: a speedup of -25.0% ±0.0."),
        (MANY_CONFIGS, 1, "No speedup has an interval. The largest is that of b over base"),
        ({"base": 2, "a": 1}, 1, "a is inconclusive in w (speedup +100.0%)."),
        ({"base": 1}, 2, "there are no speedups"),
    ],
)
def test_answer_matches_the_data(
    synthetic, tmp_path, seconds_by_config, repetition_count, expected
):
    times = {(name, "w"): [value] * repetition_count for name, value in seconds_by_config.items()}
    run = synthetic.save(tmp_path, synthetic.make_times(times))
    assert expected in " ".join(summarise_run(run).answers)


def test_each_engine_has_its_own_summary(synthetic, tmp_path):
    model = synthetic.make_matrix(["lmbench.null"])
    synthetic.save(tmp_path, pd.concat([model, model.assign(engine="gem5")]))
    page = report.write_report(tmp_path).read_text()
    assert page.index("Times are simulated by gem5") < page.index("Times are estimated by model")
