"""The initramfs of a modular kernel: it loads modules, then executes the guest agent."""

import stat
from collections.abc import Sequence
from pathlib import Path

# The shell runs busybox's applets through /proc/self/exe. If init fails, the kernel panics.
INIT_SCRIPT = """#!/busybox sh
set -e
/busybox mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in /modules/*.ko; do
	[ ! -e "$module" ] || insmod "$module"
done
until [ -b /dev/pmem0 ]; do usleep 10000; done
mount -t ext4 -o ro /dev/pmem0 /disk
mount --move /dev /disk/dev
exec switch_root /disk /init
"""


def _pad_to_word(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _format_cpio_entry(inode: int, name: str, mode: int, content: bytes) -> bytes:
    """Return a newc entry, as in Documentation/driver-api/early-userspace/buffer-format.rst."""
    fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
    header = "070701" + "".join(f"{field:08x}" for field in fields)
    return _pad_to_word(f"{header}{name}\0".encode()) + _pad_to_word(content)


def create_archive(busybox: Path, modules: Sequence[Path]) -> bytes:
    """Return a cpio archive whose init loads `modules` in order."""
    files = {
        "init": INIT_SCRIPT.encode(),
        "busybox": busybox.read_bytes(),
        **{
            f"modules/{index:02}-{module.name}": module.read_bytes()
            for index, module in enumerate(modules)
        },
    }
    entries = [
        *((name, stat.S_IFDIR | 0o755, b"") for name in ("dev", "disk", "modules", "proc")),
        *((name, stat.S_IFREG | 0o755, content) for name, content in files.items()),
        ("TRAILER!!!", 0, b""),
    ]
    return b"".join(_format_cpio_entry(inode, *entry) for inode, entry in enumerate(entries, 1))
