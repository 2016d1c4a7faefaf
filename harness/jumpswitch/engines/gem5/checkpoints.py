"""Advance a cell's guest to the start of its measured region, through two cached checkpoints.

The first is taken after boot, and is shared by all workloads. The second is taken after a
workload's warm-up, and is shared by all CPU profiles of the same frequency.
"""

import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from jumpswitch import paths
from jumpswitch.definitions.cell import Cell
from jumpswitch.engines.gem5 import stage, tsc
from jumpswitch.engines.gem5.binary import Gem5Binary
from jumpswitch.engines.gem5.stage import CheckpointStage, Stage
from jumpswitch.errors import CellError
from jumpswitch.guest import job, log_monitor
from jumpswitch.guest.job import Events, GuestReport
from jumpswitch.guest.kernel_log import VERBOSE_CONSOLE
from jumpswitch.kernel.binary import Kernel
from jumpswitch.system import cache

BootCpu = Literal["atomic", "kvm"]

CACHE_KIND = "gem5"
LOG_FILES = (log_monitor.CONSOLE_LOG, log_monitor.REPORT_LOG, log_monitor.OUTPUT_LOG)
CHECKPOINT_SCRIPTS = [paths.GEM5_CONFIGS / "simulate.py", paths.GEM5_CONFIGS / "board.py"]
"""The scripts whose content is part of a checkpoint's cache key."""
KVM_CHECKPOINT_SCRIPTS = [*CHECKPOINT_SCRIPTS, paths.GEM5_CONFIGS / "kvm.py", Path(tsc.__file__)]

EPOCH_MS = 100
SLOWDOWN_BY_CPU = {"kvm": 10, "atomic": 200, "o3": 200}
"""The factor on a workload's timeout, by gem5 CPU type."""
# An idle KVM CPU handles its interrupts once per quantum. If it finds an INIT and a start-up IPI
# together, it handles the INIT and is never woken again. Linux sends both within about 500 us.
BOOT_QUANTUM_US = 100
MAX_CMDLINE_BYTES = 511
# The local APIC's timer runs at a sixteenth of the CPU's clock.
APIC_DIVIDER, HZ = 16, 250

CMDLINE = (
    # libata names the IDE disk sda, and the image has no partition table.
    "root=/dev/sda rootfstype=ext4 rootwait ro init=/init job=gem5",
    "console=ttyS0 oops=panic nokaslr acpi=off no_timer_check",
    # A guest that is checkpointed in MWAIT on the KVM CPU would oops on the CPU that restores it.
    "idle=halt",
    # The KVM CPUs' TSCs can differ by seconds (see tsc.py), and they need a periodic timer. The
    # agent selects the TSC after the first checkpoint.
    "clocksource=jiffies",
    # On the KVM CPU, the watchdog would compare host time with a timer in simulated time.
    "nosoftlockup",
    f"jumpswitch.epoch_ms={EPOCH_MS}",
)


def _format_clock_parameters(frequency_khz: int) -> str:
    """Return the boot parameters that skip the clock calibration loops."""
    cycles_per_tick = frequency_khz * 1000 // HZ
    return (
        f"tsc_early_khz={frequency_khz} tsc=reliable lpj={cycles_per_tick} "
        f"lapic_timer_period={cycles_per_tick // APIC_DIVIDER}"
    )


def _replace_forced_pti(cmdline: str) -> str:
    """Replace pti=on by pti=auto in `cmdline`.

    Linux then maps its text in the user page table too, as on any CPU without PCID. The O3 CPU
    fetches past a write to CR3, and raises the faults that occurred under the old page table.
    With pti=on, the first interrupt from user space would cause an oops.
    """
    return " ".join("pti=auto" if word == "pti=on" else word for word in cmdline.split(" "))


@dataclass(frozen=True)
class CheckpointedGuest:
    gem5: Gem5Binary
    boot_cpu: BootCpu
    frequency_khz: int
    cell: Cell
    kernel: Kernel
    image: Path
    boot_quantum_us: int = BOOT_QUANTUM_US

    @cached_property
    def _boot_stage(self) -> Stage:
        cell_cmdline = _replace_forced_pti(job.format_cmdline(self.cell))
        cmdline = " ".join(
            [*CMDLINE, _format_clock_parameters(self.frequency_khz), cell_cmdline, VERBOSE_CONSOLE]
        )
        if len(cmdline.encode()) > MAX_CMDLINE_BYTES:
            raise CellError(
                f"the command line exceeds gem5's limit of {MAX_CMDLINE_BYTES} bytes: {cmdline}"
            )
        memory_mb = self.cell.workload.sizes["gem5"].memory_mb
        return Stage(
            self.boot_cpu, self.kernel.vmlinux, self.image, cmdline, memory_mb, self.frequency_khz
        )

    @cached_property
    def cache_keys(self) -> dict[CheckpointStage, str]:
        boot, cell_job = self._boot_stage, job.create_cell_job(self.cell, "gem5")
        # A checkpoint has no predictor or cache state, so their configuration is not in the key.
        machine = (
            self.gem5.version,
            KVM_CHECKPOINT_SCRIPTS if boot.cpu == "kvm" else CHECKPOINT_SCRIPTS,
            boot.cpu,
            boot.memory_mb,
            boot.frequency_khz,
        )
        boot_key = cache.compute_digest(
            machine, self.kernel.digest, self.image.parent.name, boot.cmdline
        )
        return {
            CheckpointStage.BOOTED: boot_key,
            CheckpointStage.WARM: cache.compute_digest(boot_key, cell_job.settings, cell_job.files),
        }

    def is_cached(self, checkpoint: CheckpointStage) -> bool:
        return cache.has_entry(CACHE_KIND, self.cache_keys[checkpoint])

    def discard_checkpoints(self) -> None:
        for key in self.cache_keys.values():
            cache.discard_entry(cache.get_root_directory() / CACHE_KIND / key)

    def _run_stage(self, settings: Stage, directory: Path) -> None:
        time_limit = log_monitor.get_time_limit(self.cell, "gem5", SLOWDOWN_BY_CPU[settings.cpu])
        checker = log_monitor.CellChecker(self.cell, self.kernel, directory)
        stage.run_stage(self.gem5, settings, directory, time_limit, checker)

    def _read_report(self, directory: Path) -> GuestReport:
        events = Events((directory / log_monitor.REPORT_LOG).read_bytes())
        return job.parse_report(
            self.cell.workload, events, (directory / log_monitor.OUTPUT_LOG).read_bytes()
        )

    def advance_to(self, target: CheckpointStage, directory: Path) -> Stage:
        """Return a stage that restores checkpoint `target`, and copy its logs to `directory`."""

        def build_entry(entry: Path) -> None:
            save = entry / "checkpoint"
            if target == CheckpointStage.WARM:
                booted_stage = self.advance_to(CheckpointStage.BOOTED, directory)
                # gem5's KVM CPU ignores an interrupt that is pending when it executes HLT. The
                # boot's periodic timer wakes it again, but the warm-up's one-shot timer does not.
                settings = replace(booted_stage, cpu="atomic", save=save, job=entry / "job")
                job.create_cell_job(self.cell, "gem5").write_archive(entry / "job")
            else:
                settings = replace(self._boot_stage, save=save, quantum_us=self.boot_quantum_us)
                for name in LOG_FILES:
                    (directory / name).write_bytes(b"")
            self._run_stage(settings, directory)
            if not save.exists():
                self._read_report(directory)
                raise CellError(f"the guest exited before the {target.name} checkpoint")
            if settings.cpu == "kvm":
                tsc.synchronize_tscs(save)
            for name in LOG_FILES:
                shutil.copy(directory / name, entry)

        entry = cache.get_or_build(CACHE_KIND, self.cache_keys[target], build_entry)
        for name in LOG_FILES:
            shutil.copy(entry / name, directory)
        return replace(self._boot_stage, restore=entry / "checkpoint", reached=target)

    def measure_region(
        self, directory: Path, cpu_profile: dict[str, object], retpolines: list[int]
    ) -> GuestReport:
        """Run the cell on the O3 CPU, and write its logs and statistics to `directory`."""
        warm_stage = self.advance_to(CheckpointStage.WARM, directory)
        self._run_stage(
            replace(warm_stage, cpu="o3", profile=cpu_profile, retpolines=retpolines), directory
        )
        return self._read_report(directory)
