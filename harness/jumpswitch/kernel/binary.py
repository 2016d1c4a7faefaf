"""A built kernel: the files of its cache entry."""

import functools
from dataclasses import dataclass
from pathlib import Path

from jumpswitch.elf.symbols import Symbols
from jumpswitch.system import cache

INITRAMFS_FILE = "initramfs"
SOURCE_ARCHIVE = "sources.zip"
NO_HOOKS_MARKER = "no-lab-hooks"
"""Marks a kernel that was built without the patch set `lab`."""
NO_PVH_MARKER = "no-pvh"
"""Marks a kernel that boots only through its bzImage."""


@dataclass(frozen=True)
class Kernel:
    directory: Path

    @property
    def bzimage(self) -> Path:
        return self.directory / "bzImage"

    @property
    def vmlinux(self) -> Path:
        return self.directory / "vmlinux"

    @property
    def debug_info(self) -> Path:
        """The line tables, which vmlinux names in its debug link."""
        return self.directory / "vmlinux.debug"

    @property
    def source_archive(self) -> Path:
        """A zip file of the sources that the line tables name. A prebuilt kernel has none."""
        return self.directory / SOURCE_ARCHIVE

    @property
    def boot_image(self) -> Path:
        """The file that QEMU loads: vmlinux, or the bzImage if there is no PVH entry point."""
        return self.bzimage if (self.directory / NO_PVH_MARKER).exists() else self.vmlinux

    @property
    def initramfs(self) -> Path | None:
        """The initramfs of a prebuilt kernel or a complete .config, whose drivers are modules."""
        return next(self.directory.glob(INITRAMFS_FILE), None)

    @property
    def has_lab_hooks(self) -> bool:
        return not (self.directory / NO_HOOKS_MARKER).exists()

    @property
    def modules(self) -> list[Path]:
        return sorted(self.directory.glob("*.ko"))

    @property
    def release(self) -> str:
        return (self.directory / "kernel.release").read_text().strip()

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the code that boots: vmlinux, and the modules in any initramfs."""
        if self.initramfs:
            return cache.compute_digest(self.vmlinux, self.initramfs)
        return cache.hash_file(self.vmlinux)

    @functools.cached_property
    def text_bytes(self) -> int:
        """The size of .text up to the entry code, which excludes the padding to a huge page."""
        addresses = Symbols(self.vmlinux).addresses
        return addresses["__kprobes_text_end"] - addresses["_text"]
