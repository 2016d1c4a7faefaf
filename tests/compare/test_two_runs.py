"""`jumpswitch compare OLD NEW`, on synthetic runs."""

import json

import pandas as pd
import pytest

from jumpswitch import store
from jumpswitch.analysis.testbed import split
from jumpswitch.paths import ROOT

pytestmark = pytest.mark.integration

WORKLOADS = ["lmbench.null", "lmbench.read", "lmbench.open"]


@pytest.fixture
def save_run(synthetic, tmp_path):
    def save_matrix(name, speedups, info=frozendict(), workloads=WORKLOADS, **options):
        samples = synthetic.make_matrix(workloads, speedups, seed=list(name.encode()), **options)
        return synthetic.save(tmp_path / name, samples, **{"layout": "varied", **info})

    return save_matrix


def compare_as_json(lab, *arguments):
    status, text = lab.command("compare", "--json", *arguments)
    return status, json.JSONDecoder().raw_decode(text)[0]


def list_pairs(result):
    return list(dict.fromkeys((row["baseline"], row["kernel"]) for row in result["differences"]))


def test_two_runs_give_the_result_of_one_run_with_the_same_cells(lab, save_run, synthetic):
    runs = save_run("old", {"base": 0}), save_run("new", {"inline": -0.05})
    samples = pd.concat(run.samples for run in runs)
    joint = synthetic.save(lab.out, samples, layout="varied")
    [testbed] = split(joint.samples, joint.info)

    status, result = compare_as_json(lab, "old", "new", "--fail-above=2%")
    assert (status, result["cautions"]) == (3, [])
    assert list_pairs(result) == [("old/base", "new/inline")]
    rows = {row["workload"]: row for row in result["differences"]}
    for expected in testbed.speedups.itertuples():
        row = rows[expected.workload]
        assert (row["speedup"], row["verdict"]) == (pytest.approx(expected.speedup), "slower")
        assert row["metrics"]["seconds"]["high"] == pytest.approx(1 / (1 + expected.low) - 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [("old/base", "new/base"), ("old/inline", "new/v2")]),
        (["--config=base"], [("old/base", "new/base")]),
        (["--config=+inline,base"], [("old/inline", "new/base")]),
    ],
)
def test_configurations_are_paired_by_name(lab, save_run, options, expected):
    save_run("old", {"base": 0, "inline": 0.1})
    save_run("new", {"base": 0, "v2": 0.2})
    assert list_pairs(compare_as_json(lab, "old", "new", *options)[1]) == expected


def test_text_names_what_is_not_compared_and_changes_no_file(lab, save_run, tmp_path):
    save_run("old", {"base": 0, "inline": 0, "unsafe": 0})
    save_run("new", {"base": 0}, {"image_digest": "2"}, [*WORKLOADS[:2], "nginx"])
    lab.out = tmp_path
    snapshot = lab.snapshot()
    status, text = lab.command("compare", "old", "new")
    assert (status, lab.snapshot()) == (0, snapshot)
    assert text.isascii() and max(map(len, text.splitlines())) <= 72
    text = " ".join(text.split())
    assert "lacks two repetitions of lmbench.open, nginx" in text
    assert "no configuration corresponds to old/inline, old/unsafe" in text
    assert "The runs also differ in the guest's image" in text


def test_workload_selects_rows_and_their_mean(lab, save_run):
    save_run("old", {"base": 0})
    save_run("new", {"base": 0})
    result = compare_as_json(lab, "old", "new", "--workload=lmbench.read")[1]
    assert [row["workload"] for row in result["differences"]] == ["lmbench.read"]


def test_swept_parameters_are_never_pooled(lab, synthetic, tmp_path):
    for name, speedup in (("old", 0), ("new", 0.1)):
        parts = (
            synthetic.make_matrix(["nginx"], {"base": speedup * size}, params=f"cpu.rsb={size}")
            for size in (1, 2)
        )
        synthetic.save(tmp_path / name, pd.concat(parts))
    rows = compare_as_json(lab, "old", "new")[1]["differences"]
    assert {row["params"]: row["speedup"] for row in rows} == pytest.approx(
        {"cpu.rsb=1": 0.1, "cpu.rsb=2": 0.2}
    )


def test_measured_runs_keep_their_noise_floor_and_get_a_caution(lab, save_run):
    for name in ("old", "new"):
        save_run(name, {"base": 0, "base-relinked": 0.03}, engine="kvm")
    result = compare_as_json(lab, "old", "new", "--config=base")[1]
    assert all(row["metrics"]["seconds"]["high"] > 0.03 for row in result["differences"])
    assert "drift of the host" in result["cautions"][0]


def test_released_run_has_no_difference_from_itself(lab):
    directory = ROOT / "tests/report/released"
    status, result = compare_as_json(lab, directory, directory, "--config=base")
    assert status == 0 and {row["speedup"] for row in result["differences"]} == {0}


def describe_model(**settings):
    return {"engines": [store.EngineInfo(name="model", cpu="haswell", settings=settings)]}


REDEFINED = [{"name": name, "label": name, "groups": [], "digest": "e"} for name in WORKLOADS]


@pytest.mark.parametrize(
    ("old_options", "new_options", "message"),
    [
        ({}, {"cpu": "zen2"}, "only new has results of model on zen2"),
        ({}, {"engine": "gem5"}, "only old has results of model on haswell"),
        ({"engine": "kvm"}, {"engine": "kvm", "host": "other"}, "kvm on haswell, host other"),
        ({}, {"info": describe_model(rsb=32)}, "its model engine's rsb is 32, not 16"),
        ({}, {"info": {"workloads": REDEFINED}}, "different definitions of lmbench.null"),
        ({}, {"info": {"finished": None}}, "new is not finished"),
        ({}, {"repeat": 1}, "lacks two repetitions"),
    ],
)
def test_unlike_runs_are_rejected(lab, save_run, old_options, new_options, message):
    save_run("old", {"base": 0}, **old_options)
    host = {"name": new_options.get("host", "lab"), "cpu": "Some CPU", "cores": 2, "system": ""}
    info = {"host": host, **new_options.get("info", {})}
    save_run("new", {"base": 0}, **new_options | {"info": info})
    status, text = lab.command("compare", "old", "new")
    assert status == 1 and message in text


def test_simulations_are_comparable_across_hosts_and_replays(lab, save_run):
    save_run("old", {"base": 0})
    host = {"name": "other", "cpu": "Another CPU", "cores": 2, "system": ""}
    info = {"host": host, **describe_model(rsb=16, replayed_on={})}
    save_run("new", {"base": 0}, info, host="other")
    assert lab.command("compare", "old", "new")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fix.patch", "two run directories, not 1"),
        ("old absent", "absent is not a run's directory"),
        ("old new --repeat 3", "--repeat does not apply"),
        ("old new --bisect", "--bisect does not apply"),
        ("old new", "as in --config base,v1"),
        ("old new --config base", "in new, "),
        ("old new --config base,v1,v2", "one or two names"),
        ("old new --config base,v1 --workload lmbench.raed", "did you mean 'lmbench.read'"),
    ],
)
def test_invalid_arguments_are_reported(lab, save_run, arguments, message):
    save_run("old", {"base": 0})
    save_run("new", {"v1": 0, "v2": 0})
    status, text = lab.command("compare", *arguments.split())
    assert status == 1 and message in text
