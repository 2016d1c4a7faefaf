"""The O3 pipeline that gem5-configs/pipeline.py derives from a CPU profile."""

import runpy
import sys
from unittest.mock import Mock

import pytest

from jumpswitch import paths
from jumpswitch.definitions.cpu_profile import load_cpu_profile

GEM5_MODULES = ("m5", "m5.objects", "m5.objects.FuncUnitConfig", "m5.objects.X86CPU")


@pytest.fixture
def derive_pipeline(monkeypatch):
    """Return a function that derives the pipeline of `haswell`, with some keys replaced."""
    for name in GEM5_MODULES:
        monkeypatch.setitem(sys.modules, name, Mock())
    script = runpy.run_path(str(paths.GEM5_CONFIGS / "pipeline.py"))
    haswell = load_cpu_profile("haswell").model_dump()
    return lambda **keys: script["derive_pipeline"](haswell | keys)


def test_haswell_has_the_documented_pipeline(derive_pipeline):
    assert derive_pipeline()._asdict() == {
        "fetch_width": 8,
        "dispatch_width": 8,
        "rob_entries": 384,
        "scheduler_entries": 120,
        "load_queue_entries": 72,
        "store_queue_entries": 42,
        "alu_ports": 8,
        "load_ports": 2,
        "store_ports": 1,
        "extra_fetch_stages": 4,
        "extra_decode_stages": 4,
    }


@pytest.mark.parametrize(
    ("mispredict_cycles", "redirect_cycles", "expected_stages"),
    [(26, 8, (4, 14)), (16, 15, (8, 0)), (16, 0, (0, 8)), (0, 8, (0, 0))],
)
def test_depth_follows_the_misprediction_penalty(
    derive_pipeline, mispredict_cycles, redirect_cycles, expected_stages
):
    pipeline = derive_pipeline(mispredict_cycles=mispredict_cycles, redirect_cycles=redirect_cycles)
    assert (pipeline.extra_fetch_stages, pipeline.extra_decode_stages) == expected_stages


@pytest.mark.parametrize(("instruction_cycles", "expected_width"), [(0, 16), (0.2, 10), (100, 1)])
def test_width_is_within_gem5_limits(derive_pipeline, instruction_cycles, expected_width):
    assert derive_pipeline(instruction_cycles=instruction_cycles).dispatch_width == expected_width
