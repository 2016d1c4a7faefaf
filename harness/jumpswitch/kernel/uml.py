"""Build User-Mode Linux with the `uml` patch set, and cache the result."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from jumpswitch import paths
from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.kernel.recipe import Recipe
from jumpswitch.system import cache
from jumpswitch.system.process import run_command

PATCH_SET = paths.KERNEL_PATCHES / "uml"
BENCH_DIRECTORY = "arch/x86/um/bench"
DRIVER_HEADER = PATCH_SET / "files" / BENCH_DIRECTORY / "driver.h"
"""The interface that the driver's object must implement."""


def build_uml(driver_object: Path, padding_seeds: Sequence[int]) -> list[Path]:
    """Return a static executable for each of `padding_seeds`, linked with `driver_object`."""
    spec = BuildSpec(
        systems=("jumpswitch", PATCH_SET.name), kconfig=(), fragments=(PATCH_SET / "uml.config",)
    )
    recipe = Recipe(spec, architecture="um")
    names = {seed: f"linux-{seed}" for seed in padding_seeds}

    def build_entry(directory: Path) -> None:
        with recipe.lock_tree() as (tree, _):
            (tree.path / BENCH_DIRECTORY).mkdir(exist_ok=True)
            shutil.copy(driver_object, tree.path / BENCH_DIRECTORY / "driver.o_shipped")
            recipe.compile_tree(tree)
            for seed, name in names.items():
                tree.relink_vmlinux(seed)
                command = ["objcopy", "--strip-debug", "vmlinux"]
                run_command([*command, directory / name], cwd=tree.path, description="objcopy")

    key = cache.compute_digest(recipe.digest, driver_object, list(padding_seeds))
    directory = cache.get_or_build("kernels", key, build_entry)
    return [directory / name for name in names.values()]
