"""Microbenchmarks of the pipeline and of memory, which calibrate the model's remaining costs."""

from collections.abc import Iterator

from jumpswitch.native.assembly import (
    CACHE_LINE_SIZE,
    PAGE_SIZE,
    Benchmark,
    PointerRing,
    repeat_code,
)
from jumpswitch.native.host_cpu import HostCpu

COPY_SIZES = (256, 4096)
"""In bytes."""
JUMP_CHAINS = {"near": (16, CACHE_LINE_SIZE), "slow": (2048, 16), "cold": (1 << 15, 8)}
"""Jump count and spacing, to fit the first-level BTB, to exceed it, and to exceed any BTB."""
DE_BRUIJN = (0, 0, 1, 0, 2, 0, 3, 1, 1, 2, 1, 3, 2, 2, 3, 3)
"""Address bits 2 and 3 of successive targets. Any two consecutive values determine the next."""
WARM_UP_TRAVERSALS = 2
PAGE_COUNTS = {"tlb": 256, "walk": 4608}
"""Page counts that exceed any first-level TLB but fit the second level, and that exceed both."""
L3_SIZE_FACTORS = (2, 4, 8)
"""Working sets, as multiples of the size of L2."""
CHAIN_MULTIPLY_COUNT = 30
DEPENDENT_COUNTS = range(16, 200, 8)

# It takes 32 bytes, and its branch is not at their end, so that it always hits the uop cache.
_MIX = """
    .balign 32; mov (%r8), %rax; mov 16(%r8), %rcx; add %rax, %rcx; mov %rcx, {offset}(%rsi)
    cmp %rax, %r11; je 1f; lea 8(%rax), %rdi; and $7, %ecx; mov %rdi, %r9; 1:
"""
_MIX_SLOTS = 8
"""The issue slots of `_MIX`. The compare fuses with its branch."""

_REPEATED_INSTRUCTIONS = {
    "forward": "mov %rax, scratch(%rdx); mov scratch(%rdx), %rax",
    "forward-byte": "mov %al, scratch(%rdx); movzbl scratch(%rdx), %eax",
    "blocked-load": "mov %al, scratch(%rdx); mov scratch(%rdx), %rax",
    "float": "addsd %xmm1, %xmm0",
    "locked": "lock addq $1, scratch",
    "divide": "xor %edx, %edx; or $0x7fffffff, %eax; div %r9d",
    "rdtsc": "rdtsc",
}


def generate_instruction_benchmarks() -> Iterator[Benchmark]:
    for name, code in _REPEATED_INSTRUCTIONS.items():
        yield Benchmark("core", name, "", repeat_code(16, code), operation_count=16)
    mix = f"mov $scratch + {PAGE_SIZE // 2}, %esi"
    mix += "".join(_MIX.format(offset=8 + 8 * (index % 15)) for index in range(32))
    # Zen 3 speeds up on this loop for milliseconds, from a rate that depends on earlier code.
    slot_count = 32 * _MIX_SLOTS + 5
    yield Benchmark(
        "core", "mix", "", mix, operation_count=slot_count, ring=PointerRing(1), warm_passes=50_000
    )
    destination = f"$scratch + {PAGE_SIZE + PAGE_SIZE // 2}"
    for size in COPY_SIZES:
        copy = f"mov $scratch, %esi; mov {destination}, %edi; mov ${size}, %ecx"
        yield Benchmark("core", "copy", "", f"{copy}; rep movsb", size=size)


def generate_scheduler_benchmarks() -> Iterator[Benchmark]:
    """Yield a slow chain, and additions that wait for it. Passes overlap until those stall."""
    chain = "xor %eax, %eax" + repeat_code(CHAIN_MULTIPLY_COUNT, "imul %eax, %eax")
    yield Benchmark("scheduler", "serial", "", repeat_code(CHAIN_MULTIPLY_COUNT, "imul %eax, %eax"))
    for count in DEPENDENT_COUNTS:
        body = chain + repeat_code(count, "lea 1(%rax), %rdi")
        yield Benchmark("scheduler", "dependents", "", body, size=count)


def generate_jump_benchmarks() -> Iterator[Benchmark]:
    for case, (count, distance) in JUMP_CHAINS.items():
        chain = repeat_code(count, f"jmp 1f; .balign {distance}, 0xcc; 1:")
        yield Benchmark("core", "jump", case, chain, operation_count=count + 1)

    addresses = [
        f"3b + {CACHE_LINE_SIZE * index + 4 * low_bits}" for index, low_bits in enumerate(DE_BRUIJN)
    ]
    targets = "".join(f".org {address}, 0xcc; {{disp32}} jmp 2b\n" for address in addresses)
    table = f".balign {CACHE_LINE_SIZE}; 1: .long {', '.join(addresses)}"
    out_of_line_code = f".balign {CACHE_LINE_SIZE}, 0xcc; 3: {targets}{table}"
    body = f"inc %r8; and ${len(addresses) - 1}, %r8; mov 1f(, %r8, 4), %eax; jmp *%rax; 2:"
    yield Benchmark("core", "jump", "indirect", body, out_of_line_code)


def generate_memory_benchmarks(host_cpu: HostCpu) -> Iterator[Benchmark]:
    """Yield pointer chases, in which a load returns the address of the next load."""
    l3_page_count = L3_SIZE_FACTORS[-1] * host_cpu.l2.line_count * CACHE_LINE_SIZE // PAGE_SIZE
    rings = {
        ("l1", ""): PointerRing(host_cpu.dcache.line_count // 4),
        ("l2", ""): PointerRing(host_cpu.l2.line_count // 4),
        # Lines at one page offset overflow their sets of L2, but are too few to leave L3. The
        # baseline has as many pages, and so as many TLB misses.
        ("l3", "conflicting"): PointerRing(l3_page_count, PAGE_SIZE),
        ("l3", "baseline"): PointerRing(l3_page_count, PAGE_SIZE + CACHE_LINE_SIZE),
        **{
            ("large", str(factor)): PointerRing(factor * host_cpu.l2.line_count)
            for factor in L3_SIZE_FACTORS
        },
    }
    for name, page_count in PAGE_COUNTS.items():
        # The same number of lines, so that only the number of pages differs.
        rings[name, "packed"] = PointerRing(page_count)
        rings[name, "spread"] = PointerRing(page_count, PAGE_SIZE + CACHE_LINE_SIZE)
    load_chain = repeat_code(8, "mov (%r8), %r8")
    for (name, case), ring in rings.items():
        warm_passes = WARM_UP_TRAVERSALS * ring.line_count // 8
        yield Benchmark(
            "memory", name, case, load_chain, operation_count=8, ring=ring, warm_passes=warm_passes
        )
    flush_chain = repeat_code(8, "mov (%r8), %rax; clflush (%r8); mov %rax, %r8")
    ring = PointerRing(host_cpu.l2.line_count // 4)
    warm_passes = ring.line_count // 8
    yield Benchmark("memory", "dram", "", flush_chain, "", 0, 8, ring, warm_passes)
