"""`jumpswitch counters`: ratios, intervals, changes and JSON."""

import json
import math

import pytest
from scipy import stats

from jumpswitch.analysis.testbed import split
from jumpswitch.report import tables

RSB_MISSES = {"base": [100, 110, 120], "inline": [50, 59, 71], "unsafe": [101, 108, 121]}


@pytest.fixture
def run(synthetic, tmp_path):
    rows = [
        (config, "w", "", repetition, None, {name: 10 * value for name, value in per_op.items()})
        for config, all_misses in RSB_MISSES.items()
        for repetition, misses in enumerate(all_misses, 1)
        for indirect_count in [4 * (config == "unsafe")]
        for per_op in [
            {"ops": 1, "seconds": 1e-6, "cycles": 4000, "instructions": 5000, "returns": 200}
            | {"rsb_misses": misses, "indirect_branches": indirect_count}
            | {"indirect_misses": indirect_count / 4}
        ]
    ]
    return synthetic.save(tmp_path / "run", synthetic.make_samples(rows))


def build_rows(run, **selection):
    [table] = tables.counters(*split(run.samples, run.info), **selection)
    return {name: entries for name, *entries in table.get_lines()}


def test_ratios_and_intervals_are_shown_by_default(run):
    rows = build_rows(run)
    assert rows["counter"] == ["base", "+inline", "unsafe"]
    assert [rows[name][0] for name in ("RSB misses", "IPC", "RSB MPKI", "RSB miss rate")] == [
        "110±25",
        "1.25",
        "22.0±5.0",
        "55.0±12.5%",
    ]
    assert rows["Indirect miss rate"] == ["-", "-", "25.0%"]


def test_two_configurations_have_a_change_from_the_first(run):
    rows = build_rows(run, configs=["inline", "base"])
    assert rows["counter"] == ["+inline", "base", "base vs +inline"]
    assert (rows["RSB misses"][2], rows["IPC"][2]) == ("+83.3±4.2%", "0")


def test_changes_mark_uncertain_signs_and_zero_baselines(run):
    rows = build_rows(run, changes=True)
    assert rows["counter"][3:] == ["+inline vs base", "unsafe vs base"]
    assert rows["RSB misses"][3:] == ["-45.5±2.3%", "+0.0±4.0%?"]
    assert rows["Indirect mispredictions"][3:] == ["0", "+1.00"]


def test_json_has_the_paired_t_interval(run, lab):
    status, text = lab.command("counters", str(run.directory), "--json")
    assert status == 0 and "NaN" not in text
    records = {(item["config"], item["metric"]): item for item in json.loads(text)["counters"]}
    low, high = stats.ttest_rel(RSB_MISSES["inline"], RSB_MISSES["base"]).confidence_interval()
    assert records["inline", "rsb_misses"] == pytest.approx(
        {
            "numbers": "estimated by model on haswell",
            "workload": "w",
            "params": "",
            "config": "inline",
            "metric": "rsb_misses",
            "mean": 60,
            "half_width": stats.t.ppf(0.975, 2) * math.sqrt(111 / 3),
            "repetitions": 3,
            "baseline": "base",
            "difference": -50,
            "difference_half_width": (high - low) / 2,
            "change": -50 / 110,
            "change_half_width": (high - low) / 2 / 110,
        }
    )
    assert records["base", "ipc"]["baseline"] is None
    assert records["unsafe", "indirect_misses"]["change"] is None


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        ("mpki", {"rsb_mpki", "indirect_mpki"}),
        ("miss_rate", {"rsb_miss_rate", "indirect_miss_rate"}),
    ],
)
def test_metric_groups_select_their_ratios(run, lab, group, expected):
    _, text = lab.command("counters", str(run.directory), "--json", f"--metric={group}")
    assert {record["metric"] for record in json.loads(text)["counters"]} == expected


def test_single_configuration_has_no_change(synthetic, tmp_path, lab):
    run = synthetic.save(tmp_path / "run", synthetic.make_matrix(["w"], {"base": 0}, repeat=1))
    assert build_rows(run, changes=True)["counter"] == ["base"]
    _, text = lab.command("counters", str(run.directory), "--json", "--metric=cycles")
    [record] = json.loads(text)["counters"]
    assert (record["half_width"], record["difference"]) == (None, None)
