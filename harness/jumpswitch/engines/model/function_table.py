"""Write the table of a kernel's functions, from which the model derives its layouts."""

import functools
import math
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from jumpswitch.elf.symbols import Symbols
from jumpswitch.kernel.binary import Kernel
from jumpswitch.system import cache

FILE = "functions"
RECORD = struct.Struct("<QIHH")
"""struct layout_function in qemu-model/lib/layout.h."""

LINE_BYTES = 64
MIN_ALIGNED_SHARE = 0.75
"""The compiler does not align cold functions."""
ALIGNED_RANGES = ("entry_text", "static_call_text", "indirect_thunk", "jumpswitch_text")
"""Code between `__NAME_start` and `__NAME_end` has the same offset in a line in every link."""
LTO_SUFFIX = re.compile(r"\.llvm\.\d+")


def _infer_alignment(addresses: Sequence[int]) -> int:
    """Return the largest alignment, up to a cache line, that most of `addresses` have."""
    alignments = sorted(math.gcd(address, LINE_BYTES) for address in addresses)
    return alignments[int(len(alignments) * (1 - MIN_ALIGNED_SHARE))] if alignments else LINE_BYTES


def list_records(symbols: Symbols) -> Iterator[tuple[int, int, int, bool]]:
    """Yield the fields of each record, in order of address."""
    addresses = symbols.addresses
    text = range(addresses["_stext"], addresses["_etext"])
    functions = {start: name for start, name, _ in symbols.sized_symbols if start in text}
    alignment = _infer_alignment(list(functions))
    boundaries = {text.start: "_stext"}
    aligned_ranges = []
    for name in ALIGNED_RANGES:
        if (start := addresses.get(f"__{name}_start")) and (end := addresses.get(f"__{name}_end")):
            aligned_ranges.append(range(start, end))
            boundaries |= {end: f"{name} end"} | {start: name}

    name_counts: Counter[str] = Counter()
    for start, symbol in sorted((functions | boundaries).items()):
        is_aligned = any(start in aligned for aligned in aligned_ranges)
        if start in text and (start in boundaries or not is_aligned):
            # Static functions may share a name, but must not share an address.
            name_counts[name := LTO_SUFFIX.sub("", symbol)] += 1
            name_hash = zlib.crc32(f"{name} {name_counts[name]}".encode())
            yield start, name_hash, LINE_BYTES if is_aligned else alignment, start in boundaries
    yield text.stop, 0, 0, True


@functools.lru_cache(maxsize=64)
def build_function_table(kernel: Kernel) -> Path:
    """Return the path of the cached table of `kernel`."""

    def write_table(directory: Path) -> None:
        records = list_records(Symbols(kernel.vmlinux))
        (directory / FILE).write_bytes(b"".join(RECORD.pack(*record) for record in records))

    key = cache.compute_digest(kernel.digest, Path(__file__))
    return cache.get_or_build("functions", key, write_table) / FILE
