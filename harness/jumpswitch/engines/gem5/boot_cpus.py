"""Select the gem5 CPU that boots a guest, and fall back from KVM to the atomic CPU."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, cast, get_args

from jumpswitch.definitions.cell import Sample
from jumpswitch.definitions.schema import format_unknown_name
from jumpswitch.engines.gem5.binary import Gem5Binary
from jumpswitch.engines.gem5.checkpoints import (
    CACHE_KIND,
    KVM_CHECKPOINT_SCRIPTS,
    BootCpu,
    CheckpointedGuest,
)
from jumpswitch.errors import CellError, LabError, UnsupportedError
from jumpswitch.qemu import kvm_probe
from jumpswitch.system import cache, host

logger = logging.getLogger(__name__)

BootCpuOption = Literal["auto", BootCpu]

BOOT_CPU_FILE = "boot-cpu.txt"
FAILED_ATTEMPT_DIRECTORY = "failed-kvm"
ERROR_FILE = "error.txt"


def resolve_option(option: str | None, gem5: Gem5Binary) -> BootCpuOption:
    """Validate `--boot-cpu`, and replace `auto` by `atomic` if the host or `gem5` lacks KVM.

    The result does not depend on earlier failures, so a run that fell back can be resumed.
    """
    if option in (None, "auto"):
        return "auto" if gem5.has_kvm and not kvm_probe.get_unsupported_reason() else "atomic"
    if option not in (names := get_args(BootCpuOption)):
        raise LabError(format_unknown_name("boot CPU", str(option), names))
    if option == "kvm" and not gem5.has_kvm:
        raise LabError(f"--boot-cpu kvm needs a gem5 with KVM for x86, which {gem5.path} lacks")
    return cast(BootCpu, option)


def _compute_failure_key(gem5: Gem5Binary) -> str:
    """Return the key of the cache entry that exists if the KVM CPU of `gem5` has failed here."""
    return cache.compute_digest(gem5.digest, KVM_CHECKPOINT_SCRIPTS, host.read_boot_id())


def select_first_cpu(option: BootCpuOption, gem5: Gem5Binary, kernel: Path, image: Path) -> BootCpu:
    """Return the CPU to try first. `kernel` and `image` are booted if KVM must be probed."""
    if option != "auto":
        return option
    if cache.has_entry(CACHE_KIND, _compute_failure_key(gem5)):
        return "atomic"
    problem = kvm_probe.find_problem(lambda: (kernel, image), retry_failed=False)
    return "atomic" if problem else "kvm"


def _record_kvm_failure(gem5: Gem5Binary, error: CellError, log_directory: Path) -> None:
    """Store `error` in the cache and print it, unless a failure is stored already."""

    def build_entry(entry: Path) -> None:
        (entry / ERROR_FILE).write_text(f"{error}\n")
        logger.warning(
            "gem5's KVM CPU failed: %s\n  see %s\n"
            "The atomic CPU replaces it until the host restarts or gem5 changes. "
            "--boot-cpu kvm tries it again.",
            error,
            log_directory,
        )

    cache.get_or_build(CACHE_KIND, _compute_failure_key(gem5), build_entry)


def _archive_failed_attempt(directory: Path, error: CellError) -> Path:
    """Move the files of `directory` into a subdirectory, and return the subdirectory."""
    files = list(directory.iterdir())
    (archive := directory / FAILED_ATTEMPT_DIRECTORY).mkdir()
    for file in files:
        file.move_into(archive)
    (archive / ERROR_FILE).write_text(f"{error}\n")
    return archive


def measure_with_fallback(
    option: BootCpuOption,
    measure: Callable[[CheckpointedGuest, Path], list[Sample]],
    guest: CheckpointedGuest,
    directory: Path,
) -> list[Sample]:
    """Return `measure(guest, directory)`. With `auto`, retry a failure on the atomic CPU."""
    (directory / BOOT_CPU_FILE).write_text(f"{guest.boot_cpu}\n")
    try:
        return measure(guest, directory)
    except CellError as error:
        if guest.boot_cpu != "kvm" or isinstance(error, UnsupportedError):
            raise
        # KVM is not deterministic, so a checkpoint may be the cause even if a later stage failed.
        guest.discard_checkpoints()
        if option != "auto":
            raise
        archive = _archive_failed_attempt(directory, error)
        # If this fails too, the cause is the cell and not KVM, so nothing is recorded.
        samples = measure_with_fallback(
            option, measure, replace(guest, boot_cpu="atomic"), directory
        )
        _record_kvm_failure(guest.gem5, error, archive)
        return samples
