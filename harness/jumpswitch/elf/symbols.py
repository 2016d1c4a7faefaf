"""Map between the symbols and addresses of a kernel or a module."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from elftools.elf.elffile import ELFFile

from jumpswitch.elf import kallsyms
from jumpswitch.errors import LabError

# Elf64_Sym. pyelftools takes seconds to parse a kernel's symbols one by one.
SYMBOL_ENTRY = struct.Struct("<IBBHQQ")
TYPE_MASK, STT_FUNC = 0xF, 2

CLONE_SUFFIX = re.compile(
    r"(?:\.(?:isra|constprop|part|cold|llvm|lto_priv|__uniq)(?:\.\d+)?)+(?= \[|$)"
)

# The header of .eh_frame_hdr that every linker writes: its table has pairs of 32-bit offsets.
FRAME_INDEX_MAGIC, FRAME_INDEX_HEADER_SIZE = b"\x01\x1b\x03\x3b", 12
FRAME_INDEX_ENTRY = struct.Struct("<ii")

Symbol = tuple[int, str, int]
"""An address, a name, and a size in bytes, which is 0 for a symbol that covers no address."""


def strip_clone_suffix(function: str) -> str:
    """Return the source function of a compiler's copy or part, such as `read.isra.0 [module]`."""
    return CLONE_SUFFIX.sub("", function)


def _read_symbol_table(
    elf: ELFFile, section: str | None, table_name: str = ".symtab"
) -> Iterator[Symbol]:
    if not (table := elf.get_section_by_name(table_name)):
        return
    strings = elf.get_section(table["sh_link"]).data()
    section_index = section and elf.get_section_index(section)
    for offset, info, _, index, address, size in SYMBOL_ENTRY.iter_unpack(table.data()):
        if section is None or index == section_index:
            name = strings[offset : strings.index(b"\0", offset)].decode(errors="replace")
            yield address, name, size if info & TYPE_MASK <= STT_FUNC else 0


def _read_kallsyms(elf: ELFFile, path: Path) -> Iterator[Symbol]:
    """Yield the symbols of a stripped kernel. They have no sizes, so each extends to the next."""
    text, data = elf.get_section_by_name(".text"), elf.get_section_by_name(".rodata")
    symbols = text and data and kallsyms.read_symbols(data.data(), text["sh_addr"])
    if not symbols:
        raise LabError(f"{path} has neither a symbol table nor the tables of CONFIG_KALLSYMS")
    end_addresses = dict(pairwise(sorted({address for address, _, _ in symbols})))
    for address, kind, name in symbols:
        yield address, name, end_addresses.get(address, address) - address if kind in "TtWw" else 0


def _read_unwind_starts(elf: ELFFile) -> Iterator[int]:
    section = elf.get_section_by_name(".eh_frame_hdr")
    if section and (data := section.data()).startswith(FRAME_INDEX_MAGIC):
        for offset, _ in FRAME_INDEX_ENTRY.iter_unpack(data[FRAME_INDEX_HEADER_SIZE:]):
            yield section["sh_addr"] + offset


def read_program_functions(path: Path) -> dict[int, str]:
    """Return the names of a user program's functions by start address, in ascending order.

    In a stripped program, most are known only from the unwind table, and have empty names.
    """
    with path.open("rb") as file:
        elf = ELFFile(file)
        symbols = [
            symbol
            for table_name in (".dynsym", ".symtab")
            for symbol in _read_symbol_table(elf, None, table_name)
            if symbol[2]
        ]
        # A symbol without an unwind entry must not extend over the code that follows it.
        names = dict.fromkeys((address + size for address, _, size in symbols), "")
        names |= dict.fromkeys(_read_unwind_starts(elf), "")
        plts = (section for section in elf.iter_sections() if section.name.startswith(".plt"))
        names |= {section["sh_addr"]: "PLT" for section in plts}
    # Of several aliases, the shortest is usually the documented one.
    for address, name, _ in sorted(symbols, key=lambda symbol: (-len(symbol[1]), symbol[1])):
        names[address] = name
    return dict(sorted(names.items()))


class Symbols:
    def __init__(self, path: Path, section: str | None = None) -> None:
        """Read the symbols of `path`, or only those of `section`.

        A module's addresses are relative to their section, so a module needs `section`.
        """
        with path.open("rb") as file:
            elf = ELFFile(file)
            is_stripped = not elf.has_section(".symtab")
            symbols = list(
                _read_kallsyms(elf, path) if is_stripped else _read_symbol_table(elf, section)
            )
        self.addresses = {name: address for address, name, _ in symbols}
        self.sized_symbols = sorted(symbol for symbol in symbols if symbol[2])

    def locate_address(self, address: int) -> tuple[str, int] | None:
        """Return the function that contains `address` and the offset in it, or None."""
        if index := bisect_right(self.sized_symbols, address, key=lambda symbol: symbol[0]):
            start, name, size = self.sized_symbols[index - 1]
            if address < start + size:
                return name, address - start
        return None

    def get_function_name(self, address: int) -> str | None:
        location = self.locate_address(address)
        return location[0] if location else None
