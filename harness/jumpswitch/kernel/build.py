"""Build a kernel, and cache the result."""

import logging
import shutil
from pathlib import Path

from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.definitions.schema import format_unknown_name
from jumpswitch.errors import LabError
from jumpswitch.kernel import kbuild, modules, prebuilt, source_archive
from jumpswitch.kernel.binary import NO_HOOKS_MARKER, SOURCE_ARCHIVE, Kernel
from jumpswitch.kernel.recipe import Recipe
from jumpswitch.system import cache

logger = logging.getLogger(__name__)


def check_inputs(spec: BuildSpec) -> None:
    """Raise the LabError of `build_kernel` for an invalid input, without creating a build tree.

    Errors that only Kconfig or the compiler can find are not detected.
    """
    if spec.prebuilt:
        prebuilt.check_file(spec.prebuilt)
    else:
        Recipe(spec).check_patches()


def _copy_modules(spec: BuildSpec, tree: kbuild.Kbuild, directory: Path) -> None:
    """Copy every module. Of a complete .config's thousands, copy those that the guest loads."""
    available = tree.list_modules()
    if not spec.dotconfig:
        for module in available.values():
            shutil.copy(module, directory)
        return
    known_names = available.keys() | tree.list_builtin_modules()
    for name in spec.modules:
        if modules.get_module_name(name) not in known_names:
            raise LabError(f"{spec.dotconfig}: {format_unknown_name('module', name, known_names)}")
    names = (*modules.BOOT_MODULES, *spec.modules)
    modules.write_initramfs(modules.copy_modules(names, available, directory), directory)


def build_kernel(spec: BuildSpec, pgo_profile: Path | None = None, *, name: str = "") -> Kernel:
    """Return the kernel of `spec`, building it unless it is cached.

    `spec.pibe` takes effect only through `pgo_profile`, which `pgo.training` creates. If
    there is a `name` for the kernel, the start of a build is logged.
    """
    if spec.prebuilt:
        return Kernel(prebuilt.prepare_kernel(spec.prebuilt))
    recipe = Recipe(spec)

    def build_entry(directory: Path) -> None:
        if name:
            logger.info("Building the kernel for %s; this can take minutes", name)
        with recipe.lock_tree() as (tree, is_compiled):
            if not is_compiled:
                recipe.compile_tree(tree)
            if is_compiled or pgo_profile or spec.padding_seed is not None:
                tree.relink_vmlinux(spec.padding_seed, pgo_profile)
            if spec.bzimage:
                tree.build_bzimage(directory)
            recipe.mark_compiled(tree)
            tree.copy_outputs(directory)
            _copy_modules(spec, tree, directory)
            source_archive.write_archive(tree.path, Kernel(directory))
        if "lab" not in spec.systems:
            (directory / NO_HOOKS_MARKER).touch()

    link_inputs = (spec.padding_seed, spec.bzimage, kbuild.SPLIT, SOURCE_ARCHIVE)
    pgo_inputs = [cache.hash_file(pgo_profile)] if pgo_profile else []
    module_inputs = [spec.modules, *modules.list_initramfs_inputs()] if spec.dotconfig else []
    key = cache.compute_digest(recipe.digest, *link_inputs, *pgo_inputs, *module_inputs)
    return Kernel(cache.get_or_build("kernels", key, build_entry))
