"""Compile the files that the JumpSwitch series adds or changes, without building a kernel."""

import re
import subprocess

import pytest

from boot import slow
from jumpswitch import paths
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.linux_versions import DEFAULT_LINUX, load_linux_versions
from jumpswitch.definitions.patch_sets import PatchSet, list_patch_sets
from jumpswitch.kernel import build_progress, kbuild, kconfig, overlay, series
from jumpswitch.kernel.recipe import Recipe
from jumpswitch.selftest.guest import get_build_spec
from kernel.debian_sources import get_source_or_skip

pytestmark = pytest.mark.integration

*_, NEWEST_LINUX = load_linux_versions()
OWN_DIRECTORIES = ("kernel/jumpswitch/", "arch/x86/kernel/jumpswitch/")
# The tests that boot the paper's configurations compile the default version.
BUILDS = {
    **{linux: get_build_spec(linux) for linux in load_linux_versions() if linux != DEFAULT_LINUX},
    "clang": get_build_spec(NEWEST_LINUX, cfi=True),
}


def list_enabled_objects(tree, names):
    """Return the object of each C file in `names` that the .config of `tree` compiles."""
    sources = build_progress.list_source_files(tree.path, tree.read_enabled_options())
    return [name.removesuffix(".c") + ".o" for name in names if tree.path / name in sources]


@pytest.mark.parametrize("name", BUILDS)
def test_own_and_hooked_files_compile_without_warnings(name):
    spec = BUILDS[name]
    get_source_or_skip(spec.linux)
    hooked_files = overlay.list_hooked_files(
        [PatchSet(paths.KERNEL_PATCHES / "jumpswitch", spec.linux)]
    )
    recipe = Recipe(spec)
    with recipe.lock_tree() as (tree, is_compiled):
        recipe.configure_tree(tree)
        assert "CONFIG_JUMPSWITCH" in tree.read_enabled_options()
        hooked_objects = list_enabled_objects(tree, hooked_files)
        assert "kernel/seccomp.o" in hooked_objects
        tree.run_make(*OWN_DIRECTORIES, *hooked_objects)
        assert all((tree.path / path / "built-in.a").exists() for path in OWN_DIRECTORIES)
        assert not re.findall(r".*jumpswitch.*warning.*", (tree.path / ".log").read_text())
        if is_compiled:
            recipe.mark_compiled(tree)


@slow.SKIP_UNLESS_ENABLED
def test_each_patch_of_series_compiles(tmp_path):
    """Only the last patch of code adds the Kconfig options, so the others change only hooks."""
    source = get_source_or_skip(NEWEST_LINUX)
    pristine = source.extract_paths(overlay.list_hooked_files(list_patch_sets(NEWEST_LINUX)))
    patch_set = PatchSet(paths.KERNEL_PATCHES / "jumpswitch", NEWEST_LINUX)
    patches = series.export_patch_set(patch_set, source, pristine, tmp_path / "patches")
    build = load_configuration(f"jumpswitch-{NEWEST_LINUX}").build
    names = (*load_linux_versions()[NEWEST_LINUX].kconfig, *build.kconfig)
    options = kconfig.parse_fragments(
        (paths.KERNEL_PATCHES / f"config/{name}.config").read_text() for name in names
    )
    tree = kbuild.Kbuild(tmp_path / "linux", ())
    source.unpack_tree(tree.path)

    compiled_objects = set()
    for patch in patches:
        subprocess.run(["patch", "--silent", "-p1", "-i", patch], cwd=tree.path, check=True)
        changed_files = re.findall(r"^\+\+\+ b/(\S+)", patch.read_text(), re.MULTILINE)
        if patch == patches[0] or any("Kconfig" in name for name in changed_files):
            tree.generate_config(options, (), is_complete=False)
        objects = list_enabled_objects(tree, changed_files)
        if "CONFIG_JUMPSWITCH" in tree.read_enabled_options():
            objects += OWN_DIRECTORIES
        # These two include the changed headers, from C and from assembly code.
        tree.run_make("kernel/extable.o", "arch/x86/entry/entry.o", *objects)
        compiled_objects.update(objects)
    assert compiled_objects >= {"net/core/dev.o", "kernel/seccomp.o", *OWN_DIRECTORIES}
