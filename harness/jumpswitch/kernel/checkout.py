"""A user's kernel source, as a working directory or a git revision. It is never written.

Git identifies either by a tree ID, and detects changes with private indexes: one in the cache for
a working directory, and one in each build tree. The files of a working directory are hashed but
not stored as objects, since that would duplicate the entire source in the cache.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from jumpswitch.errors import LabError
from jumpswitch.kernel import overlay
from jumpswitch.kernel.git import PrivateIndex, query_repository
from jumpswitch.kernel.tarball import SOURCE_MARKER_FILE
from jumpswitch.system import cache

# Debian's .gitignore excludes the entire top level. These rules include its source files and
# directories again, but not the notes and patches that a user keeps there.
TOP_LEVEL_RULES = ("!/[A-Za-z]*/", "!/[A-Z]*", "/?*.*")

INDEX_FILE = ".source-index"
"""In a build tree: the git index of its source files."""
TREE_ID_FILE = ".source-tree-id"
"""In a build tree: the tree ID of its source. It is absent during an update."""


def _is_repository(directory: Path) -> bool:
    return any((directory / name).exists() for name in (".git", "HEAD"))


def resolve_commit(repository: Path, revision: str) -> str:
    """Return the ID of the commit that `revision` names."""
    if not _is_repository(repository):
        raise LabError(f"{repository} is not the top of a git repository, so it has no revisions")
    arguments = ("--revs-only", "--end-of-options", f"{revision}^{{commit}}")
    commits = query_repository(repository, "rev-parse", *arguments).split()
    if len(commits) != 1:
        raise LabError(f"{repository} has no revision {revision!r}")
    return commits[0]


def list_commits(repository: Path, start: str, end: str) -> tuple[str, dict[str, str]]:
    """Return the ID of the parent of the range `start..end`, and its commits' subjects by ID.

    The commits are those along first parents, the oldest first, so a merge counts as one commit.
    """
    start_id, end_id = resolve_commit(repository, start), resolve_commit(repository, end)
    options = ("--first-parent", "--reverse", "--no-commit-header", "--format=%H %P%x00%s")
    listing = query_repository(repository, "rev-list", *options, f"{start_id}..{end_id}", "--")
    records = [line.partition("\0") for line in listing.split("\n") if "\0" in line]
    parent_ids = records[0][0].split()[1:] if records else [start_id]
    if not parent_ids:
        raise LabError(f"{start} and {end} have no common history in {repository}")
    return parent_ids[0], {ids.split()[0]: subject for ids, _, subject in records}


def _is_indexable(path: Path) -> bool:
    """Return whether `path` is a file or a symlink, and none of its parents is a symlink."""
    return (path.is_symlink() or path.is_file()) and path.parent.resolve() == path.parent


def _list_source_files(index: PrivateIndex) -> set[str]:
    """Return the files that git tracks or would track, which excludes build output."""
    directory = index.work_tree
    rules = ["--exclude-per-directory=.gitignore", *(f"--exclude={x}" for x in TOP_LEVEL_RULES)]
    empty_index = replace(index, path=index.path.with_name("empty"))
    names = empty_index.list_paths("ls-files", "--others", *rules)
    if (directory / ".git").exists():
        tracked = set(query_repository(directory, "ls-files", "-z").split("\0")[:-1])
        names |= {name for name in tracked - names if _is_indexable(directory / name)}
    return names


def _copy_file(source: Path, target: Path) -> None:
    """Copy a file or a symlink. Of the metadata, keep only the executable bit, as git does."""
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copyfile(source, target, follow_symlinks=False)
    if not stat.S_ISLNK(mode := os.lstat(source).st_mode):
        target.chmod(0o755 if mode & stat.S_IXUSR else 0o644)


@dataclass(frozen=True)
class Checkout:
    directory: Path
    revision: str | None
    """None for the working directory, including uncommitted changes."""

    def __str__(self) -> str:
        return f"{self.directory} at {self.revision}" if self.revision else str(self.directory)

    @cached_property
    def object_format(self) -> str:
        """Git's hash algorithm. The indexes of two formats are incompatible."""
        if not _is_repository(self.directory):
            return "sha1"
        return query_repository(self.directory, "rev-parse", "--show-object-format").strip()

    @cached_property
    def version(self) -> str:
        """The tree ID, which depends only on the names, modes and contents of the files."""
        tree_id = None
        if self.revision is not None:
            commit = resolve_commit(self.directory, self.revision)
            tree_id = query_repository(self.directory, "rev-parse", f"{commit}^{{tree}}").strip()
        elif (self.directory / SOURCE_MARKER_FILE).exists():
            tree_id = self._scan_directory()
        if tree_id and self._source_index.list_paths("ls-tree", tree_id, SOURCE_MARKER_FILE):
            return tree_id
        raise LabError(f"{self} is not the top of Linux's source: it has no {SOURCE_MARKER_FILE}")

    @cached_property
    def _source_index(self) -> PrivateIndex:
        key = cache.compute_digest(str(self.directory), self.object_format)
        entry = cache.get_root_directory() / "checkouts" / key
        if self.revision is None:
            objects = entry / "objects"
        else:
            # No command that is run for a revision creates objects or updates their timestamps.
            location = query_repository(self.directory, "rev-parse", "--git-path", "objects")
            objects = self.directory / location.removesuffix("\n")
        return PrivateIndex(entry / "index", self.directory, objects, self.object_format)

    def _scan_directory(self) -> str:
        """Update the working directory's index, and return its tree ID."""
        index = self._source_index
        with cache.get_file_lock(index.path.parent):
            index.object_directory.mkdir(parents=True, exist_ok=True)
            index.remove_stale_lock()
            names = _list_source_files(index)
            index.remove_files(index.list_paths("ls-files") - names)
            index.hash_files(names)
            return index.run_git("write-tree", "--missing-ok").strip()

    def _write_files(self, names: Iterable[str], index: PrivateIndex) -> None:
        """Write the files `names` to the work tree of `index`, which has this source's entries."""
        if self.revision is not None:
            index.check_out_files(names)
            return
        names = sorted(names)
        for name in names:
            with suppress(FileNotFoundError):  # The comparison below reports a deleted file.
                _copy_file(self.directory / name, index.work_tree / name)
        index.hash_files(names)
        if changed := index.list_paths("diff-index", "--cached", "--name-only", self.version):
            raise LabError(f"{self.directory / min(changed)} changed during the build; try again")

    def unpack_tree(self, directory: Path) -> set[str]:
        """Update the build tree `directory` to this source, and return the changed paths.

        Only the files that differ are written.
        """
        directory.mkdir(exist_ok=True)
        tree_id, tree_id_file = self.version, directory / TREE_ID_FILE
        if tree_id_file.exists() and tree_id_file.read_text() == tree_id:
            return set()
        tree_id_file.unlink(missing_ok=True)
        reverted_names = overlay.revert_tree(directory)

        # The index lists every source file on disk at each step, so an update can be interrupted.
        index = replace(
            self._source_index, path=directory / INDEX_FILE, work_tree=directory, is_copied=True
        )
        index.remove_stale_lock()
        only_in_index = ("--cached", "--name-only", "--diff-filter=A", tree_id)
        removed_names = index.list_paths("diff-index", *only_in_index)
        for name in removed_names:
            with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                (directory / name).unlink()
        index.run_git("read-tree", "--reset", tree_id)
        index.run_git("update-index", "-q", "--refresh")
        written_names = index.list_paths("diff-files", "--name-only")
        self._write_files(written_names, index)
        tree_id_file.write_text(tree_id)
        return reverted_names | removed_names | written_names

    def copy_files(self, names: Collection[str], directory: Path) -> None:
        """Write those of `names` that the source has to `directory`."""
        with tempfile.TemporaryDirectory() as index_directory:
            index_file = Path(index_directory, "index")
            index = replace(self._source_index, path=index_file, work_tree=directory)
            index.run_git("read-tree", self.version)
            self._write_files(index.list_paths("ls-files").intersection(names), index)
