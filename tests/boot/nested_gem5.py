"""Run in the emulated host: boot the guests in DIRECTORY/guests.pickle under gem5.

Each of TRY_COUNT tries starts with an empty cache, DIRECTORY/try-N/cache, and writes its logs
beside it. The host's second CPU stays offline: multi-threaded TCG can keep executing a breakpoint
that a guest has removed, and gem5's CPUID hides TCG from the workaround in kernel-patches/lab.
"""

import os
import pickle
import shutil
import sys
import time
from pathlib import Path

from jumpswitch.engines.gem5.checkpoints import CheckpointedGuest
from jumpswitch.engines.gem5.stage import CheckpointStage
from jumpswitch.guest import log_monitor

# gem5 writes the console one byte at a time. On 9p, each byte would be a request and an interrupt.
LOG_DIRECTORY = Path("/dev/shm/logs")
POLL_SECONDS = 2
"""Polling at the usual rate would take much of the emulated CPU."""


def boot_guest(guest: CheckpointedGuest, try_directory: Path) -> None:
    name = guest.cell.config.name
    (log_directory := LOG_DIRECTORY / f"{try_directory.name}-{name}").mkdir(parents=True)
    try:
        start_time = time.monotonic()
        guest.advance_to(CheckpointStage.BOOTED, log_directory)
        seconds = time.monotonic() - start_time
        print(f"{try_directory.name}: {name} booted in {seconds:.0f} s", flush=True)
    finally:
        shutil.copytree(
            log_directory, try_directory / name, copy_function=shutil.copyfile, dirs_exist_ok=True
        )


def main(directory: Path, try_count: int) -> None:
    log_monitor.POLL_SECONDS = POLL_SECONDS
    os.environ["LD_PRELOAD"] = str(directory / "no_compression.so")
    guests = pickle.loads((directory / "guests.pickle").read_bytes())
    for index in range(try_count):
        try_directory = directory / f"try-{index}"
        os.environ["JUMPSWITCH_CACHE"] = str(try_directory / "cache")
        for guest in guests:
            boot_guest(guest, try_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
