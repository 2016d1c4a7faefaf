"""The synchronization of the TSCs in a checkpoint."""

from pathlib import Path

import pytest

from jumpswitch.engines.gem5 import tsc
from jumpswitch.errors import CellError


def format_state(*offsets: int, next_register: int = tsc.MTRR_CAPABILITIES) -> str:
    """Return a checkpoint's state with one CPU for each of the TSC `offsets`."""
    return "".join(
        f"[board.processor.cores{cpu}.core.isa]\n"
        f"regVal=2147811379 {cpu} 514 {offset % 2**64} {next_register} 16 77 {next_register} 0\n\n"
        for cpu, offset in enumerate(offsets)
    )


@pytest.mark.parametrize("offsets", [(9, 10), (10, 9), (-5, 3), (-5, -7)])
def test_every_tsc_is_set_to_the_highest(tmp_path: Path, offsets: tuple[int, int]) -> None:
    (path := tmp_path / tsc.STATE_FILE).write_text(format_state(*offsets))
    tsc.synchronize_tscs(tmp_path)
    assert path.read_text() == format_state(max(offsets), max(offsets))


@pytest.mark.parametrize("state", ["", format_state(1) + format_state(2, next_register=0)])
def test_unknown_register_layout_is_rejected(tmp_path: Path, state: str) -> None:
    (tmp_path / tsc.STATE_FILE).write_text(state)
    with pytest.raises(CellError, match="cannot find each CPU's TSC"):
        tsc.synchronize_tscs(tmp_path)
