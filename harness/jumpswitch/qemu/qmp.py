"""A client for the QEMU Machine Protocol (QMP)."""

import json
import socket
from collections.abc import Iterator, Mapping
from typing import IO, Any

from jumpswitch.errors import LostGuestError
from jumpswitch.system.run_clock import POLL_SECONDS, Timeout

RECEIVE_BYTES = 1 << 16
Arguments = Mapping[str, object]


def get_qemu_options(channel: socket.socket) -> list[str]:
    """Return options that make QEMU start paused, with its monitor on the inherited `channel`."""
    return ["-S", "-chardev", f"socket,id=qmp,fd={channel.fileno()}", "-mon", "qmp,mode=control"]


class Monitor:
    """A QMP connection. Its methods raise ConnectionError once QEMU has exited."""

    def __init__(self, channel: socket.socket, timeout: Timeout) -> None:
        channel.settimeout(POLL_SECONDS)
        self._channel, self._timeout = channel, timeout
        self._buffer = b""
        self._events: list[dict[str, Any]] = []
        self.execute_command("qmp_capabilities")

    def disable_timeout(self) -> None:
        """Wait indefinitely for each later message."""
        self._channel.settimeout(None)

    def _receive(self) -> dict[str, Any]:
        self._timeout.reset()
        while b"\n" not in self._buffer:
            try:
                data = self._channel.recv(RECEIVE_BYTES)
            except TimeoutError:
                if self._timeout.has_expired():
                    raise LostGuestError(self._timeout.message) from None
                continue
            if not data:
                raise ConnectionResetError
            self._buffer += data
        line, _, self._buffer = self._buffer.partition(b"\n")
        message: dict[str, Any] = json.loads(line)
        return message

    def send_command(
        self, command: str, arguments: Arguments = frozendict(), file: IO[bytes] | None = None
    ) -> None:
        """Send `command`, with the descriptor of `file`, and do not wait for the reply.

        The reply stays unread, so a direct call must be the last command on the connection.
        """
        request = json.dumps({"execute": command, "arguments": dict(arguments)}).encode()
        socket.send_fds(self._channel, [request], [file.fileno()] if file else [])

    def execute_command(
        self, command: str, arguments: Arguments = frozendict(), file: IO[bytes] | None = None
    ) -> Any:
        """Send a command, and wait for its result."""
        self.send_command(command, arguments, file)
        while "return" not in (reply := self._receive()):
            if "error" in reply:
                raise LostGuestError(f"QEMU rejected {command}: {reply['error']['desc']}")
            self._events.append(reply)
        return reply["return"]

    def receive_events(self, name: str) -> Iterator[dict[str, Any]]:
        """Yield the data of each event called `name`, and discard other events."""
        while True:
            event = self._events.pop(0) if self._events else self._receive()
            if event.get("event") == name:
                yield event.get("data", {})
