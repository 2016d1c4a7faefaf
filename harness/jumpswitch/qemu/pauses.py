"""Call a function each time that the guest's agent pauses the machine, and then resume it."""

import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from jumpswitch.qemu.qmp import Monitor

OPTIONS = ("-device", "pvpanic,ioport=0xeb", "-action", "panic=pause")
"""With these, a write to the port stops the machine at that instruction: images/agent/qemu.c."""


@contextmanager
def handle_pauses(
    process: subprocess.Popen[bytes], monitor: Monitor, callback: Callable[[Monitor], None]
) -> Iterator[None]:
    """Serve pauses in a thread that owns `monitor`, and kill `process` after the block.

    If `callback` raises an exception, kill `process` at once and raise it after the block.
    """
    errors: list[Exception] = []

    def serve_pauses() -> None:
        try:
            with suppress(ConnectionError):
                for _ in monitor.receive_events("STOP"):
                    callback(monitor)
                    monitor.execute_command("cont")
        except Exception as error:
            errors.append(error)
            process.kill()

    monitor.disable_timeout()
    thread = threading.Thread(target=serve_pauses, daemon=True)
    thread.start()
    try:
        yield
    finally:
        process.kill()
        thread.join()
    if errors:
        raise errors[0]
