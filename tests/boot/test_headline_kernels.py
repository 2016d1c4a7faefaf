"""Boot each kernel of the README's results that the paper's configurations do not cover."""

import pytest

from boot import slow
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines import model
from jumpswitch.engines.base import EngineOptions
from jumpswitch.runner import artifacts
from jumpswitch.runner.experiment import load_experiment

pytestmark = [pytest.mark.guest, slow.SKIP_UNLESS_ENABLED]


def count_events(config, directory, cpu="haswell", **parameters):
    """Return the events of a region of lmbench.pipe. `parameters` override those of `config`."""
    if parameters:
        update = {"parameters": config.parameters | parameters, "expect": {}}
        config = config.model_copy(update=update)
    cell = Cell(config, load_builtin_workloads()["lmbench.pipe"], 1)
    built = artifacts.build_cell_artifacts([cell])
    directory.mkdir()
    engine = model.SPEC.create(EngineOptions(cpu=cpu))
    samples = engine.run(cell, built.get_kernel(cell), built.image, directory)
    return {sample.metric: sample.value for sample in samples if sample.scope == "total"}


@pytest.mark.parametrize("name", ["jumpswitch-6.12", "jumpswitch-7.3", "stubs", "lto-jumpswitch"])
def test_learning_removes_retpolines(name, tmp_path):
    config = load_configuration(name)
    promoted = count_events(config, tmp_path / "on")
    dormant = count_events(config, tmp_path / "off", jumpswitch="off")
    assert promoted["retpolines"] < 0.01 * dormant["retpolines"]


def test_return_promotion_removes_mispredicted_returns(tmp_path):
    config = load_configuration("safe-ret-jumpswitch")
    promoted = count_events(config, tmp_path / "on", "zen3")
    safe_ret = count_events(config, tmp_path / "off", "zen3", **{"jumpswitch.returns": "N"})
    # Entry code and assembly code keep safe RET.
    assert promoted["rsb_misses"] < 0.4 * safe_ret["rsb_misses"]


def test_pibe_removes_branches_of_its_training_workload(tmp_path):
    experiment = load_experiment("returns-pibe")
    plain, optimized = (
        count_events(experiment.find_config(name), tmp_path / name)
        for name in ("lto-thunks", "pibe-thunks-lmbench")
    )
    assert optimized["retpolines"] < 0.1 * plain["retpolines"]
    assert optimized["rsb_misses"] < 0.5 * plain["rsb_misses"]
