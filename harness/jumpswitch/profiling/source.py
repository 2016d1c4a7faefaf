"""Find the source lines and the source text of a profile's instructions."""

import functools
import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jumpswitch.kernel.binary import Kernel
from jumpswitch.profiling import user_code
from jumpswitch.sites.source_lines import Frame, look_up_frames
from jumpswitch.system import cache

CACHE_KINDS = ("kernels", user_code.CACHE_KIND)


class Binary(NamedTuple):
    """A row of `cell_profile.Binaries`."""

    name: str
    section: str
    size: int
    digest: str


def find_binary(binary: Binary) -> Path | None:
    """Return the cached file that has the content of `binary`, or None."""
    entries = (
        entry for kind in CACHE_KINDS for entry in cache.get_root_directory().glob(f"{kind}/*/")
    )
    candidates = (entry / Path(binary.name).name for entry in entries)
    same_size = [
        path for path in candidates if path.is_file() and path.stat().st_size == binary.size
    ]
    for path in sorted(same_size, key=lambda path: -path.stat().st_mtime):
        if cache.hash_file(path) == binary.digest:
            cache.acquire_shared_lock(path.parent)
            return path
    return None


class DebugInfo:
    """The line tables and the source files of a binary. Both are empty if it is not cached."""

    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        self.path = find_binary(binary) if binary.name else None

    def look_up_frames(self, addresses: Sequence[int]) -> dict[int, list[Frame]]:
        """Return the frames of each address, innermost first."""
        return (
            look_up_frames(self.path, self.binary.section or None, addresses) if self.path else {}
        )

    @functools.cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        path = self.path and Kernel(self.path.parent).source_archive
        return zipfile.ZipFile(io.BytesIO(path.read_bytes())) if path and path.exists() else None

    def read_lines(self, file: str) -> list[str]:
        """Return the lines of a kernel's `file`, or those of a user program's on this host."""
        with suppress(OSError, KeyError):
            if self._archive:
                return self._archive.read(file).decode(errors="replace").split("\n")
            if Path(file).is_absolute() and Path(file).is_file():
                return Path(file).read_text(errors="replace").split("\n")
        return []
