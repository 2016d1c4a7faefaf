"""`jumpswitch compare --bisect` on a real kernel, with one planted slowdown in `read`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from boot import slow

pytestmark = [pytest.mark.guest, slow.SKIP_UNLESS_ENABLED]


def split_slowdowns():
    """Return a diff for each hunk of slowdowns.patch. Each slows another path by about 1%."""
    _, *files = re.split(r"(?m)^(?=--- )", Path(__file__).with_name("slowdowns.patch").read_text())
    headers_and_hunks = (re.split(r"(?m)^(?=@@ )", file) for file in files)
    return [header + hunk for header, *hunks in headers_and_hunks for hunk in hunks]


def edit_before_vfs_read(line):
    """Return a diff with one `line`, which starts with + or -, in the middle of read's code."""
    old_count, new_count = (2, 3) if line.startswith("+") else (3, 2)
    return (
        "--- a/fs/read_write.c\n+++ b/fs/read_write.c\n"
        f"@@ -452,{old_count} +452,{new_count} @@\n{line}\n"
        " ssize_t vfs_read(struct file *file, char __user *buf, size_t count, loff_t *pos)\n {\n"
    )


def test_one_percent_is_found_among_16_commits(tmp_path):
    diffs = split_slowdowns()
    [culprit] = (diff for diff in diffs if "read_zero" in diff)
    diffs.remove(culprit)
    for index, size in enumerate((24, 200, 1000)):
        function = f'static void __used padding_{size}(void) {{ asm(".skip {size}, 0x90"); }}'
        diffs.insert(5 * index, edit_before_vfs_read(f"+{function}"))
    diffs[7:7] = map(edit_before_vfs_read, ["+int broken = missing;", "-int broken = missing;"])
    diffs.insert(10, culprit)
    assert len(diffs) == 16
    (series := tmp_path / "patches").mkdir()
    for number, diff in enumerate(diffs, 1):
        (series / f"{number:02}.patch").write_text(diff)

    command = [Path(sys.executable).with_name("jumpswitch"), "compare", "--bisect", "--json"]
    options = ["--engine=model", "--config=base", "--workload=read", "--fail-above=0.5%"]
    process = subprocess.run(
        [*command, *options, "--patch", series], cwd=tmp_path, stdout=subprocess.PIPE
    )
    assert process.returncode == 3
    result = json.loads(process.stdout)
    assert [commit["subject"] for commit in result["candidates"]] == ["11.patch"]
    assert [step["number"] for step in result["steps"] if step["skipped"]] == [8]
    [row] = result["comparison"]["differences"]
    assert row["verdict"] == "slower" and 0.005 < row["metrics"]["seconds"]["change"] < 0.015
