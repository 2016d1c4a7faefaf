"""The model on other QEMU releases, and on a QEMU that violates the plugin's assumptions."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from boot.extra_plugins import build_test_plugin
from jumpswitch import qemu
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.engines import model
from jumpswitch.errors import LostGuestError
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel

pytestmark = pytest.mark.guest

QEMU_DIRECTORIES = os.environ.get("JUMPSWITCH_TEST_QEMUS", "").split(os.pathsep)
MODEL_TESTS = ("test_model_guest.py", "test_model_optimizations.py")


@pytest.mark.skipif(
    not any(QEMU_DIRECTORIES), reason="set JUMPSWITCH_TEST_QEMUS to other QEMUs' bin directories"
)
@pytest.mark.parametrize("directory", QEMU_DIRECTORIES)
def test_model_tests_pass_on_other_qemu(directory, tmp_path):
    assert Path(directory, qemu.PROGRAM).is_file()
    test_files = [Path(__file__).with_name(name) for name in MODEL_TESTS]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}", *test_files],
        env=os.environ | {"PATH": f"{directory}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


@pytest.fixture(scope="module")
def broken_qemu_plugin(tmp_path_factory):
    return build_test_plugin("broken_qemu", tmp_path_factory.mktemp("broken"))


@pytest.mark.parametrize(
    ("violation", "message"),
    [
        ("rip", "RIP is 0x.* in the block at 0xf"),
        ("lock", "never calls bql_mutex_lock_func"),
        ("wait", "never calls qemu_cond_wait_func"),
    ],
)
def test_violated_assumption_stops_the_model(broken_qemu_plugin, tmp_path, violation, message):
    kernel = build_kernel(load_configuration("base").build)
    machine = model.create_machine(load_cpu_profile("haswell"), kernel, tmp_path, seed=1)
    option = f"{qemu.escape_option(broken_qemu_plugin)},{violation}=on"
    machine = replace(
        machine,
        args=[*machine.args, "-plugin", machine.plugin.option, "-plugin", option],
        plugin=None,
        reuses_boot=False,
    )
    with pytest.raises(LostGuestError, match=message):
        qemu.run_script(
            "mark begin; mark end", kernel.vmlinux, image.build_image(), tmp_path, machine
        )
