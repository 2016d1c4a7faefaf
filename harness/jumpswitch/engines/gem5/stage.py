"""Run gem5 once: from boot or a checkpoint, to the next checkpoint or the guest's exit."""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Literal

from jumpswitch import paths
from jumpswitch.definitions.cell import DEFAULT_VCPUS
from jumpswitch.engines.gem5.binary import Gem5Binary
from jumpswitch.errors import LostGuestError
from jumpswitch.guest import log_monitor
from jumpswitch.guest.job import Events
from jumpswitch.system.process import build_command_line
from jumpswitch.system.run_clock import TimeLimit

GEM5_LOG = "gem5.log"
SCRIPT = paths.GEM5_CONFIGS / "simulate.py"
DEFAULT_QUANTUM_US = 1000

# The greedy match skips the warnings, and any earlier stage's error, that precede the last error.
ERROR_PATTERN = re.compile(r"(gem5 ended with status \S+)\n.*: ((?:fatal|panic): .*)", re.DOTALL)
CPUID2_PANIC = "KVM: Failed to set guest CPUID2"
CPUID2_CAUSE = (
    f'gem5 panicked with "{CPUID2_PANIC}". The known cause is a gem5 that was built with Linux '
    "headers such as Debian 12's, whose __DECLARE_FLEX_ARRAY enlarges KVM's structures in C++ and "
    "so changes their ioctl numbers. Rebuild gem5 as docs/gem5.md describes"
)


class CheckpointStage(IntEnum):
    """The guest's progress at a checkpoint. The values must match images/agent/gem5.c."""

    NOTHING = 0
    BOOTED = 4
    WARM = 5


@dataclass(frozen=True)
class Stage:
    """The input of gem5-configs/simulate.py. The field names are the keys that it reads."""

    cpu: Literal["atomic", "kvm", "o3"]
    kernel: Path
    image: Path
    cmdline: str
    memory_mb: int
    frequency_khz: int
    cpus: int = DEFAULT_VCPUS
    quantum_us: int = DEFAULT_QUANTUM_US
    """The simulated time between two synchronizations of the KVM CPUs' threads."""
    job: Path | None = None
    restore: Path | None = None
    reached: CheckpointStage = CheckpointStage.NOTHING
    """The stage of the checkpoint in `restore`."""
    save: Path | None = None
    """The directory for the next checkpoint."""
    profile: Mapping[str, object] = field(default_factory=dict)
    retpolines: Sequence[int] = ()
    """Addresses to count. Only the O3 CPU uses these and `profile`, the CPU profile."""


def run_stage(
    gem5: Gem5Binary,
    stage: Stage,
    directory: Path,
    time_limit: TimeLimit,
    checker: log_monitor.CellChecker | None = None,
) -> None:
    """Run `stage`, appending to the logs in `directory`.

    Raise LostGuestError unless the guest saved a checkpoint or finished its job.
    """
    settings_path = directory / "stage.json"
    settings_path.write_text(json.dumps(asdict(stage), default=str))
    options = ["--quiet", "--listener-mode=off", "--json-config=", "--dot-config="]
    with (
        (directory / log_monitor.CONSOLE_LOG).open("ab") as console,
        (directory / GEM5_LOG).open("ab") as gem5_log,
        subprocess.Popen(
            build_command_line(gem5.path, *options, f"--outdir={directory}", SCRIPT, settings_path),
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=gem5_log,
        ) as process,
    ):
        try:
            log_monitor.wait_for_exit(process, directory, time_limit, checker)
        finally:
            process.kill()
    settings_path.unlink()

    has_checkpoint = stage.save and stage.save.exists()
    if process.returncode or not (
        has_checkpoint or Events((directory / log_monitor.REPORT_LOG).read_bytes())["done"]
    ):
        reason = log_monitor.get_failure_reason(directory, "gem5", process.returncode, GEM5_LOG)
        if match := ERROR_PATTERN.fullmatch(reason):
            reason = ": ".join(match.groups())
        raise LostGuestError(CPUID2_CAUSE if CPUID2_PANIC in reason else reason)
