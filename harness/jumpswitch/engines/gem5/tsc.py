"""Synchronize the time-stamp counters (TSCs) in a checkpoint of gem5's KVM CPUs.

A KVM CPU's TSC runs in host time, but gem5 starts it at the current simulated time, and KVM aligns
it with the others only if they are within one second. gem5 also saves each TSC at a different
instant. Linux's clock would stand still on a CPU whose TSC is behind.
"""

import re
from pathlib import Path

from jumpswitch.errors import CellError

STATE_FILE = "m5.cpt"
MTRR_CAPABILITIES = 0x508
"""The constant value of the register that follows the TSC in gem5's arch/x86/regs/misc.hh."""
TSC_PATTERN = re.compile(
    rf"^(?P<prefix>regVal=(?:\d+ )+?)(?P<offset>\d+)(?= {MTRR_CAPABILITIES} )", re.MULTILINE
)
"""Matches a CPU's registers up to its TSC, which is saved as an offset from the cycle count."""


def synchronize_tscs(checkpoint: Path) -> None:
    """Set every CPU's TSC in `checkpoint` to the highest one, so that none goes backwards."""
    path = checkpoint / STATE_FILE
    state = path.read_text()
    offsets = [int(match["offset"]) for match in TSC_PATTERN.finditer(state)]
    if not offsets or len(offsets) != state.count("\nregVal="):
        raise CellError(f"cannot find each CPU's TSC among the regVal arrays of {STATE_FILE}")
    # An offset is a signed 64-bit integer that is written as an unsigned one.
    highest_offset = max(offsets, key=lambda offset: offset ^ 1 << 63)
    path.write_text(TSC_PATTERN.sub(rf"\g<prefix>{highest_offset}", state))
