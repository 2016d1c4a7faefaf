"""Apply patch sets and the user's patches to a source tree, and revert them."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jumpswitch.definitions.patch_sets import PatchSet
from jumpswitch.errors import LabError
from jumpswitch.kernel.diff import Patch
from jumpswitch.system.process import run_command

PRISTINE_DIRECTORY = ".pristine"
"""In a tree: the original of each file that was ever patched."""
WRITTEN_FILES_LIST = ".laid"
"""In a tree: the paths that the last update wrote or verified, one per line."""


def _list_files(directory: Path) -> dict[str, Path]:
    """Return the files and symlinks below `directory`, by relative path."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file() or path.is_symlink())
    return {str(path.relative_to(directory)): path for path in paths}


def _read_state(path: Path) -> object:
    """Return a symlink's target, a file's content and executable bit, or False for neither."""
    if path.is_symlink():
        return path.readlink()
    return path.is_file() and (path.read_bytes(), path.stat().st_mode & stat.S_IXUSR)


def list_files_of_hooks(hooks: Iterable[Path]) -> list[str]:
    diffs = "".join(hook.read_text() for hook in hooks)
    return sorted(set(re.findall(r"^--- a/(\S+)", diffs, re.MULTILINE)))


def list_hooked_files(patch_sets: Sequence[PatchSet]) -> list[str]:
    """Return the upstream files that the hooks of `patch_sets` change."""
    return list_files_of_hooks(hook for patch_set in patch_sets for hook in patch_set.hooks)


def list_changed_files(patch_sets: Sequence[PatchSet], patches: Sequence[Patch]) -> set[str]:
    """Return the source paths that `patches` or the hooks of `patch_sets` read or write."""
    return set(list_hooked_files(patch_sets)).union(*(patch.files for patch in patches))


def add_files(patch_set: PatchSet, tree: Path) -> None:
    """Copy the new files of `patch_set` to `tree`."""
    for directory in patch_set.files:
        shutil.copytree(directory, tree, dirs_exist_ok=True)


def apply_hook(patch_set: PatchSet, hook: Path, tree: Path, source: object) -> None:
    """Apply `hook` to `tree`, allowing offsets but no fuzz. `source` is for error messages."""
    try:
        run_command(
            ["patch", "-p1", "--fuzz=0", "--force", "--no-backup-if-mismatch", "-r-", "-i", hook],
            cwd=tree,
            description=hook.name,
        )
    except LabError as error:
        failed_files = re.findall(r"patching file (\S+)\n(?:Hunk.*\n)*Hunk #\d+ FAILED", str(error))
        raise LabError(
            f"{hook.relative_to(patch_set.directory.parent)} does not apply to "
            f"{', '.join(failed_files) or 'its files'} in {source}\n{error}"
        ) from None


@contextmanager
def _create_patched_copy(
    patch_sets: Sequence[PatchSet], patches: Sequence[Patch], pristine: Path, source: object
) -> Iterator[dict[str, Path]]:
    """Yield the files of a temporary, patched copy of `pristine`, by relative path."""
    with tempfile.TemporaryDirectory() as directory:
        tree = Path(directory)
        shutil.copytree(pristine, tree, symlinks=True, dirs_exist_ok=True)
        for patch_set in patch_sets:
            add_files(patch_set, tree)
            for hook in patch_set.hooks:
                apply_hook(patch_set, hook, tree, source)
        for patch in patches:
            patch.apply_to(tree, str(source))
        yield _list_files(tree)


def render_files(
    patch_sets: Sequence[PatchSet], pristine: Path, source: object
) -> dict[str, bytes]:
    """Return the content of each file that results from applying `patch_sets` to `pristine`."""
    with _create_patched_copy(patch_sets, (), pristine, source) as files:
        return {name: path.read_bytes() for name, path in files.items()}


def update_tree(
    tree: Path, patch_sets: Sequence[PatchSet], source: object, patches: Sequence[Patch] = ()
) -> set[str]:
    """Make `patch_sets` and `patches` the only changes to `tree`, and return the changed paths.

    Only files that differ are written, so that make rebuilds nothing else.
    """
    pristine, written_list = tree / PRISTINE_DIRECTORY, tree / WRITTEN_FILES_LIST
    pristine.mkdir(exist_ok=True)
    written_list.touch()
    written_names = set(written_list.read_text().splitlines())
    for name in list_changed_files(patch_sets, patches) - written_names:
        if not (tree / name).parent.resolve().is_relative_to(tree.resolve()):
            raise LabError(f"a patch changes {name}, which is outside the source")
        if not os.path.lexists(pristine / name) and _read_state(tree / name):
            (pristine / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(tree / name, pristine / name, follow_symlinks=False)

    with _create_patched_copy(patch_sets, patches, pristine, source) as patched_files:
        changed_names = (written_names | _list_files(pristine).keys()) - patched_files.keys()
        for name in changed_names:
            (tree / name).unlink(missing_ok=True)
        written_list.write_text("\n".join(patched_files))
        for name, patched_file in patched_files.items():
            if _read_state(path := tree / name) != _read_state(patched_file):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)  # It may be a hard link to the pristine file.
                shutil.copy(patched_file, path, follow_symlinks=False)
                changed_names.add(name)
    return changed_names


def revert_tree(tree: Path) -> set[str]:
    """Revert all patches, so that the tree's source can change, and return the changed paths."""
    changed_names = update_tree(tree, (), "its source")
    (tree / WRITTEN_FILES_LIST).unlink()
    shutil.rmtree(tree / PRISTINE_DIRECTORY)
    return changed_names
