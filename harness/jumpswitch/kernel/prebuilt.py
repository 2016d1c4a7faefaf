"""Prepare a prebuilt kernel for booting: a bzImage, a vmlinux or a Debian package."""

import io
import re
import shutil
import struct
import tempfile
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import NoteSegment

from jumpswitch.errors import LabError
from jumpswitch.kernel import modules
from jumpswitch.kernel.binary import NO_HOOKS_MARKER, NO_PVH_MARKER
from jumpswitch.kernel.decompression import (
    DECOMPRESSION_ERRORS,
    DECOMPRESSORS,
    GZIP_MAGIC,
    read_decompressed,
)
from jumpswitch.kernel.modules import BOOT_MODULES, DISK_DRIVER
from jumpswitch.system import cache
from jumpswitch.system.process import run_command

TEST_MODULES = ("jumpswitch_torture", "jumpswitch_victim")
"""The modules that are extracted for the self-test, but not loaded at boot."""

# The bzImage's setup header, from Documentation/x86/boot.rst.
SECTOR_SIZE, SETUP_SECTORS_OFFSET, MAGIC_OFFSET, PAYLOAD_OFFSET = 512, 0x1F1, 0x202, 0x248
PVH_NOTE = ("Xen", "18")
"""XEN_ELFNOTE_PHYS32_ENTRY."""

ELF_MAGIC = b"\x7fELF"
LZ4_MAGIC = b"\x02\x21\x4c\x18"
"""LZ4's legacy frame format, which Linux uses. The standard library has no LZ4."""
SUPPORTED_MAGICS = (ELF_MAGIC, LZ4_MAGIC, *DECOMPRESSORS)


def is_vmlinux(path: Path) -> bool:
    """Return whether `path` is an ELF kernel, compressed or not, as opposed to a bzImage."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(SECTOR_SIZE).startswith(SUPPORTED_MAGICS)


def _write_elf(content: bytes, target: Path, origin: Path) -> None:
    """Write `content`, which is from the file `origin`, decompressed to `target`."""
    if not content.startswith(SUPPORTED_MAGICS):
        formats = "gzip, bzip2, xz, lz4 or zstd"
        raise LabError(f"{origin.name} is not an x86 kernel, uncompressed or in {formats}")
    if content.startswith(LZ4_MAGIC):
        (compressed := Path(f"{target}.lz4")).write_bytes(content)
        run_command(["lz4", "-dm", "--rm", compressed], description=f"decompressing {origin.name}")
        return
    try:
        elf = read_decompressed(io.BufferedReader(io.BytesIO(content)))
    except DECOMPRESSION_ERRORS as error:
        raise LabError(f"decompressing {origin.name} failed: {error}") from None
    target.write_bytes(elf)


def _unpack_kernel(file: Path, directory: Path) -> None:
    content = file.read_bytes()
    if content[MAGIC_OFFSET : MAGIC_OFFSET + 4] == b"HdrS" and len(content) > PAYLOAD_OFFSET + 8:
        shutil.copy(file, directory / "bzImage")
        offset, length = struct.unpack_from("<II", content, PAYLOAD_OFFSET)
        start = (content[SETUP_SECTORS_OFFSET] + 1) * SECTOR_SIZE + offset
        content = content[start : start + length]
        # Kbuild appends the uncompressed size. Only in gzip is it part of the format.
        content = content if content.startswith(GZIP_MAGIC) else content[:-4]
    _write_elf(content, directory / "vmlinux", file)


def _has_pvh_entry(vmlinux: Path, origin: Path) -> bool:
    with vmlinux.open("rb") as file:
        try:
            elf = ELFFile(file)
            if elf.get_machine_arch() != "x64":
                raise LabError(f"{origin.name} is not a kernel for x86-64")
            note_segments = (x for x in elf.iter_segments() if isinstance(x, NoteSegment))
            return any(
                (note["n_name"], str(note["n_type"])) == PVH_NOTE
                for segment in note_segments
                for note in segment.iter_notes()
            )
        except ELFError as error:
            raise LabError(f"{origin.name} is damaged: {error}") from None


def _find_installed_modules(kernel: Path, release: str) -> dict[str, Path]:
    """Return the modules in ROOT/lib/modules/`release` by name, for a `kernel` in ROOT/boot."""
    root = kernel.parent.parent
    files = (x for lib in ("lib", "usr/lib") for x in (root / lib / "modules" / release).rglob("*"))
    return {modules.get_module_name(x.name): x for x in files if ".ko" in x.suffixes}


def _decompress_module(installed: Path, target: Path) -> None:
    _write_elf(installed.read_bytes(), target, installed)


def _unpack_image(kernel: Path, directory: Path) -> list[Path]:
    _unpack_kernel(kernel, directory)
    has_pvh_entry = _has_pvh_entry(directory / "vmlinux", kernel)
    content = (directory / "vmlinux").read_bytes()
    if not (banner := re.search(rb"Linux version (\d[\w.+~-]*) \(", content)):
        raise LabError(f"{kernel.name} is not a Linux kernel")
    (directory / "kernel.release").write_text(release := banner[1].decode())
    if not has_pvh_entry:
        if not (directory / "bzImage").exists():
            raise LabError(f"{kernel.name} was built without CONFIG_PVH; give its bzImage")
        (directory / NO_PVH_MARKER).touch()

    installed = _find_installed_modules(kernel, release)
    if DISK_DRIVER not in installed and f"{DISK_DRIVER}\0".encode() not in content:
        raise LabError(
            f"{kernel.name} cannot read the guest's disk: CONFIG_BLK_DEV_PMEM is not built in, "
            f"and {kernel.parent.parent / 'lib/modules' / release} has no {DISK_DRIVER}.ko"
        )
    boot_modules, _ = (
        list(modules.copy_modules(names, installed, directory, _decompress_module))
        for names in (BOOT_MODULES, TEST_MODULES)
    )
    return boot_modules


def _unpack_package(package: Path, directory: Path) -> list[Path]:
    root = directory / "package"
    run_command(["dpkg-deb", "-x", package, root], description=f"extracting {package.name}")
    kernels = list(root.glob("boot/vmlinuz-*"))
    if len(kernels) != 1:
        raise LabError(f"{package.name} contains no kernel; a meta-package only depends on one")
    boot_modules = _unpack_image(kernels[0], directory)
    shutil.rmtree(root)
    return boot_modules


def _unpack_file(path: Path, directory: Path) -> list[Path]:
    """Unpack a kernel image or package, and return the modules to load, in order."""
    unpack = _unpack_package if path.suffix == ".deb" else _unpack_image
    return unpack(path.resolve(), directory)


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise LabError(f"{path} is not a file; give a bzImage, a vmlinux or a Debian package")


def check_file(path: Path) -> None:
    """Raise the LabError of `prepare_kernel` for `path`, without building the guest's image."""
    _require_file(path)
    with tempfile.TemporaryDirectory() as directory:
        _unpack_file(path, Path(directory))


def prepare_kernel(path: Path) -> Path:
    """Return the cache entry of a prebuilt kernel, with an initramfs that mounts the guest disk."""
    _require_file(path)

    def build_entry(directory: Path) -> None:
        modules.write_initramfs(_unpack_file(path, directory), directory)
        (directory / NO_HOOKS_MARKER).touch()

    key = cache.compute_digest(path, TEST_MODULES, modules.list_initramfs_inputs())
    return cache.get_or_build("kernels", key, build_entry)
