"""Find the file and function of user code, from the hash of its page.

The model identifies a page by its content. That needs nothing from the guest's kernel, and works
for any process, whether it lives for a moment or has its libraries at random addresses.
"""

import functools
import re
import threading
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from jumpswitch.elf.symbols import read_program_functions
from jumpswitch.guest.job import Event, Events
from jumpswitch.profiling.cell_profile import Array
from jumpswitch.sites.locations import PAGE_SIZE, CodeLocation, TextSection
from jumpswitch.system import cache
from jumpswitch.system.process import run_command

CACHE_KIND = "guest-files"
UNKNOWN_CODE = CodeLocation("[vDSO, or generated user code]")

WORDS_PER_PAGE = PAGE_SIZE // 8
FIBONACCI_MULTIPLIER = 0x9E3779B97F4A7C15
CHUNK_PAGES = 256


def hash_pages(content: bytes) -> Array:
    """Return what block_hash_page() in qemu-model/lib/block.c does for each page of `content`."""
    padded = content + bytes(-len(content) % PAGE_SIZE)
    words = np.frombuffer(padded, "<u8").reshape(-1, WORDS_PER_PAGE)
    multipliers = np.arange(1, 2 * WORDS_PER_PAGE, 2, dtype=np.uint64) * np.uint64(
        FIBONACCI_MULTIPLIER
    )
    hashes: Array = ((words ^ words >> 32) @ multipliers >> 1) // PAGE_SIZE * PAGE_SIZE
    return hashes


def _demangle_names(names: Sequence[str]) -> Sequence[str]:
    """Return C++ and Rust `names` as their source has them, without parameters."""
    mangled = [name for name in names if name.startswith(("_Z", "_R")) and name.isprintable()]
    if not mangled:
        return names
    listing = run_command(
        ["c++filt", "--no-params"], description="demangling", stdin="\n".join(mangled) + "\n"
    )
    demangled = dict(zip(mangled, listing.splitlines(), strict=True))
    return [demangled.get(name, name) for name in names]


class Program:
    """An executable or a shared library."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._segments = [
                (
                    segment["p_offset"] + segment["p_filesz"],
                    segment["p_vaddr"] - segment["p_offset"],
                )
                for segment in ELFFile(file).iter_segments("PT_LOAD")
            ]
        functions = {0: ""} | read_program_functions(path)
        names = _demangle_names([name or f"{start:#x}" for start, name in functions.items()])
        self._starts, self._text = list(functions), TextSection(path)
        self._names = [f"{name} [{path.name}]" for name in names]

    def locate_offset(self, offset: int) -> CodeLocation:
        address = offset + next((bias for end, bias in self._segments if offset < end), 0)
        index = bisect_right(self._starts, address) - 1
        return CodeLocation(self._names[index], address - self._starts[index], self._text, address)


type PageIndex = dict[int, tuple[Program, int]]
"""The program and the file offset of each page, by its hash."""


def index_programs(paths: Iterable[Path]) -> PageIndex:
    """Return the pages of those of `paths` that are ELF files."""
    pages: PageIndex = {}
    for path in paths:
        with suppress(ELFError):
            program, hashes = Program(path), hash_pages(path.read_bytes()).tolist()
            pages |= {hashed: (program, index * PAGE_SIZE) for index, hashed in enumerate(hashes)}
    return pages


class ImageCode:
    """The programs on a guest's disk, whose blocks are as large as pages."""

    def __init__(self, image: Path) -> None:
        self._image = image
        self._pages: PageIndex = {}
        self._lock = threading.Lock()

    @functools.cached_property
    def _blocks_by_hash(self) -> dict[int, int]:
        with self._image.open("rb") as file:
            chunks = iter(functools.partial(file.read, CHUNK_PAGES * PAGE_SIZE), b"")
            hashes = np.concatenate([hash_pages(chunk) for chunk in chunks])
        return {hashed: block for block, hashed in enumerate(hashes.tolist())}

    def _query_file_system(self, request: str, keys: Iterable[object]) -> dict[str, str]:
        """Return the table that debugfs prints for `request`, which has two columns."""
        command: list[str | Path] = ["debugfs", "-R", " ".join([request, *map(str, keys)])]
        table = run_command([*command, self._image], description=f"debugfs {request}")
        return dict(re.findall(r"^(\d+)\t([^<\n].*)$", table, re.MULTILINE))

    def _extract_file(self, inode: str, guest_path: str) -> Path:
        name = PurePosixPath(guest_path).name

        def dump_inode(entry: Path) -> None:
            command: list[str | Path] = ["debugfs", "-R", f"dump <{inode}> .dump", self._image]
            run_command(command, description=f"extracting {guest_path}", cwd=entry)
            (entry / ".dump").rename(entry / name)

        key = cache.compute_digest(self._image.parent.name, inode)
        return cache.get_or_build(CACHE_KIND, key, dump_inode) / name

    def find_pages(self, hashes: Collection[int]) -> PageIndex:
        """Return an index that includes those of `hashes` that are in a program."""
        with self._lock:
            missing = (hashed for hashed in hashes if hashed not in self._pages)
            blocks = [block for hashed in missing if (block := self._blocks_by_hash.pop(hashed, 0))]
            inodes = set(self._query_file_system("icheck", blocks).values()) if blocks else ()
            if inodes:
                paths = self._query_file_system("ncheck", inodes)
                self._pages |= index_programs(self._extract_file(*item) for item in paths.items())
            return self._pages


@functools.lru_cache(maxsize=4)
def get_image_code(image: Path) -> ImageCode:
    return ImageCode(image)


def _store_program(event: Event) -> Path:
    """Return the cached copy of a program that was built in the guest."""
    name = PurePosixPath(event["path"]).name

    def write_program(entry: Path) -> None:
        (entry / name).write_bytes(bytes.fromhex(event["content"]))

    return cache.get_or_build(CACHE_KIND, cache.compute_digest(event), write_program) / name


def resolve_addresses(
    addresses: Collection[int], image: Path, events: Events
) -> dict[int, CodeLocation]:
    """Return the location of each of the model's code `addresses`, in a guest's report `events`."""
    page_hashes = {address & -PAGE_SIZE for address in addresses}
    known_pages = ChainMap(
        get_image_code(image).find_pages(page_hashes),
        index_programs(map(_store_program, events["program"])),
    )
    pages = {hashed: known_pages.get(hashed) for hashed in page_hashes}

    def resolve_address(address: int) -> CodeLocation:
        if page := pages[address & -PAGE_SIZE]:
            return page[0].locate_offset(page[1] + address % PAGE_SIZE)
        return UNKNOWN_CODE

    return {address: resolve_address(address) for address in addresses}
