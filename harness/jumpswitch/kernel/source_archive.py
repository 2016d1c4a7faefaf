"""Keep the source files of a built kernel, since the next build changes its tree."""

import os
import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from jumpswitch.kernel.binary import Kernel

SUFFIXES = (".c", ".h", ".S")


def _read_line_table_strings(path: Path) -> Iterator[str]:
    """Yield the directories and file names of all line tables, which DWARF 5 stores together."""
    with path.open("rb") as file:
        if section := ELFFile(file).get_section_by_name(".debug_line_str"):
            yield from map(os.fsdecode, section.data().split(b"\0"))


def _list_source_files(tree: Path, kernel: Kernel) -> set[str]:
    """Return the files of `tree` whose directory and name are both in the line tables."""
    strings = {
        posixpath.normpath(string)
        for binary in (kernel.debug_info, *kernel.modules)
        for string in _read_line_table_strings(binary)
    }
    names = {posixpath.basename(string) for string in strings if string.endswith(SUFFIXES)}
    directories = {
        posixpath.dirname(string) if string.endswith(SUFFIXES) else string
        for string in strings
        if not string.startswith(("/", ".."))
    }
    return {
        posixpath.normpath(posixpath.join(directory, entry.name))
        for directory in directories
        if (tree / directory).is_dir()
        for entry in (tree / directory).iterdir()
        if entry.name in names and entry.is_file()
    }


def write_archive(tree: Path, kernel: Kernel) -> None:
    """Write the source archive of `kernel`, which was just built in `tree`."""
    with zipfile.ZipFile(kernel.source_archive, "w") as archive:
        for name in sorted(_list_source_files(tree, kernel)):
            content = (tree / name).read_bytes()
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_ZSTANDARD, 1)
