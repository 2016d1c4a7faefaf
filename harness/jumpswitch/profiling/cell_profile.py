"""The format of a cell's profile.npz, which needs no other file to be read."""

import io
import zipfile
from collections.abc import Mapping
from compression.zstd import ZstdError
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jumpswitch.errors import LabError
from jumpswitch.system.files import write_atomically

FILE = "profile.npz"

METRICS = (
    *("cycles", "instructions"),
    *("cond_misses", "btb_misses", "rsb_misses", "indirect_misses", "retpolines"),
    *("icache_misses", "dcache_misses", "l2_misses", "tlb_misses"),
)
"""In the order of struct profile_costs in qemu-model/lib/call_tree.h."""

NO_BINARY = -1
ROOT = 0
"""The stack that has no frames."""

type Array = NDArray[Any]


class Functions(NamedTuple):
    """Each array of costs has a row for each of METRICS, and a column for each item."""

    names: Array
    self_costs: Array
    inclusive_costs: Array


class Stacks(NamedTuple):
    """A tree in which a parent precedes its children."""

    parents: Array
    functions: Array
    self_costs: Array


class Instructions(NamedTuple):
    functions: Array
    binaries: Array
    """An index into `Binaries`, or NO_BINARY."""
    addresses: Array
    """The link address in that binary. Without one, the address at which it ran."""
    code: Array
    """A row for each instruction: its length, and then the bytes that were executed."""
    self_costs: Array
    callee_costs: Array


class Binaries(NamedTuple):
    """The ELF files, in a form by which `source.find_binary` finds them in the cache."""

    names: Array
    sections: Array
    """For a module, the section that addresses are relative to. Otherwise empty."""
    sizes: Array
    digests: Array


type Table = Functions | Stacks | Instructions | Binaries


def _get_array_name(table_type: type, field: str) -> str:
    return f"{table_type.__name__.lower()}.{field}"


def write_tables(directory: Path, *tables: Table) -> None:
    """Write `tables` as NumPy's savez would, but with Zstandard, which is several times as fast."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for table in tables:
            for field, array in table._asdict().items():
                np.save(member := io.BytesIO(), array)
                info = zipfile.ZipInfo(f"{_get_array_name(type(table), field)}.npy")
                archive.writestr(info, member.getvalue(), zipfile.ZIP_ZSTANDARD)
    write_atomically(directory / FILE, content.getvalue())


def read_table[T: Table](directory: Path, table_type: type[T]) -> T:
    path = directory / FILE
    try:
        with np.load(path) as archive:
            arrays: Mapping[str, Array] = archive
            fields = (arrays[_get_array_name(table_type, name)] for name in table_type._fields)
            return table_type(*fields)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, ZstdError) as error:
        raise LabError(
            f"{path} is damaged: {error}. Remove it to read the other repetitions"
        ) from None
