"""Microbenchmarks of instruction supply: the uop cache, the decoders, L2 and the iTLB."""

from collections.abc import Iterator

from jumpswitch.native.assembly import CACHE_LINE_SIZE, PAGE_SIZE, Benchmark, repeat_code
from jumpswitch.native.host_cpu import HostCpu

LINE_COUNTS = (32, 64, 128, 256, 448)
"""Sizes of straight-line code, all of which fit an instruction cache of 32 KiB."""
UOP_CACHE_ENTRIES_PER_LINE = 12
"""A line of `_LINE` takes two ways of a uop cache, which have six entries each."""
PAGE_COUNTS = (32, 64, 128, 256, 512)

_NOP8 = ".byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
_LINE = repeat_code(CACHE_LINE_SIZE // 8, _NOP8)
"""Its instructions are so long that the legacy decoders are slower than dispatch."""


def _format_branch_line(padding_size: int) -> str:
    """Return a line with an untaken six-byte branch at the offset 24 + `padding_size`."""
    before = f"{repeat_code(3, _NOP8)}.nops {padding_size}"
    return f"{before}; {{disp32}} jc 1f; .nops {10 - padding_size}{repeat_code(3, _NOP8)}"


def generate_front_end_benchmarks(host_cpu: HostCpu) -> Iterator[Benchmark]:
    for count in LINE_COUNTS:
        yield Benchmark("fetch", "lines", "", repeat_code(count, _LINE), "", count, count)
    count = host_cpu.l2.line_count // 4
    yield Benchmark("fetch", "l2", "", repeat_code(count, _LINE), operation_count=count)

    for case, padding_size in (("inside", 1), ("boundary", 2)):
        lines = repeat_code(32, _format_branch_line(padding_size))
        body = f"clc; .balign {CACHE_LINE_SIZE}{lines}1:"
        yield Benchmark("fetch", "branch", case, body, operation_count=32)

    # Each jump is in the next page, and in the next set of the instruction cache.
    for count in PAGE_COUNTS:
        jump = f"1: {{disp32}} jmp 2f; .org 1b + {PAGE_SIZE + CACHE_LINE_SIZE}, 0xcc; 2:"
        yield Benchmark("fetch", "pages", "", repeat_code(count, jump), "", count, count)
