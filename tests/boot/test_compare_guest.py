"""`jumpswitch compare` with a prebuilt kernel and a user-defined command."""

import difflib
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from boot import slow
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.kernel.build import build_kernel
from jumpswitch.kernel.source import list_available_sources
from jumpswitch.system.apt import extract_with_busybox

pytestmark = pytest.mark.guest


def run_compare(directory, *arguments):
    command = [
        Path(sys.executable).with_name("jumpswitch"),
        "compare",
        "--engine=model",
        *arguments,
    ]
    return subprocess.run([*command, "--repeat=2"], cwd=directory, text=True, capture_output=True)


def parse_retpoline_counts(result):
    assert result.returncode == 0, result.stderr
    [row] = json.loads(result.stdout)["differences"]
    return row["metrics"]["retpolines"]["before"], row["metrics"]["retpolines"]["after"]


def test_bzimage_runs_user_script_and_reports_its_failure(tmp_path):
    (script := tmp_path / "my load.sh").write_text("#!/bin/sh\necho no luck with $1 >&2; exit 7\n")
    script.chmod(0o755)
    kernel = build_kernel(load_configuration("base").build).bzimage
    workload_options = ("--exec", "./my\\ load.sh this", "--file", script)
    result = run_compare(tmp_path, "--kernel", kernel, "--cmdline", "pti=off", *workload_options)
    assert result.returncode == 1
    assert "ended with status 7\nno luck with this\n" in result.stderr
    assert len(result.stderr[result.stderr.index("jumpswitch: ") :].splitlines()) == 3


@slow.SKIP_UNLESS_ENABLED
def test_debian_kernel_has_no_retpolines_with_spectre_v2_off(tmp_path):
    [kernel] = extract_with_busybox(["linux-image-cloud-amd64"]).glob("boot/vmlinuz-*")
    arguments = ("--kernel", kernel, "--cmdline", "spectre_v2=off", "--workload", "lmbench.read")
    before, after = parse_retpoline_counts(run_compare(tmp_path, *arguments, "--json"))
    assert before >= 2 and after == 0


@slow.SKIP_UNLESS_ENABLED
def test_linux_6_12_tarball_is_built_with_retpolines(tmp_path):
    [source] = extract_with_busybox(["linux-source-6.12"]).glob("usr/src/linux-source-*.tar.xz")
    arguments = ("--source", source, "--cmdline", "spectre_v2=off", "--workload", "lmbench.read")
    before, after = parse_retpoline_counts(run_compare(tmp_path, *arguments, "--json"))
    # 6.12 uses static calls for its security modules, so only the call in vfs_read is indirect.
    assert before == pytest.approx(1, abs=0.05) and after == 0


@slow.SKIP_UNLESS_ENABLED
def test_patch_to_module_of_complete_config_is_measured(tmp_path):
    config = (build_kernel(load_configuration("stock").build).directory / "config").read_text()
    modular_config = re.sub(r"(CONFIG_(EXT4_FS|BLK_DEV_PMEM|OVERLAY_FS))=y", r"\1=m", config)
    (tmp_path / "config.gz").write_bytes(gzip.compress(modular_config.encode()))
    name = "fs/ext4/inode.c"
    old = (list_available_sources()[0].extract_paths([name]) / name).read_text()
    function = r"(?s)(\nint ext4_getattr\(.*?)(\n\treturn 0;)"
    new = re.sub(function, r'\1\n\tasm(".fill 10000, 1, 0x90");\2', old)
    lines = (text.splitlines(keepends=True) for text in (old, new))
    diff = difflib.unified_diff(*lines, f"a/{name}", f"b/{name}")
    (tmp_path / "nops.patch").write_text("".join(diff))

    arguments = ("--dotconfig=config.gz", "--module=overlay", "--patch=nops.patch", "--json")
    workload = ("--setup=grep -q ^overlay /proc/modules", "--exec=test -d /usr/bin")
    result = run_compare(tmp_path, *arguments, *workload)
    assert result.returncode == 0, result.stderr
    [row] = json.loads(result.stdout)["differences"]
    instructions = row["metrics"]["instructions"]
    assert instructions["after"] - instructions["before"] > 9000
