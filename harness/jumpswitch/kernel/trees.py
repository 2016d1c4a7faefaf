"""The build trees of kernels. They are cached, so that each build is incremental."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jumpswitch.errors import LabError
from jumpswitch.system import cache
from jumpswitch.system.process import run_command

BUILD_OPTIONS_FILE = ".traits"
"""In a tree: the `build_options` that it was created for, as JSON."""


def get_root_directory() -> Path:
    """Return the directory of all trees: in the cache, unless Kbuild rejects the cache's path."""
    if re.fullmatch(r"[\w./+-]+", str(cache.get_root_directory())):
        return cache.get_root_directory() / "trees"
    fallback = Path(f"/var/tmp/jumpswitch-{os.getuid()}")
    fallback.mkdir(mode=0o700, exist_ok=True)
    if fallback.lstat().st_uid != os.getuid():
        raise LabError(
            f"{fallback} belongs to another user; "
            "set JUMPSWITCH_CACHE to a path without spaces or special characters"
        )
    return fallback / cache.compute_digest(str(cache.get_root_directory()))


def _find_closest_tree(family_prefix: Path, build_options: Sequence[str]) -> Path | None:
    def count_differences(tree: Path) -> int:
        return len(set(build_options) ^ set(json.loads((tree / BUILD_OPTIONS_FILE).read_text())))

    option_files = family_prefix.parent.glob(f"{family_prefix.name}-*/{BUILD_OPTIONS_FILE}")
    complete_trees = sorted(file.parent for file in option_files if not file.parent.suffix)
    return min(complete_trees, key=count_differences, default=None)


def _copy_tree(source_tree: Path, partial_tree: Path, final_path: Path) -> None:
    """Copy `source_tree` to `partial_tree`, which the caller will rename to `final_path`."""
    with cache.get_file_lock(source_tree):
        command: list[str | Path] = ["cp", "-a", "--reflink=auto", source_tree, partial_tree]
        run_command(command, description="copying a kernel tree")
    # Only tools/ records absolute paths. Rebuilding objtool would rebuild every object.
    for command_file in partial_tree.glob("tools/**/.*.cmd"):
        content = command_file.read_bytes()
        command_file.write_bytes(content.replace(bytes(source_tree), bytes(final_path)))


@contextmanager
def lock_build_tree(
    family: object, name: object, build_options: Sequence[str], unpack: Callable[[Path], object]
) -> Iterator[Path]:
    """Lock and yield the tree `name`, creating it if it does not exist.

    Trees of one `family` have the same source and compiler flags, so they can reuse each other's
    objects. A new tree starts as a copy of the one whose `build_options` differ least. `unpack`
    creates the first tree of a family.
    """
    family_prefix = get_root_directory() / cache.compute_digest(family)
    tree = Path(f"{family_prefix}-{cache.compute_digest(name)}")
    with cache.get_file_lock(tree):
        if not tree.exists():
            # If two builds start concurrently, the second waits and copies the tree of the first.
            with cache.get_file_lock(family_prefix):
                partial_tree = tree.with_suffix(".partial")
                shutil.rmtree(partial_tree, ignore_errors=True)
                if source_tree := _find_closest_tree(family_prefix, build_options):
                    _copy_tree(source_tree, partial_tree, tree)
                else:
                    unpack(partial_tree)
                (partial_tree / BUILD_OPTIONS_FILE).write_text(json.dumps(list(build_options)))
                partial_tree.rename(tree)
        yield tree
