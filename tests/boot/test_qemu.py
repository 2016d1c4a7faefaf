"""Launching a guest, and the ways in which a guest can fail."""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from jumpswitch import qemu
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines import model
from jumpswitch.errors import CellError, LostGuestError
from jumpswitch.guest import image
from jumpswitch.guest.log_monitor import CONSOLE_LOG
from jumpswitch.kernel.build import build_kernel

pytestmark = pytest.mark.guest

MACHINE = model.create_emulator(1)


@pytest.fixture(scope="module")
def kernel():
    return build_kernel(load_configuration("base").build)


@pytest.fixture
def run_script(kernel, tmp_path):
    def run_script(text, machine=MACHINE, **options):
        return qemu.run_script(
            text, kernel.vmlinux, image.build_image(), tmp_path, machine, **options
        )

    return run_script


def test_run_script_supports_paths_with_commas_and_spaces(kernel, tmp_path):
    directory = tmp_path / "a, b"
    directory.mkdir()
    (directory / "disk.img").symlink_to(image.build_image())
    (directory / "vmlinux").symlink_to(kernel.vmlinux)
    program = directory / "program"
    program.write_text("#!/bin/sh\nnproc\ntouch /file || exit 7\n")
    program.chmod(0o755)
    script_result = qemu.run_script(
        "'./my tests/go'",
        directory / "vmlinux",
        directory / "disk.img",
        directory,
        replace(MACHINE, cpus=3),
        files={"my tests/go": program},
    )
    assert script_result == (7, "3\ntouch: cannot touch '/file': Read-only file system\n")


def test_output_is_not_interleaved_with_kernel_messages(run_script, tmp_path):
    script_result = run_script(
        "for i in $(seq 50); do printf wo; echo '<0>noise' >/dev/kmsg; echo rd; done"
    )
    assert script_result == (0, "word\n" * 50)
    assert "noise" in (tmp_path / CONSOLE_LOG).read_text()


def test_panic_ends_qemu_and_keeps_console_log(run_script, tmp_path):
    with pytest.raises(LostGuestError, match=r"crashed: Kernel panic .* init /absent failed"):
        run_script("true", replace(MACHINE, cmdline=f"{MACHINE.cmdline} init=/absent"))
    assert "Kernel panic" in (tmp_path / CONSOLE_LOG).read_text()


def test_hung_kernel_times_out(run_script):
    with pytest.raises(LostGuestError, match=r"no progress in 3 s.*raise the script's `timeout`"):
        run_script("halt -f", timeout=3)


def test_error_in_pause_callback_stops_the_guest(run_script):
    def raise_status(monitor):
        raise CellError(monitor.execute_command("query-status")["status"])

    with pytest.raises(CellError, match="guest-panicked"):
        run_script("sleep 600", qemu.Machine(cmdline="acpi=off", on_pause=raise_status))


@pytest.mark.parametrize("pin", [None, print])
def test_qemu_error_is_reported(run_script, pin):
    with pytest.raises(LostGuestError, match="no-such-cpu"):
        run_script("true", qemu.Machine(["-cpu", "no-such-cpu"], pin_vcpus=pin))


@pytest.mark.parametrize(
    ("parameter", "message"),
    [(("maxcpus", "1"), "CPU count is 1, not 2"), (("spectre_v2", "off"), "does not run base")],
)
def test_misconfigured_guest_fails_cell(kernel, tmp_path, parameter, message):
    config = load_configuration("base")
    config = config.model_copy(update={"parameters": config.parameters | dict([parameter])})
    cell = Cell(config, load_builtin_workloads()["lmbench.null"], 1)
    with pytest.raises(CellError, match=message):
        qemu.measure_cell(cell, kernel, image.build_image(), tmp_path, MACHINE, "model")


def test_qemu_exits_when_parent_is_killed(kernel, tmp_path):
    program = """
import sys
from pathlib import Path
from jumpswitch import qemu

def print_pid(threads):
    print(Path(f"/proc/{threads[0]}/status").read_text().split("Tgid:")[1].split()[0], flush=True)

qemu.run_script("sleep 600", *map(Path, sys.argv[1:]), qemu.Machine(pin_vcpus=print_pid))
"""
    command = [sys.executable, "-c", program, kernel.vmlinux, image.build_image(), tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        # This link disappears when the process exits, even if it remains a zombie.
        qemu_executable = Path(f"/proc/{int(parent.stdout.readline())}/exe")
        assert qemu_executable.exists()
        parent.kill()
    deadline = time.monotonic() + 30
    while qemu_executable.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
