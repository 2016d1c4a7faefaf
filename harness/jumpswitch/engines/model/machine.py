"""Configure the deterministic QEMU machine that the model's plugin observes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jumpswitch import qemu
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.definitions.cpu_profile import CpuProfile
from jumpswitch.definitions.patch_sets import list_patch_sets
from jumpswitch.engines.model import plugin
from jumpswitch.engines.model.function_table import build_function_table
from jumpswitch.kernel.binary import Kernel

# Every CPU profile has these features. Without ERMS, Linux copies by words and not by bytes, which
# costs the same in the model and takes QEMU an eighth of the time.
QEMU_CPU = "Haswell-noTSX,erms=off,check=off"

# QEMU ignores the MSR write that issues an IBPB, and the plugin handles it. Forcing that feature
# flag forces all flags, so those that QEMU would have dropped must be turned off.
CPU_WITH_IBPB = (
    f"{QEMU_CPU},x-force-features=on,ibpb=on,pcid=off,invpcid=off,x2apic=off,tsc-deadline=off"
)

ARGUMENTS = (
    *("-accel", "tcg", "-cpu", QEMU_CPU),
    # An instruction takes a nanosecond, idling takes no time, and no clock follows the host's.
    *("-icount", "shift=0,sleep=off", "-rtc", "base=2019-07-10T00:00:00,clock=vm"),
)

NO_ACPI = "acpi=off"
"""The MP table enumerates the CPUs faster than ACPI does. A prebuilt kernel may ignore it."""

NO_APIC_TIMER = "noapictimer"
"""For kernels without the `lab` patch set's lapic_timer_period, where calibration takes minutes."""

CMDLINE = (
    "nokaslr",
    NO_ACPI,
    # These skip the calibration loops, which would take most of the boot time.
    "tsc_early_khz=1000000 tsc=reliable lpj=4000000 lapic_timer_period=4000000",
)

MAX_PROFILE_NODES = 1 << 18
"""The pairs of stack and block that user code may have. The kernel may have twice as many."""


def create_emulator(seed: int, *, acpi: bool = False) -> qemu.Machine:
    """Return the model's machine without its plugin. `seed` seeds RDRAND, and so the kernel."""
    cmdline = (parameters for parameters in CMDLINE if not (acpi and parameters == NO_ACPI))
    return qemu.Machine([*ARGUMENTS, "-seed", str(seed)], " ".join(cmdline))


def _set_guest_cpu(machine: qemu.Machine, cpu_profile: CpuProfile) -> qemu.Machine:
    """Return `machine` with the vendor, family and model of `cpu_profile`."""
    identity = (
        f"vendor={cpu_profile.guest_vendor},"
        f"family={cpu_profile.guest_family},model={cpu_profile.guest_model}"
    )
    arguments = [argument.replace(QEMU_CPU, f"{QEMU_CPU},{identity}") for argument in machine.args]
    return replace(machine, args=arguments)


def create_machine(
    cpu_profile: CpuProfile,
    kernel: Kernel,
    directory: Path,
    seed: int,
    also: Sequence[CpuProfile] = (),
) -> qemu.Machine:
    """Return a machine that writes counts.csv and sites.csv to `directory`.

    It replays the instructions on each CPU profile in `also`, into a separate table of counts.
    """
    option = plugin.format_plugin_option(cpu_profile, kernel.vmlinux, directory, also)
    emulator = _set_guest_cpu(create_emulator(seed, acpi=kernel.initramfs is not None), cpu_profile)
    if not kernel.has_lab_hooks:
        emulator = replace(emulator, cmdline=f"{emulator.cmdline} {NO_APIC_TIMER}")
    return replace(emulator, plugin=qemu.Plugin(plugin.build_plugin(), option), reuses_boot=True)


def vary_layout(machine: qemu.Machine, kernel: Kernel, seed: int) -> qemu.Machine:
    """Return `machine` with a plugin that averages over the layouts that `seed` selects."""
    assert machine.plugin
    table = qemu.escape_option(build_function_table(kernel))
    option = f"functions={table},layout_seed={seed}"
    return replace(machine, plugin=machine.plugin.add_option(option))


def add_cpu_profile(
    machine: qemu.Machine, cpu_profile: CpuProfile, directory: Path
) -> qemu.Machine:
    """Return `machine` with a plugin that also simulates `cpu_profile`, into `directory`."""
    assert machine.plugin
    option = plugin.format_machine_options(cpu_profile, directory)
    return replace(machine, plugin=machine.plugin.add_option(option))


def record_profile(machine: qemu.Machine) -> qemu.Machine:
    """Return `machine` with a plugin that also writes the raw tables of a profile."""
    assert machine.plugin
    return replace(machine, plugin=machine.plugin.add_option(f"profile={MAX_PROFILE_NODES}"))


def _has_small_direct_map(cell: Cell, kernel: Kernel) -> bool:
    """Return whether a patch set in `kernel` maps all memory with 4 KiB pages in this cell."""
    return any(
        rule.symbol in plugin.read_symbol_addresses(kernel.vmlinux)
        and not rule.unless.items() & cell.all_boot_parameters.items()
        for patch_set in list_patch_sets()
        if (rule := patch_set.series.small_pages)
    )


def apply_cell_options(machine: qemu.Machine, cell: Cell, kernel: Kernel) -> qemu.Machine:
    """Return `machine` with the options of QEMU and of the plugin that depend on `cell`."""
    if "ibpb" in cell.config.needs:
        arguments = [argument.replace(QEMU_CPU, CPU_WITH_IBPB) for argument in machine.args]
        machine = replace(machine, args=arguments)
    for option, is_enabled in (
        ("parallel=on", not cell.workload.has_client),
        ("small_pages=on", _has_small_direct_map(cell, kernel)),
    ):
        if is_enabled and machine.plugin:
            machine = replace(machine, plugin=machine.plugin.add_option(option))
    return machine


def get_shared_boot_parameters(builds: Sequence[BuildSpec]) -> dict[str, str]:
    """Return the parameters that some of `builds` boot with in any case, and others would not.

    A kernel without the `lab` patch set boots with `noapictimer`, and one that has an initramfs
    with ACPI. Either changes the result, so all kernels of a comparison need it.
    """
    shared = {}
    if len({build.prebuilt is None and "lab" in build.systems for build in builds}) > 1:
        shared[NO_APIC_TIMER] = ""
    if len({build.has_initramfs for build in builds}) > 1:
        shared["acpi"] = "force"
    return shared
