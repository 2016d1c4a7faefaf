"""Errors that the user can act on. They are printed as a message, without a traceback."""

from pathlib import Path


class LabError(Exception):
    """Invalid input, a missing tool or a failed build."""


class BuildError(LabError):
    """Kbuild failed to configure, compile or link a kernel."""

    def __init__(self, summary: str, log: Path) -> None:
        super().__init__(f"{summary}\n  All of make's output: {log}")
        self.summary = summary
        """The message without the path of the log, which the tree's next build overwrites."""


class CellError(LabError):
    """One cell produced no valid samples. It fails, and the other cells still run."""


class LostGuestError(CellError):
    """The guest panicked, timed out or exited before its report was complete."""


class UnsupportedError(CellError):
    """The machine lacks a feature that a cell needs. The cell is skipped and does not fail."""
