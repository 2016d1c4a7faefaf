"""Select the modules that a guest loads at boot, and put them into an initramfs."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from jumpswitch.kernel import initramfs
from jumpswitch.kernel.binary import INITRAMFS_FILE
from jumpswitch.system.apt import extract_with_busybox

DISK_DRIVER = "nd_pmem"
BOOT_MODULES = ("nd_e820", DISK_DRIVER, "ext4", "unix", "ipv6", "veth", "virtio_pci", "virtio_net")
"""The drivers that lab.config builds in, but that a distribution's kernel may have as modules."""


def get_module_name(file_name: str) -> str:
    """Return the name of a module file as Linux spells it, with `_` for `-`."""
    return Path(file_name).name.split(".")[0].replace("-", "_")


def copy_modules(
    names: Iterable[str],
    available: Mapping[str, Path],
    directory: Path,
    copy_file: Callable[[Path, Path], object] = shutil.copy,
) -> Iterator[Path]:
    """Copy each module to `directory` and yield it once, after its dependencies.

    A module that is not in `available` is assumed to be built in.
    """
    for name in map(get_module_name, names):
        if name in available and not (module := directory / f"{name}.ko").exists():
            copy_file(available[name], module)
            dependencies = re.findall(rb"\0depends=([\w,-]+)", module.read_bytes())
            dependency_names = b",".join(dependencies).decode().split(",")
            yield from copy_modules(dependency_names, available, directory, copy_file)
            yield module


def _find_busybox() -> Path:
    return extract_with_busybox() / "bin/busybox"


def list_initramfs_inputs() -> list[object]:
    """Return what `write_initramfs` depends on apart from the modules, for a cache key."""
    return [_find_busybox(), BOOT_MODULES, initramfs.INIT_SCRIPT]


def write_initramfs(modules: Iterable[Path], directory: Path) -> None:
    """Write the initramfs of the kernel in `directory`, which loads `modules` in order."""
    archive = initramfs.create_archive(_find_busybox(), list(modules))
    (directory / INITRAMFS_FILE).write_bytes(archive)
