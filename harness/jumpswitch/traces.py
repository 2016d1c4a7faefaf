"""Read a trace that `jumpswitch trace` wrote."""

import gzip
import lzma
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jumpswitch.errors import LabError

__all__ = ["classify_branches", "read_trace"]

RECORD = np.dtype(
    [
        *(("pc", "<u8"), ("is_branch", "?"), ("is_taken", "?")),
        *(("results", "u1", 2), ("sources", "u1", 4), ("stores", "<u8", 2), ("loads", "<u8", 4)),
    ]
)
"""struct champsim_record in qemu-model/lib/champsim.h."""
SP, FLAGS, IP = 6, 25, 26


def read_trace(path: Path, limit: int | None = None) -> NDArray[np.void]:
    """Return the first `limit` records, by default all, as an array of RECORD."""
    open_file = {".xz": lzma.open, ".gz": gzip.open}.get(path.suffix, open)
    try:
        with open_file(path, "rb") as file:  # type: ignore[operator]
            return np.frombuffer(
                file.read(-1 if limit is None else limit * RECORD.itemsize), RECORD
            )
    except (ValueError, EOFError, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise LabError(f"{path} is not a complete trace: {error}") from None


def classify_branches(records: NDArray[np.void]) -> NDArray[np.str_]:
    """Return the kind of branch that ChampSim infers for each record, or "" if it is none."""
    sources = records["sources"]
    reads_sp, reads_flags, reads_ip = (
        (sources == number).any(axis=1) for number in (SP, FLAGS, IP)
    )
    is_indirect = ~np.isin(sources, (0, SP, FLAGS, IP)).all(axis=1)
    conditions = {
        "": ~(records["results"] == IP).any(axis=1),
        "conditional": reads_flags,
        "return": reads_sp & ~reads_ip,
        "indirect call": reads_sp & is_indirect,
        "call": reads_sp,
        "indirect jump": is_indirect,
    }
    return np.select(list(conditions.values()), list(conditions), "jump")
