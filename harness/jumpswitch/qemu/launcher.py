"""Run a job in QEMU, from a boot or from a cached snapshot, and collect its results."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.workload import SizeKey
from jumpswitch.errors import LostGuestError
from jumpswitch.guest import job, log_monitor
from jumpswitch.guest.image import align_size
from jumpswitch.guest.job import Events, GuestReport, Job, ScriptResult
from jumpswitch.guest.log_monitor import CONSOLE_LOG, OUTPUT_LOG, REPORT_LOG
from jumpswitch.kernel.binary import Kernel
from jumpswitch.qemu import pauses, qmp, snapshot
from jumpswitch.qemu.command_line import (
    DEBUG_PORTS,
    PROGRAM,
    Machine,
    build_command,
    format_nic_options,
    prepare_boot,
)
from jumpswitch.system import cache
from jumpswitch.system.process import find_executable, run_command
from jumpswitch.system.run_clock import TimeLimit, Timeout

QEMU_LOG = "qemu.log"
DEFAULT_MACHINE = Machine()
MIN_BOOT_TIMEOUT_SECONDS = 120
"""A kernel without the `lab` patch set spends 20 s on calibrating its timer."""


def get_qemu_version() -> str:
    banner = run_command([PROGRAM, "--version"], description="querying QEMU's version")
    return banner.splitlines()[0].removeprefix("QEMU emulator version ")


@contextmanager
def create_job_disk(guest_job: Job, directory: Path) -> Iterator[Path]:
    """Create empty logs in `directory`, and yield a temporary disk that contains `guest_job`."""
    directory.mkdir(parents=True, exist_ok=True)
    for name in (CONSOLE_LOG, *DEBUG_PORTS):
        (directory / name).write_bytes(b"")
    disk = directory / "job.img"
    try:
        guest_job.write_archive(disk)
        os.truncate(disk, align_size(disk.stat().st_size))
        yield disk
    finally:
        disk.unlink(missing_ok=True)


@contextmanager
def _start_paused(
    argv: Sequence[str], directory: Path, limit: TimeLimit
) -> Iterator[tuple[subprocess.Popen[bytes], qmp.Monitor]]:
    """Start QEMU with its guest paused, yield it and its monitor, and kill it after the block."""
    parent_socket, child_socket = socket.socketpair()
    with parent_socket, child_socket, (directory / QEMU_LOG).open("wb") as qemu_log:
        process = subprocess.Popen(
            [*argv, *qmp.get_qemu_options(child_socket)],
            stdin=subprocess.DEVNULL,
            stdout=qemu_log,
            stderr=qemu_log,
            pass_fds=[child_socket.fileno()],
        )
        try:
            child_socket.close()
            yield process, qmp.Monitor(parent_socket, Timeout(process.pid, limit))
        except ConnectionError:
            raise _make_lost_guest_error(directory, process.wait()) from None
        finally:
            process.kill()
            process.wait()


def _make_lost_guest_error(directory: Path, status: int) -> LostGuestError:
    return LostGuestError(log_monitor.get_failure_reason(directory, "QEMU", status, QEMU_LOG))


def _get_file_identity(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def _get_boot_snapshot(
    machine: Machine, kernel: Path, image: Path, job_size: int, directory: Path, limit: TimeLimit
) -> Path:
    """Return the cached snapshot of this guest. If it must boot, its logs go in `directory`."""

    def boot_and_save(entry: Path) -> None:
        # Linux looks for partitions on the job's disk, so a real job would affect the snapshot.
        empty_disk = entry / "job.img"
        empty_disk.touch()
        os.truncate(empty_disk, job_size)
        argv = [*build_command(machine, kernel, [image, empty_disk], directory), *snapshot.OPTIONS]
        seconds = max(limit.seconds, MIN_BOOT_TIMEOUT_SECONDS * machine.slowdown)
        with _start_paused(argv, directory, limit._replace(seconds=seconds)) as (_, monitor):
            snapshot.save_snapshot(monitor, entry)
        empty_disk.unlink()
        shutil.copyfile(directory / CONSOLE_LOG, entry / CONSOLE_LOG)

    plugin = machine.plugin.file if machine.plugin else None
    files = (Path(find_executable(PROGRAM)), kernel, image, machine.initramfs, plugin)
    key = cache.compute_digest(
        [_get_file_identity(file) for file in files if file],
        build_command(replace(machine, plugin=None), kernel, [image], Path()),
        snapshot.OPTIONS,
        job_size,
    )
    return cache.get_or_build("boots", key, boot_and_save)


def _resume_guest(
    process: subprocess.Popen[bytes], monitor: qmp.Monitor, machine: Machine
) -> AbstractContextManager[None]:
    """Start the paused guest, and return the context in which it must run."""
    if machine.on_pause:
        monitor.execute_command("cont")
        return pauses.handle_pauses(process, monitor, machine.on_pause)
    # Under the model, the reply is delayed for as long as the guest is busy.
    monitor.send_command("cont")
    return nullcontext()


def _run_job(
    guest_job: Job,
    kernel: Path,
    image: Path,
    directory: Path,
    machine: Machine,
    limit: TimeLimit,
    checker: log_monitor.CellChecker | None = None,
) -> tuple[Events, bytes]:
    """Run `guest_job`. Return the agent's complete report, and the output of its programs."""
    limit = limit._replace(seconds=limit.seconds * machine.slowdown)
    with create_job_disk(guest_job, directory) as disk:
        argv, snapshot_directory = build_command(machine, kernel, [image, disk], directory), None
        if machine.reuses_boot:
            # A guest that has just booted starts from its snapshot too, so that all runs match.
            snapshot_directory = _get_boot_snapshot(
                machine, kernel, image, disk.stat().st_size, directory, limit
            )
            shutil.copyfile(snapshot_directory / CONSOLE_LOG, directory / CONSOLE_LOG)
            argv += [*snapshot.OPTIONS, *snapshot.RESTORE_OPTIONS]
        if machine.on_pause:
            argv += pauses.OPTIONS
        with _start_paused(argv, directory, limit) as (process, monitor):
            if snapshot_directory:
                snapshot.restore_snapshot(monitor, snapshot_directory)
            if machine.pin_vcpus:
                machine.pin_vcpus(
                    [cpu["thread-id"] for cpu in monitor.execute_command("query-cpus-fast")]
                )
            with _resume_guest(process, monitor, machine):
                log_monitor.wait_for_exit(process, directory, limit, checker)
    events = Events((directory / REPORT_LOG).read_bytes())
    if process.returncode or not events["done"]:
        raise _make_lost_guest_error(directory, process.returncode)
    return events, (directory / OUTPUT_LOG).read_bytes()


def measure_cell(
    cell: Cell, kernel: Kernel, image: Path, directory: Path, machine: Machine, size: SizeKey
) -> GuestReport:
    """Run `cell` and write its logs to `directory`. Raise CellError if it fails."""
    workload_size = cell.workload.sizes[size]
    boot_image, machine = prepare_boot(kernel, job.format_cmdline(cell), machine)
    machine = replace(
        machine,
        args=[*machine.args, *(format_nic_options(machine) if cell.workload.nics else ())],
        cpus=cell.vcpus,
        memory_mb=max(machine.memory_mb, workload_size.memory_mb),
    )
    limit = log_monitor.get_time_limit(cell, size)
    checker = log_monitor.CellChecker(cell, kernel, directory)
    cell_job = Job({**job.create_cell_job(cell, size).settings, **machine.job_settings})
    events, output = _run_job(cell_job, boot_image, image, directory, machine, limit, checker)
    return job.parse_report(cell.workload, events, output)


def run_script(
    script: str,
    kernel: Path,
    image: Path,
    directory: Path,
    machine: Machine = DEFAULT_MACHINE,
    *,
    files: Mapping[str, Path] = MappingProxyType({}),
    timeout: float = 60,
) -> ScriptResult:
    """Run `script` under `sh -e`, in a guest directory that contains `files` by their keys.

    `kernel` and `image` are paths: `jumpswitch.build_configuration_kernel(...).vmlinux` and
    `jumpswitch.build_image()`. The logs are written to `directory`. Raise CellError if the guest
    crashes, or makes no progress for `timeout` seconds.
    """
    limit = TimeLimit(timeout, "the script's `timeout`")
    return job.parse_script_result(
        *_run_job(job.create_script_job(script, files), kernel, image, directory, machine, limit)
    )
