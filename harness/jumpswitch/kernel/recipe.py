"""The inputs of a kernel's objects, and the build tree in which they are compiled."""

import functools
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jumpswitch import paths
from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.definitions.linux_versions import DEFAULT_LINUX, LinuxVersion, load_linux_versions
from jumpswitch.definitions.patch_sets import PatchSet
from jumpswitch.kernel import incremental, kbuild, kconfig, overlay, patch, trees
from jumpswitch.kernel.checkout import Checkout
from jumpswitch.kernel.kbuild import Kbuild
from jumpswitch.kernel.source import DebianSource, list_available_sources
from jumpswitch.kernel.tarball import Tarball
from jumpswitch.system import cache, llvm
from jumpswitch.system.process import run_command

logger = logging.getLogger(__name__)

COMPILED_DIGEST_FILE = ".compiled"
"""In a tree: the digest of the recipe for which all its objects are up to date."""

REPLACED_FRAGMENTS = ("lab", "stock")
"""A complete .config takes the place of these, and of the fragments of its Linux version."""
DISK_OPTIONS = (
    "CONFIG_LIBNVDIMM",
    "CONFIG_X86_PMEM_LEGACY",
    "CONFIG_BLK_DEV_PMEM",
    "CONFIG_EXT4_FS",
)
"""The guest's disk needs these, built in or as modules."""


@functools.cache
def _get_compiler_version(name: str) -> str:
    program = llvm.get_program_name(name) if name == "clang" else name
    return run_command([program, "--version"], description=f"querying the version of {name}")


@functools.cache
def _get_source(
    linux: LinuxVersion, path: Path | None, revision: str | None
) -> DebianSource | Tarball | Checkout:
    """Return the source. It is cached, so that all kernels of a command use the same snapshot."""
    if path is None:
        return list_available_sources(linux)[0]
    if path.is_dir() or revision is not None:
        return Checkout(path.resolve(), revision)
    return Tarball(path.resolve())


def _read_builtin_fragments(*names: str) -> dict[str, str]:
    files = (paths.KERNEL_PATCHES / "config" / f"{name}.config" for name in names)
    return kconfig.parse_fragments(file.read_text() for file in files)


def _read_dotconfig_options(path: Path, fragment_names: Sequence[str]) -> dict[str, str]:
    """Return a complete .config, with what the guest needs and the fragments of patch sets."""
    options = kconfig.read_dotconfig(path)
    drivers = {name: "y" for name in DISK_OPTIONS if options.get(name, "n") == "n"}
    names = (name for name in fragment_names if name not in REPLACED_FRAGMENTS)
    added = _read_builtin_fragments("dotconfig", *names)
    # The lab's fragments size the arena for its own small kernels.
    added.pop("CONFIG_JUMPSWITCH_ARENA_KB", None)
    return options | drivers | added


def _read_options(spec: BuildSpec) -> tuple[dict[str, str], dict[str, str]]:
    """Return the Kconfig options to request, and those of them that must take effect.

    The built-in options are required only for the default source without user fragments: another
    Linux version has different options, and a user's fragment may disable their dependencies.
    """
    is_other_version = spec.source or spec.linux != DEFAULT_LINUX or spec.dotconfig
    version_names = load_linux_versions()[spec.linux].kconfig
    source_names = ("other-versions",) if spec.source else ()
    if spec.dotconfig:
        builtin_options = _read_dotconfig_options(spec.dotconfig, spec.kconfig)
    else:
        builtin_options = _read_builtin_fragments(*source_names, *version_names, *spec.kconfig)
    user_options = {
        key: value for path in spec.fragments for key, value in kconfig.read_fragment(path).items()
    }
    required_options = user_options if is_other_version or spec.fragments else builtin_options
    return builtin_options | user_options, required_options


class Recipe:
    """The source, patches, options and compiler of a BuildSpec. `digest` identifies them.

    `architecture` is Kbuild's ARCH, if that is not the host's.
    """

    def __init__(self, spec: BuildSpec, architecture: str | None = None) -> None:
        self._spec = spec
        self._source = _get_source(spec.linux, spec.source, spec.revision)
        self._patch_sets = [
            PatchSet(paths.KERNEL_PATCHES / name, spec.linux) for name in spec.systems
        ]
        self._patches = patch.read_build_patches(spec)
        self._options, self._required_options = _read_options(spec)
        self._flags = kbuild.get_make_flags(
            self._patch_sets, self._options, is_gcc=spec.compiler == "gcc"
        )
        if spec.compiler == "clang":
            self._flags.append(llvm.MAKE_FLAG)
        if architecture:
            self._flags.append(f"ARCH={architecture}")
        self._compiler_version = _get_compiler_version(spec.compiler)
        self.digest = cache.compute_digest(
            (self._source.version, self._compiler_version, self._flags, self._options),
            [(patch_set.files, patch_set.hooks) for patch_set in self._patch_sets],
            [(diff.text.hex(), diff.apply_options) for diff in self._patches],
        )

    @contextmanager
    def lock_tree(self) -> Iterator[tuple[Kbuild, bool]]:
        """Lock the build tree. Yield it, and whether this recipe was the last compiled in it.

        Recipes that differ only in patches or revision share a tree. Other patch sets or
        fragments have a separate one.
        """
        spec, source = self._spec, self._source
        source_id = (
            f"git-{source.object_format}" if isinstance(source, Checkout) else source.version
        )
        user_files = (spec.source, spec.dotconfig, *spec.fragments)
        user_paths = [str(path.resolve()) for path in user_files if path]
        family = (source_id, self._compiler_version, self._flags)
        name = (spec.systems, spec.kconfig, *user_paths)
        option_lines = kconfig.format_options(self._options).splitlines()
        build_options = [*spec.systems, *user_paths, *option_lines]
        with trees.lock_build_tree(family, name, build_options, source.unpack_tree) as tree:
            digest_file = tree / COMPILED_DIGEST_FILE
            compiled_digest = digest_file.read_text() if digest_file.exists() else ""
            digest_file.unlink(missing_ok=True)
            # Not in the digest: the dialect decides whether a source compiles, not its code.
            dialect = kbuild.DEFAULT_DIALECT if spec.source and spec.compiler == "gcc" else ()
            flags = [*self._flags, *dialect]
            yield Kbuild(tree, flags, bool(compiled_digest)), compiled_digest == self.digest

    def mark_compiled(self, tree: Kbuild) -> None:
        (tree.path / COMPILED_DIGEST_FILE).write_text(self.digest)

    def apply_patches(self, tree: Kbuild) -> set[str]:
        """Update `tree` to this source, patch sets and patches, and return the changed paths."""
        source = self._source
        changed = source.unpack_tree(tree.path) if isinstance(source, Checkout) else set()
        return changed | overlay.update_tree(tree.path, self._patch_sets, source, self._patches)

    def check_patches(self) -> None:
        """Apply the hooks and patches to a temporary copy of the files that they change."""
        if isinstance(self._source, DebianSource) and not self._patches:
            return
        with tempfile.TemporaryDirectory() as directory:
            names = overlay.list_changed_files(self._patch_sets, self._patches)
            self._source.copy_files(names, Path(directory))
            overlay.update_tree(Path(directory), self._patch_sets, self._source, self._patches)

    def configure_tree(self, tree: Kbuild) -> list[str]:
        """Patch and configure `tree`, and return the directories that need not be rebuilt."""
        changed_files = self.apply_patches(tree)
        new_options = {name for diff in self._patches for name in diff.list_new_options()}
        request = self._options, new_options - self._options.keys()
        skipped_directories = []
        if incremental.are_c_files(changed_files) and (
            config := tree.read_reusable_config(*request)
        ):
            skipped_directories = incremental.list_unaffected_directories(tree.path, changed_files)
        else:
            config = tree.generate_config(*request, is_complete=bool(self._spec.dotconfig))
        kconfig.check_options(self._required_options, config)
        if self._spec.fragments:
            for name in kconfig.list_undefined_options(self._required_options, config, tree.path):
                logger.warning("turning off %s has no effect: %s lacks it", name, self._source)
        return skipped_directories

    def compile_tree(self, tree: Kbuild) -> None:
        """Patch, configure and compile `tree`."""
        tree.compile_kernel(self.configure_tree(tree))
