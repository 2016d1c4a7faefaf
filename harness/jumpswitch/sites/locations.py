"""Resolve the addresses of one boot to code locations that are the same in every boot.

KASLR moves the kernel, and modules are loaded at varying addresses. The guest's `layout` event
reports both.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from jumpswitch.definitions.workload import Workload
from jumpswitch.elf.symbols import Symbols
from jumpswitch.guest.job import Event
from jumpswitch.kernel.binary import Kernel
from jumpswitch.kernel.modules import get_module_name
from jumpswitch.sites import INSTANCE_PAGE, slow_paths, source_lines

PAGE_SIZE = 4096
USER_SPACE = range(1 << 63)
# The v4.18-style entry trampoline runs through an alias of its page, in each CPU's entry area.
ENTRY_AREAS = range(0xFFFFFE0000000000, 0xFFFFFE8000000000)
TRAMPOLINE = "entry_trampoline_indirect"


class TextSection(NamedTuple):
    """The kernel's code, or one section of a module's."""

    elf: Path
    section: str | None = None


class CodeLocation(NamedTuple):
    function: str
    """With its module in brackets, as in a backtrace. Code with no symbol has only the brackets."""
    offset: int = 0
    text: TextSection | None = None
    address: int = 0
    """The link-time address within `text`."""


def find_modules(kernel: Kernel, workloads: Iterable[Workload]) -> Iterator[Path]:
    """Yield the modules of `kernel`, and those among the files of `workloads`."""
    yield from kernel.modules
    for path in {path for workload in workloads for path in workload.files}:
        yield from [path] if path.suffix == ".ko" else path.rglob("*.ko")


class _SectionCode:
    def __init__(self, text: TextSection) -> None:
        self.symbols = Symbols(*text)
        with text.elf.open("rb") as file:
            section = ELFFile(file).get_section_by_name(text.section or ".text")
            self._start, self._bytes = (section["sh_addr"], section.data()) if section else (0, b"")

    def find_call_address(self, address: int) -> int:
        return self._start + slow_paths.find_call_offset(self._bytes, address - self._start)


class KernelBinaries:
    """A kernel and the modules that it may load."""

    def __init__(
        self, vmlinux: Path, modules: Iterable[Path], *, maps_slow_paths: bool = True
    ) -> None:
        """If `maps_slow_paths`, a JumpSwitch's slow path resolves to the address of its call."""
        self._maps_slow_paths = maps_slow_paths
        self._kernel = TextSection(vmlinux)
        self._modules = {get_module_name(file.name): file for file in modules}
        self._load_code = functools.cache(_SectionCode)

    def _resolve_in_section(
        self, text: TextSection, address: int, suffix: str = ""
    ) -> CodeLocation | None:
        if self._maps_slow_paths:
            address = self._load_code(text).find_call_address(address)
        symbol = self._load_code(text).symbols.locate_address(address)
        return CodeLocation(symbol[0] + suffix, symbol[1], text, address) if symbol else None

    def _resolve_in_modules(self, address: int, sections: Mapping[int, str]) -> CodeLocation | None:
        start = max((base for base in sections if base <= address), default=None)
        if start is None:
            return None
        name, _, section = sections[start].partition("/")
        if name not in self._modules:
            return CodeLocation(f"[{name}, or generated code]")
        text = TextSection(self._modules[name], section)
        return self._resolve_in_section(text, address - start, f" [{name}]")

    def resolve_addresses(self, addresses: Iterable[int], layout: Event) -> dict[int, CodeLocation]:
        link_addresses = self._load_code(self._kernel).symbols.addresses
        kernel_text = range(link_addresses["_stext"], link_addresses["_etext"])
        # A kernel without KALLSYMS reports 0.
        kaslr_offset = (int(layout["stext"], 16) or kernel_text.start) - kernel_text.start
        sections = {int(start, 16): name for name, start in layout["sections"].items()}

        def resolve_address(address: int) -> CodeLocation | None:
            if address in USER_SPACE:
                return CodeLocation("[user space]")
            if address in INSTANCE_PAGE:
                return CodeLocation("[per-process stub]")
            if address in ENTRY_AREAS and TRAMPOLINE in link_addresses:
                link_address = link_addresses[TRAMPOLINE] + address % PAGE_SIZE
                return self._resolve_in_section(self._kernel, link_address)
            if address - kaslr_offset in kernel_text:
                location = self._resolve_in_section(self._kernel, address - kaslr_offset)
                return location or CodeLocation("[kernel]")
            return self._resolve_in_modules(address, sections)

        return {
            address: resolve_address(address) or CodeLocation("[generated code]")
            for address in addresses
        }


def look_up_source_frames(
    locations: Iterable[CodeLocation],
) -> dict[CodeLocation, list[source_lines.Frame]]:
    """Return the source frames of each location. Each file's line tables are read once."""
    by_text: defaultdict[TextSection, set[CodeLocation]] = defaultdict(set)
    for location in locations:
        if location.text:
            by_text[location.text].add(location)
    frames_by_location: dict[CodeLocation, list[source_lines.Frame]] = {}
    for text, group in by_text.items():
        addresses = sorted({location.address for location in group})
        frames = source_lines.look_up_frames(*text, addresses)
        frames_by_location |= {location: frames[location.address] for location in group}
    return frames_by_location
