"""Find the directories of a compiled tree that a change to C files cannot affect.

Kbuild starts a make in every directory, and checks each object's dependencies. That takes longer
than compiling a file, so an incremental build skips these directories.
"""

import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from jumpswitch.kernel.padding import ARCHIVE
from jumpswitch.system.process import run_command

_TARGET = re.compile(r"(?:saved)?cmd_(\S+) := ")
# grep's status is 1 if no file matches.
_GREP = "grep --recursive --files-with-matches --include='.*.cmd' --fixed-strings --file=- ."


def are_c_files(names: Collection[str]) -> bool:
    """Return whether all `names` are C files, which affect neither Kconfig nor Kbuild's rules."""
    return all(name.endswith(".c") for name in names)


def _read_command_files(tree: Path, patterns: Collection[str]) -> Iterator[str]:
    """Yield the content of each of Kbuild's .cmd files that contains one of `patterns`."""
    listing = run_command(
        ["sh", "-c", f"{_GREP} || test $? = 1"],
        cwd=tree,
        stdin="".join(f"{pattern}\n" for pattern in patterns),
        description="searching Kbuild's dependencies",
    )
    return ((tree / name).read_text(errors="replace") for name in listing.splitlines())


def _list_ancestors(objects: Collection[str]) -> set[str]:
    return {str(parent) for name in objects for parent in PurePosixPath(name).parents}


def list_unaffected_directories(tree: Path, changed_c_files: Collection[str]) -> list[str]:
    """Return the directories of `tree` below which no object depends on `changed_c_files`.

    The list is empty unless each file is compiled, and only into objects of vmlinux. A host tool,
    asm-offsets.s or the vDSO may affect other objects in turn.
    """
    if not (tree / ARCHIVE).exists():
        return []
    # An #include may spell the directory in any way, so only the file's name is matched.
    patterns = {f"/{PurePosixPath(name).name}" for name in changed_c_files}
    contents = list(_read_command_files(tree, patterns))
    targets = {match[1] if (match := _TARGET.match(content)) else "" for content in contents}
    members = set(
        run_command(["ar", "t", ARCHIVE], cwd=tree, description="listing objects").split()
    )
    are_compiled = all(any(name in content for content in contents) for name in changed_c_files)
    if not (targets and targets <= members and are_compiled):
        return []
    return sorted(_list_ancestors(members) - _list_ancestors(targets))
