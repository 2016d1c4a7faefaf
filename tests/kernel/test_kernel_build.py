"""Applying the built-in patch sets and Kconfig fragments to a source tree."""

import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch import paths
from jumpswitch.definitions import patch_sets
from jumpswitch.definitions.configuration import (
    BuildSpec,
    load_builtin_configurations,
    load_configuration,
)
from jumpswitch.definitions.linux_versions import load_linux_versions
from jumpswitch.definitions.patch_sets import PatchSet
from jumpswitch.errors import CellError, LabError
from jumpswitch.kernel import kconfig, overlay, series
from jumpswitch.kernel.source import DebianSource, WithdrawnSourceError, list_available_sources
from kernel.debian_sources import get_source_or_skip

SOURCE = DebianSource("linux-source-6.1", "6.1.0-test")
HOOK = "--- a/old.c\n+++ b/old.c\n@@ -1,2 +1,3 @@\n one\n+hook\n two\n"

options = st.dictionaries(
    st.from_regex(r"CONFIG_[A-Z0-9_]{1,12}", fullmatch=True),
    st.from_regex(r'[ymn]|[0-9]{1,4}|"[ -!#-~]{0,12}"', fullmatch=True),
)


@given(options, options)
def test_fragments_round_trip_and_later_setting_overrides(first, second):
    assert (
        kconfig.parse_fragments([kconfig.format_options(first), kconfig.format_options(second)])
        == first | second
    )


def test_check_options_names_each_dropped_option():
    requested = kconfig.parse_fragments(
        ["CONFIG_A=y\r\nCONFIG_B=y\n# CONFIG_C is not set\n# CONFIG_D=y"]
    )
    kconfig.check_options(requested, "CONFIG_A=y\nCONFIG_B=y\n")
    with pytest.raises(LabError, match=r"dependencies:\nCONFIG_B=y\nCONFIG_C=n\n$"):
        kconfig.check_options(requested, "CONFIG_A=y\nCONFIG_C=m\n")


@pytest.fixture
def patch_set(tmp_path):
    directory = tmp_path / "patch_set"
    (directory / "files").mkdir(parents=True)
    (directory / "hooks").mkdir()
    (directory / "files/new.c").write_text("new\n")
    (directory / "hooks/1.patch").write_text(HOOK)
    return PatchSet(directory)


@pytest.fixture
def tree(tmp_path):
    directory = tmp_path / "tree"
    directory.mkdir()
    (directory / "old.c").write_text("moved down\none\ntwo\n")
    return directory


def test_update_tree_writes_only_changed_files(patch_set, tree):
    overlay.update_tree(tree, [patch_set], SOURCE)
    os.utime(tree / "old.c", (0, 0))
    (patch_set.directory / "files/new.c").write_text("edited\n")
    overlay.update_tree(tree, [patch_set], SOURCE)

    assert (tree / "new.c").read_text() == "edited\n"
    assert (tree / "old.c").read_text() == "moved down\none\nhook\ntwo\n"
    assert (tree / "old.c").stat().st_mtime == 0


def test_update_tree_reverts_removed_files_and_hooks(patch_set, tree):
    overlay.update_tree(tree, [patch_set], SOURCE)
    (patch_set.directory / "files/new.c").unlink()
    (patch_set.directory / "hooks/1.patch").unlink()
    overlay.update_tree(tree, [patch_set], SOURCE)

    assert not (tree / "new.c").exists()
    assert (tree / "old.c").read_text() == "moved down\none\ntwo\n"


def test_failed_hook_names_file_and_version(patch_set, tree):
    (tree / "old.c").write_text("one\nchanged\n")
    message = "patch_set/hooks/1.patch does not apply to old.c in linux-source-6.1 6.1.0-test"
    with pytest.raises(LabError, match=message):
        overlay.update_tree(tree, [patch_set], SOURCE)


def test_shared_hook_precedes_version_specific_hook_of_same_name(patch_set):
    for name in ("6.1/1.patch", "6.12/1.patch", "6.12/0.patch", "6/1.patch", "7/1.patch"):
        (patch_set.directory / "hooks" / name).parent.mkdir(exist_ok=True)
        (patch_set.directory / "hooks" / name).touch()

    hooks = PatchSet(patch_set.directory, "6.12").hooks
    names = [str(hook.relative_to(patch_set.directory / "hooks")) for hook in hooks]
    assert names == ["6.12/0.patch", "1.patch", "6/1.patch", "6.12/1.patch"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("linux", "release_index"), [("6.1", -1), *((linux, 0) for linux in load_linux_versions())]
)
def test_hooks_apply_to_available_sources(linux, release_index):
    source, builtin = get_source_or_skip(linux, release_index), patch_sets.list_patch_sets(linux)
    pristine = source.extract_paths(overlay.list_hooked_files(builtin))
    combinations = [["lab", "v4.18-style", "jumpswitch"], ["jumpswitch", "ibpb", "xpfo", "uml"]]
    for names in combinations if linux == "6.1" else [["lab", "jumpswitch"]]:
        applied = [PatchSet(paths.KERNEL_PATCHES / name, linux) for name in names]
        files = overlay.render_files(applied, pristine, source)
        for name in overlay.list_hooked_files(applied):
            assert files[name] != (pristine / name).read_bytes()


def check_headers_precede_their_users(patches):
    added_files = []
    for patch in patches:
        text = patch.read_text()
        added_files += re.findall(r"^ create mode \d+ (\S+)", text, re.MULTILINE)
        for header in re.findall(r'^\+#include [<"](\S*jumpswitch\S*)[>"]', text, re.MULTILINE):
            assert any(name.endswith(header) for name in added_files), patch.name


@pytest.mark.integration
@pytest.mark.parametrize("linux", load_linux_versions())
def test_exported_series_reproduces_patched_source(linux, tmp_path):
    source, patch_set = (
        get_source_or_skip(linux),
        PatchSet(paths.KERNEL_PATCHES / "jumpswitch", linux),
    )
    pristine = source.extract_paths(overlay.list_hooked_files(patch_sets.list_patch_sets(linux)))
    author = series.Identity("Test Author", "author@example.invalid")
    patches = series.export_patch_set(patch_set, source, pristine, tmp_path / "patches", author)
    cover_letter = (tmp_path / "patches" / series.COVER_LETTER).read_text()
    assert f"Subject: [RFC PATCH 00/{len(patches)}] " in cover_letter
    assert f"applies to Debian's {source}" in cover_letter
    for patch in patches:
        assert "\nFrom: Test Author <author@example.invalid>\n" in patch.read_text()
        assert "\nSigned-off-by: Test Author <author@example.invalid>\n" in patch.read_text()
    check_headers_precede_their_users(patches)

    tree = shutil.copytree(pristine, tmp_path / "tree")
    for command in (["init"], ["add", "."], ["commit", "-m", "Linux"], ["am", *patches]):
        environment = os.environ | series.GIT_ENVIRONMENT
        subprocess.run(["git", *command], cwd=tree, env=environment, check=True)

    for name, content in overlay.render_files([patch_set], pristine, source).items():
        assert (tree / name).read_bytes() == content


def test_commit_must_include_each_changed_file(patch_set, tree, tmp_path):
    (patch_set.directory / "series.toml").write_text('[[commit]]\nfiles = ["new.c"]\nmessage = "A"')
    with pytest.raises(LabError, match=r"series\.toml includes old\.c$"):
        series.export_patch_set(patch_set, SOURCE, tree, tmp_path / "patches")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("[user]\nname = A B\nemail = a@example.invalid", ("A B", "a@example.invalid")),
        ("[user]\nname = A B", None),
    ],
)
def test_identity_needs_name_and_email(config, expected, tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text(config)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.chdir(tmp_path)
    assert series.read_git_identity() == expected


def test_withdrawn_version_names_those_on_offer(monkeypatch):
    def run_apt_cache(command, description):
        return "linux-source-7.5\nlinux-source-7.4\n" if "pkgnames" in command else ""

    monkeypatch.setattr("jumpswitch.system.apt_suite.get_apt_options", lambda suite: [])
    monkeypatch.setattr("jumpswitch.kernel.source.run_command", run_apt_cache)
    message = "backports no longer offers linux-source-7.3, only linux-source-7.4, linux-source-7.5"
    with pytest.raises(WithdrawnSourceError, match=message):
        list_available_sources("7.3")


def test_unknown_version_names_the_known_ones():
    with pytest.raises(ValueError, match=r"there is no Linux 5\.4; the versions are 6\.1, "):
        BuildSpec(linux=5.4)


def test_guest_in_other_mode_fails_its_cell():
    files = {
        "/sys/devices/system/cpu/vulnerabilities/spectre_v2": "Mitigation: Retpolines; IBPB\n",
        "/proc/cpuinfo": "processor: 0\nflags: fpu pti sse\n",
        "/sys/module/entry_trampoline/parameters/jump": "direct\n",
        "/sys/module/jumpswitch/parameters/mode": "outline\n",
    }
    load_configuration("+outline").check_guest_files(files)
    stock_variants = {
        f"{kind}-{linux}" for kind in ("stock", "relinked") for linux in load_linux_versions()
    } | {"safe-ret"}
    for name in load_builtin_configurations().keys() - {"outline", "stock", *stock_variants}:
        with pytest.raises(CellError, match=f"the guest does not run {name}|CPU lacks"):
            load_configuration(name).check_guest_files(files)
