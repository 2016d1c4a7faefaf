"""Build QEMU's command line. Engines differ only in the `Machine` that they pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from jumpswitch.definitions.cell import DEFAULT_VCPUS
from jumpswitch.errors import LabError
from jumpswitch.guest.boot_parameters import KASLR
from jumpswitch.guest.kernel_log import VERBOSE_CONSOLE
from jumpswitch.guest.log_monitor import CONSOLE_LOG, OUTPUT_LOG, REPORT_LOG
from jumpswitch.kernel.binary import Kernel
from jumpswitch.qemu.qmp import Monitor
from jumpswitch.system.process import build_command_line

PROGRAM = "qemu-system-x86_64"

KVM_ARGUMENTS = ("-accel", "kvm", "-cpu", "host")
DEBUG_PORTS = {REPORT_LOG: 0xE9, OUTPUT_LOG: 0xEA}
"""The I/O port of each log. They must match images/agent/qemu.c."""

GIB = 1 << 30
# QEMU's window for memory devices begins at 4 GiB, as long as all RAM fits below the PCI hole.
DISKS_BASE = 4 * GIB
MAX_MEMORY_MB = 3072

BASE_CMDLINE = (
    "root=/dev/pmem0 rootfstype=ext4 rootwait ro init=/init job=/dev/pmem1",
    "console=ttyS0",
    # These skip two checks for broken timer hardware, which take an emulator most of a second.
    "no_timer_check pmtmr=0",
    # Otherwise the first getrandom() spins for seconds on timing jitter, which an emulator lacks.
    "random.trust_cpu=on",
    # Any oops terminates QEMU: it panics, the panic resets, and -no-reboot exits.
    "oops=panic panic=-1 reboot=triple",
)


class Plugin(NamedTuple):
    """A TCG plugin and its options."""

    file: Path
    option: str
    """The value of -plugin.

    It must not change how a guest boots, since machines with the same `file` share their snapshots.
    """

    def add_option(self, setting: str) -> Plugin:
        return self._replace(option=f"{self.option},{setting}")


@dataclass(frozen=True)
class Machine:
    """The QEMU settings in which engines differ."""

    args: Sequence[str] = ("-accel", "tcg")
    """QEMU's accelerator, CPU model, clocks and devices."""
    cmdline: str = ""
    cpus: int = DEFAULT_VCPUS
    memory_mb: int = 256
    """The minimum. A workload may require more."""
    pin_vcpus: Callable[[list[int]], None] | None = None
    """Called with the host thread ID of each vCPU before the guest starts."""
    slowdown: float = 1
    """Multiplies the time limits."""
    plugin: Plugin | None = None
    initramfs: Path | None = None
    console: str | None = None
    """A character device, such as `stdio,signal=off`, instead of the console's log."""
    reuses_boot: bool = False
    """Whether to start from a cached snapshot. Only for machines that boot deterministically."""
    nic_settings: str = "ioeventfd=off,tx=timer"
    """By default a NIC transmits on a guest timer, which needs no host thread."""
    job_settings: Mapping[str, str | int] = frozendict()
    """Additional settings for the agent, in a cell's job."""
    on_pause: Callable[[Monitor], None] | None = None
    """Called in another thread whenever the agent pauses the machine. Excludes `reuses_boot`."""


def escape_option(value: str | Path) -> str:
    """Escape the commas in a QEMU option's value, which would otherwise start the next option."""
    return str(value).replace(",", ",,")


def _format_disk_options(files: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Return the QEMU options and boot parameters that expose `files` as /dev/pmem0 and up.

    Reading memory needs no interrupt and no host thread, so it is deterministic.
    """
    options, parameters, address = [], [], DISKS_BASE
    for index, file in enumerate(files):
        size = file.stat().st_size
        backend = f"id=disk{index},mem-path={escape_option(file)},size={size},readonly=on,share=on"
        options += ["-object", f"memory-backend-file,{backend}"]
        options += ["-device", f"nvdimm,memdev=disk{index},addr={address},unarmed=on"]
        parameters.append(f"memmap={size:#x}!{address:#x}")
        # Linux would merge adjacent ranges.
        address += (size // GIB + 1) * GIB
    return options, parameters


def _format_log_options(directory: Path, console: str | None) -> Iterator[str]:
    for name in (CONSOLE_LOG, *DEBUG_PORTS):
        log = f"file,append=on,path={escape_option(directory / name)}"
        yield from ("-chardev", f"{console if console and name == CONSOLE_LOG else log},id={name}")
    yield from ("-serial", f"chardev:{CONSOLE_LOG}")
    for name, port in DEBUG_PORTS.items():
        yield from ("-device", f"isa-debugcon,iobase={port},chardev={name}")


def format_nic_options(machine: Machine) -> Iterator[str]:
    """Yield the options for two NICs on an isolated hub."""
    # A NIC that can announce itself, and was restored without doing so, crashes QEMU when reset.
    settings = f"{machine.nic_settings},romfile=,guest_announce=off"
    for name in ("server", "client"):
        yield from ("-netdev", f"hubport,id={name},hubid=0")
        yield from ("-device", f"virtio-net-pci,netdev={name},{settings}")


def build_command(
    machine: Machine, kernel: Path, disks: Sequence[Path], directory: Path
) -> list[str]:
    """Return QEMU's command line. `disks` are the image and the job; logs go in `directory`."""
    if machine.memory_mb > MAX_MEMORY_MB:
        raise LabError(f"a guest has at most {MAX_MEMORY_MB} MiB, not {machine.memory_mb}")
    disk_options, disk_parameters = _format_disk_options(disks)
    verbosity = "quiet" if machine.console else VERBOSE_CONSOLE
    cmdline = " ".join([*BASE_CMDLINE, *disk_parameters, machine.cmdline, verbosity])
    return build_command_line(
        PROGRAM,
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        *("-machine", "pc,nvdimm=on", "-bios", "qboot.rom", "-smp", str(machine.cpus)),
        *("-m", f"{machine.memory_mb}M,slots={len(disks)},maxmem=16G"),
        *("-kernel", kernel, "-append", cmdline),
        *(("-initrd", machine.initramfs) if machine.initramfs else ()),
        *disk_options,
        *_format_log_options(directory, machine.console),
        *machine.args,
        *(("-plugin", machine.plugin.option) if machine.plugin else ()),
    )


def prepare_boot(kernel: Kernel, cmdline: str, machine: Machine) -> tuple[Path, Machine]:
    """Return the file to boot, and `machine` with a configuration's `cmdline` applied.

    A parameter of `cmdline` replaces the machine's of the same name, and `kaslr` removes its
    `nokaslr`. KASLR needs the bzImage, since the decompressor relocates the kernel.
    """
    uses_kaslr = KASLR in cmdline.split()
    overridden = {word.partition("=")[0] for word in cmdline.split()}
    overridden |= {"nokaslr"} if uses_kaslr else set()
    words = (
        word for word in machine.cmdline.split(" ") if word.partition("=")[0] not in overridden
    )
    machine = replace(machine, cmdline=" ".join([cmdline, *words]), initramfs=kernel.initramfs)
    return kernel.bzimage if uses_kaslr else kernel.boot_image, machine
