"""Skipping the directories that a change cannot affect, with hand-written Kbuild state."""

import subprocess
from pathlib import Path

import pytest

from fakes import linux
from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.errors import BuildError
from jumpswitch.kernel.build import build_kernel
from jumpswitch.kernel.incremental import list_unaffected_directories
from jumpswitch.kernel.kbuild import Kbuild

MEMBERS = {
    "fs/read.o": "fs/read.c",
    "fs/proc/base.o": "fs/proc/base.c",
    "lib/sort.o": "lib/sort.c lib/shared.c",
    "mm/slub.o": "mm/slub.c mm/../lib/shared.c",
    "net/ipv4/tcp.o": "net/ipv4/tcp.c",
}
OTHER_TARGETS = {"scripts/sorttable": "scripts/sorttable.c scripts/../lib/sort.c"}


@pytest.fixture
def compiled_tree(tmp_path):
    for target, sources in (MEMBERS | OTHER_TARGETS).items():
        (path := tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        path.with_name(f".{path.name}.cmd").write_text(f"savedcmd_{target} := cc\n{sources}\n")
    subprocess.run(["ar", "cDPrST", "vmlinux.a", *MEMBERS], cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.parametrize(
    ("changed_files", "expected"),
    [
        (["fs/read.c"], ["fs/proc", "lib", "mm", "net", "net/ipv4"]),
        (["fs/read.c", "net/ipv4/tcp.c"], ["fs/proc", "lib", "mm"]),
        (["lib/shared.c"], ["fs", "fs/proc", "net", "net/ipv4"]),
        (["lib/sort.c"], []),
        (["scripts/sorttable.c"], []),
        (["fs/read.c", "fs/new.c"], []),
        (["mm/read.c"], []),
        ([], []),
    ],
)
def test_only_directories_without_dependents_are_skipped(compiled_tree, changed_files, expected):
    assert list_unaffected_directories(compiled_tree, changed_files) == expected


def test_config_is_reused_only_after_a_complete_build_and_a_change_of_c_files(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("JUMPSWITCH_CACHE", str(tmp_path / "cache"))
    source, targets, run_make = linux.write_source_tree(tmp_path / "linux"), [], Kbuild.run_make

    def record_targets(tree, *arguments):
        targets.extend(arguments)
        run_make(tree, *arguments)

    def is_configured(patch_text, options="CONFIG_A=y"):
        targets.clear()
        (patch := tmp_path / "a.patch").write_text(patch_text)
        (fragment := Path(tmp_path, "a.config")).write_text(options)
        build_kernel(BuildSpec(source=source, patches=[patch], fragments=[fragment]))
        return "allnoconfig" in targets

    monkeypatch.setattr(Kbuild, "run_make", record_targets)
    assert is_configured(linux.make_read_patch("return 3;"))
    assert not is_configured(linux.make_read_patch("return 4;"))
    with pytest.raises(BuildError):
        is_configured(linux.make_read_patch("return undeclared;"))
    assert is_configured(linux.make_read_patch("return 5;"))
    assert is_configured("--- a/Kconfig\n+++ b/Kconfig\n@@ -1 +1,2 @@\n config OLD\n+# comment\n")
    assert is_configured(linux.make_read_patch("return 6;")), "Kconfig was reverted"
    assert is_configured(linux.make_read_patch("return 7;"), "CONFIG_B=y")
