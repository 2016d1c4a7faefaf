"""Save a guest that has booted and not yet read its job, and restore other guests from it."""

import os
import subprocess
from pathlib import Path
from typing import IO

from jumpswitch.errors import LostGuestError
from jumpswitch.qemu import pauses
from jumpswitch.qemu.qmp import Monitor
from jumpswitch.system import cache
from jumpswitch.system.process import build_command_line

STATE = "state.zst"

OPTIONS = (
    # The agent stops the machine itself, so always at the same instruction.
    *pauses.OPTIONS,
    # Announcements follow the host's clock, and would end the vCPUs' time slices at random.
    *("-global", "migration.announce-rounds=0"),
)
RESTORE_OPTIONS = ("-incoming", "defer")

# The disks are shared mappings, and so are not saved. A restored guest's disk has a different job.
CAPABILITIES = [{"capability": name, "state": True} for name in ("events", "x-ignore-shared")]
UNLIMITED_BYTES_PER_SECOND = 1 << 40


class DamagedSnapshotError(LostGuestError):
    """A snapshot failed zstd's checksum, and has been removed from the cache."""


def _run_migration(monitor: Monitor, command: str, stream: IO[bytes] | None) -> None:
    monitor.execute_command("migrate-set-capabilities", {"capabilities": CAPABILITIES})
    monitor.execute_command("migrate-set-parameters", {"max-bandwidth": UNLIMITED_BYTES_PER_SECOND})
    monitor.execute_command("getfd", {"fdname": "state"}, stream)
    monitor.execute_command(command, {"uri": "fd:state"})
    for event in monitor.receive_events("MIGRATION"):
        if event["status"] in ("completed", "failed"):
            return


def save_snapshot(monitor: Monitor, directory: Path) -> None:
    """Boot the guest, and write its state into `directory`."""
    monitor.execute_command("cont")
    next(monitor.receive_events("STOP"))
    compress = build_command_line("zstd", "--quiet", "-1", "-o", directory / STATE)
    with subprocess.Popen(compress, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as zstd:
        try:
            _run_migration(monitor, "migrate", zstd.stdin)
        except BaseException:
            zstd.kill()
            raise
        zstd_error = zstd.communicate()[1].decode(errors="replace").strip()
    if (
        reason := zstd_error
        or monitor.execute_command("query-migrate").get("error-desc")
        or zstd.returncode
    ):
        raise LostGuestError(f"cannot save the booted guest in {directory.parent}: {reason}")


def restore_snapshot(monitor: Monitor, directory: Path) -> None:
    """Load the state in `directory`, and keep the guest paused. QEMU exits if it cannot load it."""
    decompress = build_command_line(
        "zstd", "--quiet", "--decompress", "--stdout", directory / STATE
    )
    with subprocess.Popen(decompress, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as zstd:
        assert zstd.stdout
        try:
            _run_migration(monitor, "migrate-incoming", zstd.stdout)
        finally:
            # The checksum comes last, and QEMU has made the pipe non-blocking.
            os.set_blocking(zstd.stdout.fileno(), True)
            zstd.communicate()
            if zstd.returncode > 0:
                cache.discard_entry(directory)
                raise DamagedSnapshotError(
                    f"the snapshot {directory} was damaged; the next attempt rebuilds it"
                )
