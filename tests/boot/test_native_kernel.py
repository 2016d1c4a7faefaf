"""Check with the model's exact counts that each mode of User-Mode Linux is what its name says."""

import pytest

from boot import slow
from jumpswitch import program
from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.native.host_cpu import HostCpu
from jumpswitch.native.kernel import driver
from jumpswitch.system.host import Host

pytestmark = [pytest.mark.guest, slow.SKIP_UNLESS_ENABLED]

DRIVER_BRANCH_COUNT = 1
"""The indirect call of each pass, which belongs to no path."""


@pytest.fixture(scope="module")
def kernels():
    return driver.build_kernels()


def test_layouts_differ_and_run_same_branches(kernels):
    assert len({kernel.read_bytes() for kernel in kernels}) == len(kernels)
    host_cpu = HostCpu.from_host(Host())
    first, last = (driver.time_paths(kernels[index], host_cpu, 2) for index in (0, -1))
    assert len(first) >= 12
    for path, other in zip(first, last, strict=True):
        assert path.branch_count == pytest.approx(other.branch_count, rel=0.02)
        assert [mode for mode, _ in path.trials].count("retpoline") == 2


def test_modes_have_expected_branches(kernels, tmp_path):
    script = driver.format_model_script("linux")
    result = program.run(load_cpu_profile("skylake"), script, {"linux": kernels[0]}, tmp_path)
    intervals = iter(result.intervals)
    for path in driver.parse_output(result.output):
        regions = {mode: next(intervals) for mode in path.region_modes}
        for mode, events in regions.items():
            actual = [
                events[name] / path.pass_count for name in ("retpolines", "indirect_branches")
            ]
            expected = [
                path.branch_count * (mode in ("retpoline", "safe-ret")),
                path.branch_count * (mode == "indirect") + DRIVER_BRANCH_COUNT,
            ]
            assert actual == pytest.approx(expected, rel=0.02, abs=0.2), (path.name, mode)
        rsb_misses = {mode: regions[mode]["rsb_misses"] / path.pass_count for mode in regions}
        assert rsb_misses["safe-ret-calls"] == pytest.approx(path.return_count, rel=0.05, abs=1)
        assert rsb_misses["safe-ret-jumpswitch"] < 0.05 * path.return_count + 1
        if path.name == "devices":
            instructions = {mode: events["instructions"] for mode, events in regions.items()}
            assert instructions["inline"] < instructions["inline-masked"]
            assert instructions["stub"] < instructions["stub-masked"]
    assert next(intervals, None) is None
