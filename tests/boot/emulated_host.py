"""Emulate a host with KVM: Debian's kernel on QEMU's emulated AMD CPU.

The real host does not need KVM. The emulated host mounts its files read-only, and has no network.
"""

import fcntl
import os
import shlex
import shutil
import struct
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from jumpswitch import qemu
from jumpswitch.system.apt import extract_with_busybox
from jumpswitch.system.process import build_command_line, run_command
from jumpswitch.system.run_clock import POLL_SECONDS, TimeLimit, Timeout

MODULES = ("virtio_pci", "9pnet_virtio", "9p", "kvm_amd")
SHARED_DIRECTORY = "/dev/shm/shared"
"""The mount point, in the emulated host, of its only writable shared directory."""

# Once QEMU 7.2 emulates SVM, a CPU can miss a timer interrupt. With a one-shot timer it would
# sleep forever, so use a periodic timer.
PERIODIC_TIMER = "nohz=off highres=off"
CMDLINE = (
    f"console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests maxcpus=1 {PERIODIC_TIMER}"
)

# A fifth level lengthens each nested page walk. With ERMS or FSRM, Linux clears and copies memory
# by bytes, which takes QEMU eight times as long as by words.
CPU_MODEL = "max,la57=off,erms=off,fsrm=off"

HEARTBEAT_FILE = "heartbeat"
HEARTBEAT_TIMEOUT_SECONDS = 90
BOOT_ATTEMPTS = 4

KVM_CREATE_VM, KVM_CREATE_IRQCHIP, KVM_CREATE_VCPU = 0xAE01, 0xAE60, 0xAE41
KVM_SET_MSRS, MSR_APIC_BASE = 0x4008AE89, 0x1B

INIT_SCRIPT = """#!/busybox sh
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
for module in {modules}; do /busybox insmod "/$module.ko"; done
virtio=trans=virtio,version=9p2000.L,msize=512000
/busybox mount -t 9p -o "$virtio,ro,cache=loose" root /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sys /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mkdir -p /dev
/busybox mount -t devtmpfs dev /dev
/busybox mkdir -p /host{directory}
/busybox mount -t 9p -o "$virtio" shared /host{directory}
# The heartbeat makes a request on each 9p queue, so it stops if either queue or a CPU hangs.
while /busybox stat -f /host >/host{directory}/{heartbeat}; do /busybox sleep 5; done &
/busybox chroot /host {command} || echo "the command failed"
/busybox poweroff -f
"""


def start_second_cpu():
    """Bring the second CPU online. Call this first in the emulated host.

    The kernel patches itself for KVM's first guest and after its last, and multi-threaded TCG can
    keep executing a breakpoint that has been removed: see kernel-patches/lab. So while only one CPU
    is online, create a permanent guest with its APIC disabled, which holds all KVM's static keys.
    """
    vm = fcntl.ioctl(os.open("/dev/kvm", os.O_RDWR), KVM_CREATE_VM)
    fcntl.ioctl(vm, KVM_CREATE_IRQCHIP)
    vcpu = fcntl.ioctl(vm, KVM_CREATE_VCPU)
    fcntl.ioctl(vcpu, KVM_SET_MSRS, struct.pack("<I4xI4xQ", 1, MSR_APIC_BASE, 0))
    Path("/sys/devices/system/cpu/cpu1/online").write_text("1")


def _resolve_module_files(root, names):
    """Yield the files of the modules `names`, with dependencies before their dependents."""
    for name in names:
        (path,) = root.glob(f"lib/modules/**/{name.replace('-', '_').replace('_', '[-_]')}.ko")
        dependencies = run_command(
            ["modinfo", "-F", "depends", path], description=f"reading {name}"
        )
        yield from _resolve_module_files(root, dependencies.replace(",", " ").split())
        yield path


def _create_initramfs(root, command, directory):
    initramfs_root = directory / "initramfs"
    (initramfs_root / "host").mkdir(parents=True)
    modules = dict.fromkeys(_resolve_module_files(root, MODULES))
    for path in (root / "bin/busybox", *modules):
        shutil.copy(path, initramfs_root)
    names = " ".join(path.stem for path in modules)
    init = initramfs_root / "init"
    init.write_text(
        INIT_SCRIPT.format(
            modules=names,
            directory=SHARED_DIRECTORY,
            heartbeat=HEARTBEAT_FILE,
            command=shlex.join(command),
        )
    )
    init.chmod(0o755)
    files = "\n".join(path.name for path in initramfs_root.iterdir())
    archive = directory / "initramfs.cpio"
    cpio = [root / "bin/busybox", "cpio", "-o", "-H", "newc", "-F", archive]
    run_command(cpio, cwd=initramfs_root, stdin=files, description="packing the initramfs")
    return archive


def _wait_while_alive(process, heartbeat_path, timeout):
    """Return True when `process` exits, or False if the emulated host's heartbeat stops."""
    deadline = time.monotonic() + timeout
    # This clock stops while a busy real host delays QEMU.
    heartbeat_timeout = Timeout(process.pid, TimeLimit(HEARTBEAT_TIMEOUT_SECONDS, ""))
    heartbeat_path.touch()
    previous_mtime = 0
    while not heartbeat_timeout.has_expired():
        with suppress(subprocess.TimeoutExpired):
            assert process.wait(POLL_SECONDS) == 0, f"QEMU exited with status {process.returncode}"
            return True
        assert time.monotonic() < deadline, f"the command did not exit within {timeout} s"
        if (mtime := heartbeat_path.stat().st_mtime_ns) != previous_mtime:
            previous_mtime = mtime
            heartbeat_timeout.reset()
    return False


def run_in_host(command, directory, timeout):
    """Run `command` as root in the emulated host, and return its console output.

    If the emulated host itself hangs, boot it again. A command that fails or hangs is not retried.
    """
    root = extract_with_busybox(["linux-image-amd64"])
    (kernel,) = root.glob("boot/vmlinuz-*")
    virtfs_options = "local,security_model=none,multidevs=remap"
    console = directory / "host.log"
    command_line = build_command_line(
        qemu.PROGRAM,
        *("-nodefaults", "-no-reboot", "-display", "none", "-serial", f"file:{console}"),
        *("-accel", "tcg,thread=multi", "-cpu", CPU_MODEL, "-smp", "2", "-m", "2G"),
        *("-kernel", kernel, "-initrd", _create_initramfs(root, command, directory)),
        *("-append", CMDLINE),
        *("-virtfs", f"{virtfs_options},mount_tag=root,path=/,readonly=on"),
        *("-virtfs", f"{virtfs_options},mount_tag=shared,path={qemu.escape_option(directory)}"),
    )
    for _ in range(BOOT_ATTEMPTS):
        with subprocess.Popen(command_line, stdin=subprocess.DEVNULL) as process:
            try:
                if _wait_while_alive(process, directory / HEARTBEAT_FILE, timeout):
                    return console.read_text(errors="replace")
            finally:
                process.kill()
    raise TimeoutError(f"the emulated host hung in all {BOOT_ATTEMPTS} boots: see {console}")
