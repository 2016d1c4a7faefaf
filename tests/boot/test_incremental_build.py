"""An incremental build that skips directories, checked against Kbuild's own traversal."""

import uuid

import pytest

from boot import slow
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.kernel import incremental
from jumpswitch.kernel.recipe import Recipe
from jumpswitch.system.cache import hash_file

pytestmark = [pytest.mark.guest, slow.SKIP_UNLESS_ENABLED]

# kernel/sched/build_utility.c includes clock.c, which has no object of its own.
PATCH = """\
--- a/kernel/sched/clock.c
+++ b/kernel/sched/clock.c
@@ -1,2 +1,4 @@
 // SPDX-License-Identifier: GPL-2.0-only
+const char planted_{0}[] = "{0}";
+EXPORT_SYMBOL(planted_{0});
 /*
"""


def test_skipping_directories_gives_the_same_vmlinux(tmp_path, monkeypatch):
    stock, marker = load_configuration("stock").build, uuid.uuid4().hex
    (patch := tmp_path / "clock.patch").write_text(PATCH.format(marker))
    baseline, patched = Recipe(stock), Recipe(stock.model_copy(update={"patches": (patch,)}))
    with baseline.lock_tree() as (tree, _):
        baseline.compile_tree(tree)
        baseline.mark_compiled(tree)

    with patched.lock_tree() as (tree, _):
        assert "net" in incremental.list_unaffected_directories(tree.path, ["kernel/sched/clock.c"])
        patched.compile_tree(tree)
        assert f"__ksymtab_planted_{marker}" in (tree.path / "System.map").read_text()
        digest = hash_file(tree.path / "vmlinux")

        monkeypatch.setattr(incremental, "are_c_files", lambda names: False)
        patched.compile_tree(tree)
        assert hash_file(tree.path / "vmlinux") == digest
        patched.mark_compiled(tree)
