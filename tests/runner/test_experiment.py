import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch.definitions.workload import select_workloads
from jumpswitch.errors import LabError
from jumpswitch.runner.experiment import Experiment, Selection, load_experiment

MATRIX = '[[matrix]]\nconfigs = ["base"]\nworkloads = ["lmbench.null"]\n'
CONFIG = '[config.c]\nextends = "base"\n'
USER_EXPERIMENT = r"""description = "Café"
[config.mine]
extends = "base"
build.patches = 'my patches/one.patch'
[config.more]
extends = "mine"
parameters.kaslr = ""
[workload.read]
command = '''
cd /usr
ls
'''
[workload.longer]
extends = "read"
sizes.model.region = 9
[[matrix]]
configs = ["base", "more"]
workloads = ["read", "longer"]
"""
STEPS = {"base", "direct-entry", "inline", "outline", "registration", "search", "unsafe"}


def list_cells(experiment, engine, selection):
    return [cell for cell, _ in experiment.plan_cells(engine, selection)]


def load_from_text(tmp_path, text):
    (tmp_path / "trial.toml").write_text(text)
    return load_experiment(str(tmp_path / "trial.toml"))


def list_paper_cells(configs=(), workloads=(), engine="model"):
    return list_cells(
        load_experiment("paper"), engine, Selection.from_arguments(configs, workloads)
    )


def get_pairs(cells):
    return {(cell.config.name, cell.workload.name) for cell in cells}


def test_paper_experiment_has_the_cells_of_every_figure():
    cells = list_paper_cells()
    assert {config for config, workload in get_pairs(cells) if workload == "redis.get"} == STEPS
    assert {("inline", "iperf-relearn"), ("bare-inline", "nginx")} <= get_pairs(cells)
    assert {(cell.params, cell.repetition) for cell in cells if cell.params} == {
        ((("jumpswitch.slots", str(slots)),), 1) for slots in range(1, 7)
    }


def test_kvm_has_five_repetitions_and_skips_the_model_only_matrix():
    cells = list_paper_cells(engine="kvm")
    assert {cell.repetition for cell in cells} == {1, 2, 3, 4, 5}
    assert not any(cell.params for cell in cells)


def test_predictor_sweep_runs_only_on_gem5_with_one_repetition(tmp_path):
    trial = load_from_text(tmp_path, MATRIX + 'sweep.cpu.predictor = ["ltage", "tournament"]')
    assert [cell.repetition for cell in list_cells(trial, "gem5", Selection())] == [1, 1]
    assert list_cells(trial, "model", Selection()) == list_cells(trial, "kvm", Selection()) == []


def test_selection_accepts_labels_and_groups():
    lmbench = [workload.name for workload in select_workloads(["lmbench"])]
    assert get_pairs(list_paper_cells(["+inline"], ["lmbench"])) == {
        ("inline", name) for name in lmbench
    }


def test_selected_names_outside_the_experiment_join_its_first_matrix(tmp_path):
    assert get_pairs(list_paper_cells(workloads=["syscall-mix"])) == {
        (config, "syscall-mix") for config in STEPS
    }
    cells = list_cells(
        load_from_text(tmp_path, MATRIX), "model", Selection.from_arguments(["base", "search"], [])
    )
    assert get_pairs(cells) == {("base", "lmbench.null"), ("search", "lmbench.null")}


@given(
    st.sets(st.sampled_from(["base", "outline", "inline", "bare"]), min_size=1),
    st.sets(st.sampled_from(["nginx", "syscall-mix", "iperf-relearn", "redis.get"]), min_size=1),
)
def test_selection_of_configs_and_workloads_runs_each_pair_once(configs, workloads):
    cells = [
        cell for cell in list_paper_cells(sorted(configs), sorted(workloads)) if not cell.params
    ]
    assert get_pairs(cells) == {(config, workload) for config in configs for workload in workloads}
    assert len(cells) == 3 * len(configs) * len(workloads)


def test_sweeps_multiply_and_their_keys_need_no_quotes(tmp_path):
    sweep = "sweep.jumpswitch = { slots = [1, 2], automatic = [true, false] }"
    cells = list_cells(load_from_text(tmp_path, MATRIX + sweep), "model", Selection(repetitions=1))
    assert [cell.params for cell in cells] == [
        (("jumpswitch.automatic", automatic), ("jumpswitch.slots", slots))
        for automatic in "10"
        for slots in "12"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "matrix: Field required"),
        ("repetition = 2\n" + MATRIX, "did you mean 'repetitions'"),
        (MATRIX.replace("configs", "config"), "matrix.0: unknown key 'config'; did you mean"),
        (MATRIX.replace("base", "bse"), "matrix.0.configs.0: unknown configuration 'bse'; did"),
        (MATRIX.replace("base", "BASE"), "did you mean 'base'"),
        (MATRIX.replace("null", "nul"), "workloads.0: unknown workload 'lmbench.nul'; did"),
        (MATRIX.replace('"base"', ""), "matrix.0.configs: "),
        (MATRIX + "sweep.vcpus = [1, 17]", "vcpus = 17: a guest has from 1 to 16"),
        (MATRIX + CONFIG + 'build.linux = "6.12"', "v4.18-style has no hooks for Linux 6.12"),
        (MATRIX + 'engines = ["kmv"]', "matrix.0.engines.0: unknown engine"),
        (MATRIX + "repetitions = true", "matrix.0.repetitions: "),
        (MATRIX + "sweep = { pti = [] }", "pti has no values"),
        (MATRIX + 'sweep = { pti = ["on init=/bin/sh"] }', "a value holds only"),
        (MATRIX + 'sweep = { "=1+1" = [1] }', "not the name of a boot parameter"),
        (MATRIX + 'engines = "model"\nsweep.cpu.predictor = "ltage"', "only gem5 reads that key"),
        (MATRIX + '[workload.w]\ncomand = "x"', "workload.w: unknown key 'comand'; did you mean"),
        (MATRIX + '[workload.w]\nextends = "w"\ncommand = "x"', "workload.w.extends: unknown"),
        (MATRIX + '[workload]\ncommand = "x"', "[workload.NAME]"),
        (MATRIX + '[workload.nginx]\ncommand = "x"', "workload.nginx: the name is reserved"),
        (MATRIX + '[workload."../w"]\ncommand = "x"', "workload.../w.name: "),
        (MATRIX + "[config.base]", "config.base: the name is reserved"),
        (MATRIX + '[config.c]\nextends = "bse"', "config.c.extends: unknown configuration 'bse'"),
        (MATRIX + CONFIG + 'build.patch = "x"', "config.c.build: unknown key 'patch'; did you"),
        (MATRIX + CONFIG + 'build.patches = "x"', "config.c.build.patches.0: there is no"),
        (MATRIX + "description = \u201cquoted\u201d", "in 'description = \\u201cquoted"),
        ("a = " + "[" * 5000, "nested too deeply"),
        (
            MATRIX + CONFIG + 'baseline = "bse"',
            "trial.toml: config.c.baseline: unknown configuration 'bse'; did you mean 'base'",
        ),
        (
            MATRIX + CONFIG + 'layout_control_for = "latr"\n[config.later]',
            "config.c.layout_control_for: unknown configuration 'latr'; did you mean 'later'",
        ),
        (MATRIX + CONFIG + 'baseline = ""', "config.c.baseline: unknown configuration ''"),
        (MATRIX + "sweep.cpu.no_such_key = [1]", "matrix.0.sweep: "),
    ],
)
def test_invalid_file_error_names_the_key(tmp_path, text, message):
    with pytest.raises(LabError, match=re.escape(message)):
        load_from_text(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_file_defines_configurations_and_workloads(tmp_path, encoding, newline):
    (patch := tmp_path / "my patches/one.patch").parent.mkdir()
    patch.touch()
    (tmp_path / "user.toml").write_text(USER_EXPERIMENT, encoding, newline=newline)
    experiment = load_experiment(str(tmp_path / "user.toml"))
    assert experiment.description == "Café"
    assert get_pairs(list_cells(experiment, "kvm", Selection())) == {
        (config, name) for config in ("base", "more") for name in ("read", "longer")
    }
    [cell] = list_cells(experiment, "model", Selection.from_arguments(["more"], ["longer"], 1))
    assert cell.config.build.patches == (patch,)
    assert cell.config.cmdline == f"{experiment.find_config('base').cmdline} kaslr"
    assert (cell.workload.command, cell.workload.sizes["model"].region) == ("cd /usr\nls\n", 9)


def test_user_definitions_shadow_builtin_ones(tmp_path):
    definitions = '[config.ibrs]\nparameters.nopti = ""\n[workload.compile]\ncommand = "true"\n'
    matrix = '[[matrix]]\nconfigs = "ibrs"\nworkloads = "compile"'
    [cell] = list_cells(
        load_from_text(tmp_path, definitions + matrix), "model", Selection(repetitions=1)
    )
    assert (cell.config.needs, cell.workload.command) == ((), "true")


def test_manual_example_is_a_valid_experiment(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/experiments.md").read_text()
    (tmp_path / "direct-call.patch").touch()
    example = load_from_text(
        tmp_path, "\n".join(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL))
    )
    assert len(list_cells(example, "model", Selection(repetitions=1))) == 2 * 2 + 2 * 6


def test_configuration_without_a_parent_has_retpolines(tmp_path):
    config = load_from_text(tmp_path, MATRIX + '[config.mine]\nbuild.source = "."').config["mine"]
    assert "spectre_v2=retpoline" in config.cmdline
    assert (config.build.source, config.build.systems) == (tmp_path, ())


@pytest.mark.parametrize("key", ["baseline", "layout_control_for"])
@pytest.mark.parametrize(
    ("reference", "expected"), [("later", "later"), ("+later", "later"), ("+inline", "inline")]
)
def test_reference_resolves_a_label_or_a_later_configuration(tmp_path, key, reference, expected):
    text = f'{MATRIX}{CONFIG}{key} = "{reference}"\n[config.later]\nlabel = "+later"'
    assert getattr(load_from_text(tmp_path, text).config["c"], key) == expected


def test_unknown_experiment_suggests_the_nearest_name():
    with pytest.raises(LabError, match="did you mean 'paper'"):
        load_experiment("papre")


SHORT_STRINGS = st.text('ab1.,;= "\n', max_size=3)


@given(
    st.dictionaries(SHORT_STRINGS, st.lists(SHORT_STRINGS | st.integers(), max_size=2), max_size=2)
)
def test_sweep_is_rejected_or_needs_no_quoting(sweep):
    data = {"name": "x", "matrix": {"configs": "base", "workloads": "nginx", "sweep": sweep}}
    try:
        parsed = Experiment.parse(data, Path("x.toml"))
    except LabError as error:
        assert "matrix.0.sweep" in str(error)
    else:
        for point in parsed.matrix[0].iterate_points():
            assert not any(re.search(r'[\s;="]', key + value) for key, value in point)


@pytest.mark.parametrize("engine", ["kvm", "gem5", "model"])
def test_layout_control_runs_only_where_the_engine_does_not_vary_the_layout(engine):
    configs = {cell.config.name for cell in list_paper_cells(engine=engine)}
    assert ("base-relinked" in configs) == (engine != "model")
