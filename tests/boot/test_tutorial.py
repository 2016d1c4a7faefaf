"""Save the patches of docs/tutorial.md and run its commands, as a reader would."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from boot import slow

# No other test needs the stock kernel.
pytestmark = [pytest.mark.guest, slow.SKIP_UNLESS_ENABLED]

TUTORIAL_PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


@pytest.fixture(scope="module")
def command_outputs(tmp_path_factory):
    """Return the output of every command, by its subcommand and its last argument."""
    directory, text = tmp_path_factory.mktemp("tutorial"), TUTORIAL_PAGE.read_text()
    for name, patch in re.findall(r"`(\w+\.patch)`[^`]*```diff\n(.*?)```", text, re.DOTALL):
        (directory / name).write_text(patch)
    outputs = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line)
        command = [Path(sys.executable).with_name(program), *arguments]
        outputs[arguments[0], arguments[-1]] = subprocess.check_output(
            command, cwd=directory, text=True
        )
    return outputs


def test_sites_lists_hot_site_of_stock_kernel(command_outputs):
    assert re.search(
        r"vfs_read +fs/read_write.c:\d+.*\n.*100.0% +read_zero", command_outputs["sites", "first"]
    )


def test_direct_call_patch_removes_one_retpoline(command_outputs):
    table = command_outputs["compare", "direct"]
    before, after = map(float, re.search(r"([\d.]+) -> ([\d.]+)", table).groups())
    assert before - after == pytest.approx(1, abs=0.05)
    assert "direct: faster in lmbench.read." in table
    assert "vfs_read" in command_outputs["sites", "direct"]
    assert "__x86_indirect_thunk" in command_outputs["profile", "direct"].splitlines()[2]
    assert re.search(r"\+ +\w+: call read_zero", command_outputs["profile", "vfs_read"])


def test_layout_only_patch_makes_no_difference(command_outputs):
    assert "moved: no difference." in command_outputs["compare", "moved"]
    assert "Caution" not in command_outputs["compare", "moved"], (
        "the patch should change the binary"
    )
