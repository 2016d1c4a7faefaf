"""Speedups, intervals and the noise floor, against SciPy and against specified effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jumpswitch.analysis.cautions import cautions
from jumpswitch.analysis.testbed import split

BASE_TIMES = [1.00, 1.02, 0.99, 1.01]


@pytest.fixture
def build_testbed(synthetic):
    def build_testbed(groups, **testbed_keys):
        [testbed] = split(synthetic.make_times(groups, **testbed_keys))
        return testbed

    return build_testbed


def test_interval_equals_paired_t_interval_of_logarithms(build_testbed):
    inline = [0.85, 0.91, 0.88]
    row = build_testbed({("base", "w"): BASE_TIMES, ("inline", "w"): inline}).speedups.iloc[0]
    expected = stats.ttest_rel(np.log(BASE_TIMES[:3]), np.log(inline)).confidence_interval()
    assert row["speedup"] == pytest.approx(stats.gmean(BASE_TIMES[:3]) / stats.gmean(inline) - 1)
    assert [row["low"], row["high"]] == pytest.approx(np.expm1(expected))
    assert (row["verdict"], row["noise"], row["repetitions"]) == ("faster", False, 3)


def test_pairing_removes_shared_noise(build_testbed):
    groups = {("base", "w"): [1, 2, 4], ("inline", "w"): [1.01, 2.02, 4.04]}
    row = build_testbed(groups).speedups.iloc[0]
    assert [row["low"], row["high"]] == pytest.approx([1 / 1.01 - 1] * 2)


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ([0.989, 0.990, 0.991], "faster"),
        ([1.009, 1.010, 1.011], "slower"),
        ([0.999, 1.000, 1.001], "no difference"),
        ([1.001, 1.001, 1.001], "no difference"),
        ([1.004, 1.005, 1.006], "slower"),
        ([0.990, 1.000, 1.010], "inconclusive"),
        ([0.5], "inconclusive"),
    ],
)
def test_verdict_depends_on_whole_interval(build_testbed, times, verdict):
    rows = build_testbed({("base", "w"): [1, 1, 1], ("inline", "w"): times}).speedups
    assert rows["verdict"].tolist() == [verdict]


def test_intervals_cover_true_speedup(build_testbed):
    random = np.random.default_rng(1)
    groups = {
        (config, f"w{number}"): seconds * random.lognormal(0, spread, 3)
        for number in range(1000)
        for config, seconds, spread in (("base", 1.1, 0.02), ("inline", 1, 0.01))
    }
    speedups = build_testbed(groups).speedups
    assert 0.93 < ((speedups["low"] < 0.1) & (speedups["high"] > 0.1)).mean() < 0.98


def test_interval_is_exact_for_identical_repetitions_and_absent_for_one(build_testbed):
    rows = build_testbed(
        {("base", "w"): [2, 2], ("inline", "w"): [1, 1], ("unsafe", "w"): [1]}
    ).speedups
    assert rows["speedup"].tolist() == pytest.approx([1, 1])
    assert rows["low"].tolist() == pytest.approx([1, np.nan], nan_ok=True)


def test_interval_containing_zero_is_noise(build_testbed):
    rows = build_testbed({("base", "w"): BASE_TIMES, ("inline", "w"): [0.98, 1.0, 1.01]}).speedups
    assert rows["noise"].tolist() == [True]


def test_noise_floor_uses_suite_when_control_is_near_zero(build_testbed):
    control_times = {"a": 1.0, "b": 1.01, "c": 0.99, "d": 1.01}
    groups = {}
    for name, control in control_times.items():
        times = {"base": 1, "base-relinked": control, "inline": 0.99, "unsafe": 0.9}
        groups |= {(config, name): [seconds] * 3 for config, seconds in times.items()}
    rows = build_testbed(groups).speedups.set_index(["workload", "config"])
    bound = stats.t.ppf(0.975, 4) * np.sqrt(np.mean(np.log(list(control_times.values())) ** 2))
    assert rows.loc[("a", "inline"), "floor"] == pytest.approx(np.expm1(bound))
    assert rows.loc[("a", "inline"), "high"] == pytest.approx(np.expm1(bound - np.log(0.99)))
    assert rows.loc[("a", "inline"), "verdict"] == "inconclusive"
    assert not rows.loc[("a", "unsafe"), "noise"]


def test_noise_floor_is_higher_for_layout_sensitive_workload(build_testbed):
    groups = {("base", f"w{number}"): [1, 1] for number in range(12)}
    groups |= {("base-relinked", name): [1, 1] for _, name in groups}
    groups["base-relinked", "w0"] = [1.05, 1.05]
    floors = build_testbed(groups).speedups.set_index("workload")["floor"]
    assert floors["w0"] == pytest.approx(0.05)
    assert floors["w1"] < 0.04


def test_third_layout_is_rarely_significant(build_testbed):
    random = np.random.default_rng(2)
    groups = {
        (config, f"w{number}", f"cpu.trial={trial}"): [random.lognormal(0, 0.01)] * 2
        for trial in range(300)
        for number in range(4)
        for config in ("base", "base-relinked", "third_layout")
    }
    third_layout = build_testbed(groups).speedups.query("config == 'third_layout'")
    assert 0.92 < third_layout["noise"].mean() < 0.98


def test_geometric_mean_requires_every_workload(build_testbed):
    groups = {("base", "redis.a"): [4, 4], ("base", "redis.b"): [9, 9], ("search", "redis.a"): [1]}
    groups |= {("inline", "redis.a"): [2, 2], ("inline", "redis.b"): [2, 2]}
    means = build_testbed(groups).geometric_means
    assert means["config"].tolist() == ["inline"]
    assert means["speedup"].iloc[0] == pytest.approx(2)


def test_geometric_mean_interval_allows_for_correlated_workloads(build_testbed):
    groups = {("base", name): BASE_TIMES for name in "ab"}
    groups |= {("inline", name): [1] * 4 for name in "ab"}
    mean = build_testbed(groups).geometric_means.iloc[0]
    expected = stats.ttest_1samp(np.log(BASE_TIMES), 0).confidence_interval()
    assert [mean["low"], mean["high"]] == pytest.approx(np.expm1(expected))


def test_geometric_mean_weights_workloads_equally_whatever_their_repetitions(build_testbed):
    groups = {("base", "a"): [4] * 2, ("base", "b"): [1] * 9}
    groups |= {("inline", "a"): [1] * 2, ("inline", "b"): [1] * 9}
    assert build_testbed(groups).geometric_means["speedup"].tolist() == [pytest.approx(1)]


@pytest.mark.parametrize("override", [{"engine": "model"}, {"host": "other"}, {"cpu": "zen2"}])
def test_different_testbeds_are_never_compared(synthetic, override):
    baseline = synthetic.make_times({("base", "w"): BASE_TIMES}, engine="kvm")
    candidate = synthetic.make_times({("inline", "w"): [1]}, **{"engine": "kvm"} | override)
    testbeds = split(pd.concat([baseline, candidate]))
    assert len({testbed.title for testbed in testbeds}) == 2
    assert all(testbed.speedups.empty for testbed in testbeds)


def test_model_samples_are_pooled_across_hosts(synthetic):
    parts = (
        synthetic.make_times({("base", "w"): [2]}),
        synthetic.make_times({("inline", "w"): [1]}, host="b"),
    )
    [testbed] = split(pd.concat(parts))
    assert testbed.speedups["speedup"].tolist() == [pytest.approx(1)]


def test_baseline_defaults_to_first_configuration_without_base(build_testbed):
    speedups = build_testbed({("old", "w"): [3], ("new", "w"): [2]}).speedups
    assert speedups[["config", "baseline"]].to_numpy().tolist() == [["new", "old"]]
    assert speedups["speedup"].tolist() == [pytest.approx(0.5)]


def test_swept_group_requires_baseline_with_same_parameters(build_testbed):
    groups = {("base", "w"): [4], ("base", "w", "cpu.rsb=8"): [6]}
    for params in ("", "jumpswitch.slots=1", "cpu.rsb=8;jumpswitch.slots=1", "cpu.rsb=4"):
        groups["outline", "w", params] = [2]
    speedups = build_testbed(groups).speedups.set_index("params")["speedup"].to_dict()
    assert speedups == pytest.approx(
        {"": 1, "jumpswitch.slots=1": 1, "cpu.rsb=8;jumpswitch.slots=1": 2}
    )


def test_bare_inline_is_compared_with_bare(build_testbed):
    rows = build_testbed(
        {("base", "w"): [8], ("bare", "w"): [4], ("bare-inline", "w"): [1]}
    ).speedups
    assert rows.set_index("config")["speedup"].to_dict() == pytest.approx(
        {"bare": 1, "bare-inline": 3}
    )


def test_other_scopes_are_per_operation_and_excluded_from_time(synthetic):
    total = synthetic.make_times({("base", "w"): [2]})
    client = total[total["metric"] == "seconds"].assign(scope="client", value=700.0)
    (testbed,) = split(pd.concat([total, client]))
    assert testbed.timings["seconds"].tolist() == pytest.approx([2])
    assert testbed.counters("client")["seconds"].tolist() == [7]


@pytest.mark.parametrize(
    ("groups", "problem", "remedy"),
    [
        ({("base", "w"): [1, 1.2, 1]}, "w on base (10.5%)", "governor"),
        ({("base", "w"): [0, 0]}, "No time per operation for w", "raw output"),
        ({("inline", "w"): BASE_TIMES}, "no result on base", "Add base"),
        ({("base", "w"): [1], ("inline", "w"): [1]}, "only once", "--repeat"),
        (
            {("base", "w"): BASE_TIMES, ("inline", "w"): BASE_TIMES},
            "No noise floor",
            "base-relinked",
        ),
        (
            {("base", "w"): [1], ("base-relinked", "w"): [1.01], ("inline", "w"): [0.9]},
            "under 3 workloads",
            "--workload",
        ),
    ],
)
def test_caution_names_problem_and_remedy(build_testbed, groups, problem, remedy):
    results = cautions(build_testbed(groups, engine="kvm"))
    assert any(problem in caution.problem and remedy in caution.remedy for caution in results)


def test_complete_run_has_no_caution(paper_run):
    assert list(cautions(*split(paper_run.samples))) == []
