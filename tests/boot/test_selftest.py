"""`jumpswitch selftest` with real guests."""

import subprocess
import sys
from pathlib import Path

import pytest

from boot import slow

pytestmark = [pytest.mark.guest, slow.SKIP_UNLESS_ENABLED]


def run_selftest(directory, *options):
    """Run the self-test, and return the names of the checks that passed."""
    command = [Path(sys.executable).with_name("jumpswitch"), "selftest", *options]
    result = subprocess.run([*command, "--out", directory], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return [line.split()[1] for line in result.stdout.splitlines() if line.startswith("ok ")]


def test_short_selftest_passes(tmp_path):
    checks = "kunit torture seccomp without-wait without-sweep no-retpolines"
    checks += " targets instances arena shared-host"
    assert run_selftest(tmp_path, "--short") == checks.split()


def test_ibpb_and_xpfo_checks_pass(tmp_path):
    assert run_selftest(tmp_path, "--check=ibpb,xpfo-best") == ["ibpb", "xpfo-best"]
