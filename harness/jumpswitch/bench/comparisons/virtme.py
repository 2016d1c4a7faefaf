"""Compare the time from a new patch to a result: `jumpswitch compare` and virtme-ng.

Both start from a compiled tree, use emulation and run the same command. virtme-ng builds stock
with the two options that it needs, and boots once; `compare` boots at least three times.
"""

import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from jumpswitch.bench.ratio import NoPeerError, Ratio
from jumpswitch.bench.usage import measure_interleaved
from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.kernel.kbuild import PINNED_VARIABLES
from jumpswitch.kernel.recipe import Recipe
from jumpswitch.system.process import run_command

BIN_DIRECTORY = Path(sys.executable).parent
COMMAND = "dd if=/dev/zero of=/dev/null bs=1 count=1000"
PEER_KERNEL = BuildSpec(kconfig=("lab", "stock", "virtme"))

# The string makes every patch unique, so that no result is cached.
PATCH = """\
--- a/fs/read_write.c
+++ b/fs/read_write.c
@@ -452,2 +452,3 @@
+const char bench_round[] = "{}";
 ssize_t vfs_read(struct file *file, char __user *buf, size_t count, loff_t *pos)
 {{
"""


def _create_unique_patch(directory: Path) -> Path:
    patch = directory / f"{uuid.uuid4().hex}.patch"
    patch.write_text(PATCH.format(patch.stem))
    return patch


def _run_jumpswitch(directory: Path) -> None:
    options = [
        "--engine",
        "model",
        "--patch",
        str(_create_unique_patch(directory)),
        "--exec",
        COMMAND,
    ]
    run_command(
        [BIN_DIRECTORY / "jumpswitch", "compare", *options], cwd=directory, description="compare"
    )


def _run_virtme(directory: Path) -> None:
    recipe = Recipe(PEER_KERNEL.model_copy(update={"patches": (_create_unique_patch(directory),)}))
    with recipe.lock_tree() as (tree, _):
        recipe.apply_patches(tree)
        build_options = [
            "--build",
            "--skip-modules",
            "LOCALVERSION=",
            *PINNED_VARIABLES,
            *tree.flags,
        ]
        for options in (build_options, ["--disable-kvm", "--cpus", "2", "--exec", COMMAND]):
            run_command(["vng", *options], cwd=tree.path, description="virtme-ng")


def run_comparison() -> Iterator[Ratio]:
    if not shutil.which("vng"):
        raise NoPeerError("vng is not on PATH; `uv tool install virtme-ng` installs it")
    peer = Recipe(PEER_KERNEL)
    with peer.lock_tree() as (tree, _):
        peer.compile_tree(tree)
        tree.run_make("bzImage")

    with tempfile.TemporaryDirectory() as patch_directory:
        tasks = (
            partial(_run_jumpswitch, Path(patch_directory)),
            partial(_run_virtme, Path(patch_directory)),
        )
        tasks[0]()  # Cache the baseline.
        lab_usage, peer_usage = measure_interleaved(*tasks)
    name = "patch to result: compare / virtme-ng"
    yield Ratio(f"{name}, wall", "s", lab_usage.wall_seconds, peer_usage.wall_seconds, at_most=1)
    yield Ratio(f"{name}, CPU", "s", lab_usage.cpu_seconds, peer_usage.cpu_seconds)
