"""Microbenchmarks of protected and unprotected calls, and of the branch predictors."""

from collections.abc import Iterator, Sequence

from jumpswitch.native.assembly import (
    CACHE_LINE_SIZE,
    TARGET_COUNT,
    Benchmark,
    format_target_address,
    repeat_code,
)

DEFAULT_CHAIN_LENGTH = 32
"""The number of dependent additions, at one cycle per addition."""
CHAIN_LENGTHS = (8, 16, 24, 32, 40, 48, 64, 96)
TARGET_COUNTS = tuple(2**power for power in range(TARGET_COUNT.bit_length()))
RSB_DEPTHS = range(4, 73)
TARGET_BITS = range(1, 9)
HISTORY_FLUSH_JUMP_COUNT = 256
"""More taken branches than the history of any known predictor holds."""
RETPOLINE_SITE_COUNT = 32
INNER_LOOP_COUNT = 8

PATTERNS = ("predictable", "random")
DISPATCH_SHAPES = ("indirect", "retpoline", "inline", "outline", "tree")
CALLS_WITHOUT_SWITCH = {"indirect": "indirect", "retpoline": "retpoline-pause-lfence"}
"""The key in `CALLS` of each dispatch shape that has no JumpSwitch."""

CAPTURE_LOOPS = {
    "pause": "pause; jmp 8b",
    "lfence": "lfence; jmp 8b",
    "empty": "jmp 8b",
    "pause-lfence": "pause; lfence; jmp 8b",
    "ud2": "ud2",
}
"""The code in which a retpoline captures speculation. Linux and GCC use pause-lfence."""


def _format_retpoline(capture: str = "pause-lfence", redirect: str = "mov %rax, (%rsp)") -> str:
    return f"call 9f; 8: {CAPTURE_LOOPS[capture]}; 9: {redirect}; ret; int3"


def _format_thunk(code: str, label: int = 1) -> str:
    return f"\n.balign {CACHE_LINE_SIZE}, 0xcc; {label}: {code}\n"


def _format_thunked_target(thunk: str) -> str:
    """Return a target that returns through `thunk`."""
    body = f"xor ${format_target_address(0)}, %eax; or %eax, %r10d; jmp 2f"
    return _format_thunk(body) + _format_thunk(thunk, 2)


def _format_compare(index: int) -> str:
    # The assembler has a shorter form for %rax, which the kernel does not use.
    return f".byte 0x48, 0x81, 0xf8; .long {format_target_address(index)}\n"


def _format_switch(stub: str = "", masked_count: int = 0) -> tuple[str, str]:
    """Return a JumpSwitch that promotes the first target inline, and its out-of-line code.

    The slow path calls `stub`, or the retpoline if `stub` is empty. The site masks `masked_count`
    arguments, of which the first is the register of the "beside" chain.
    """
    # The loop uses the other argument registers, and a mask takes equally long on any register.
    registers = ("rdi", "rsi", "rbx", "rbp", "r12", "r13")[:masked_count]
    mask = "".join(f"cmovne %rcx, %{register}; " for register in registers)
    guard = f"{_format_compare(0)}jne 4f; {mask and 'mov $0, %ecx; '}{mask}"
    slow_path = f"4: call {3 if stub else 1}f; jmp 5b"
    out_of_line_code = slow_path + _format_thunk(stub, 3) + _format_thunk(_format_retpoline())
    return f"{guard}call {format_target_address(0)}; 5:", out_of_line_code


_SAFE_RET = _format_retpoline("ud2", redirect="lea 8(%rsp), %rsp")


def _format_promoted_return(*, is_masked: bool) -> tuple[str, str]:
    """Return a call whose target returns through a JumpSwitch's stub, and its out-of-line code."""
    registers = ("rax", "rdx", "rbx", "rbp", "r12", "r13", "r14", "r15")
    mask = "cmovne 6f(%rip), %rsp; " + "".join(f"cmovne %rsp, %{name}; " for name in registers)
    stub = f"cmpq $5b, (%rsp); jne 3f; {mask * is_masked}lea 8(%rsp), %rsp; {{disp32}} jmp 5b; int3"
    out_of_line_code = _format_thunked_target(stub) + _format_thunk(_SAFE_RET, 3)
    return "call 1f; 5:", out_of_line_code + _format_thunk(".quad 0", 6)


_IRET = """
    mov %rsp, %rcx
    mov %ss, %esi; push %rsi; push %rcx
    pushfq
    mov %cs, %esi; push %rsi; push %rax
    iretq
"""
# Two NOTs show that the stack is writable, so that a load from it cannot fault and be injected.
_FENCED_REDIRECT = "mov %rax, (%rsp); notq (%rsp); notq (%rsp); lfence"

CALLS = {
    "direct": (f"call {format_target_address(0)}", ""),
    "indirect": ("call *%rax", ""),
    "promoted": _format_switch(),
    **{f"promoted-mask-{count}": _format_switch(masked_count=count) for count in (2, 6)},
    **{
        f"retpoline-{name}": ("call 1f", _format_thunk(_format_retpoline(name)))
        for name in CAPTURE_LOOPS
    },
    "lfence": ("lfence; call *%rax", ""),
    "iret": ("call 1f", _format_thunk(_IRET)),
    "fenced-thunk": ("call 1f", _format_thunk("lfence; jmp *%rax; int3")),
    "fenced-retpoline": ("call 1f", _format_thunk(_format_retpoline(redirect=_FENCED_REDIRECT))),
    "return-thunk": ("call 1f", _format_thunked_target("ret; int3")),
    "return-retpoline": (
        "call 1f",
        _format_thunked_target(_format_retpoline(redirect="lea 8(%rsp), %rsp")),
    ),
    "safe-ret": ("call 1f", _format_thunked_target(_SAFE_RET)),
    "promoted-return": _format_promoted_return(is_masked=False),
    "promoted-return-mask": _format_promoted_return(is_masked=True),
    "fenced-return": ("call 1f", _format_thunked_target("pop %rcx; lfence; jmp *%rcx; int3")),
}
"""The code of the call site and its out-of-line code, by name."""


def _format_chain(case: str, addition_count: int) -> str:
    """Return a chain of `addition_count` dependent additions.

    If `case` is "beside", the chain runs in parallel with the branch, across passes. If it is
    "before", the chain computes the branch's target.
    """
    register = {"alone": None, "beside": "%rdi", "before": "%rax"}[case]
    return repeat_code(addition_count, f"add %rdx, {register}") if register else "\n"


def _create_call_benchmark(
    family: str, name: str, case: str, addition_count: int, size: int = 0
) -> Benchmark:
    site, out_of_line_code = CALLS[name]
    body = f"mov %r9, %rax{_format_chain(case, addition_count)}{site}"
    return Benchmark(family, name, case, body, out_of_line_code, size)


def generate_call_benchmarks() -> Iterator[Benchmark]:
    for name in CALLS:
        for case in ("alone", "beside", "before"):
            yield _create_call_benchmark("call", name, case, DEFAULT_CHAIN_LENGTH)


def generate_overlap_benchmarks() -> Iterator[Benchmark]:
    for name in CALLS_WITHOUT_SWITCH.values():
        for case in ("beside", "before"):
            for addition_count in CHAIN_LENGTHS:
                yield _create_call_benchmark("overlap", name, case, addition_count, addition_count)


def _format_next_choice(pattern: str, choice_count: int) -> str:
    """Move this pass's choice to %rax and load the next, so that no branch waits for a load."""
    load_next = f"inc %r8w; movzbl choices_{pattern}(%r8), %r9d; and ${choice_count - 1}, %r9d"
    return f"mov %r9, %rax; {load_next}\n"


# These have the shapes and the encodings of arch/x86/kernel/jumpswitch/{site,emit}.c.
_JUMP_TO_RETPOLINE = "{disp32} jmp 1f; int3\n"


def _format_case(index: int) -> str:
    return f"{_format_compare(index)}{{disp32}} je {format_target_address(index)}\n"


def _format_tree(indices: Sequence[int]) -> str:
    """Return a search tree. All targets have equal weight, so the root is the middle one."""
    if not indices:
        return _JUMP_TO_RETPOLINE
    middle = (len(indices) - 1) // 2
    root, lower, higher = indices[middle], indices[:middle], indices[middle + 1 :]
    if not lower:
        return _format_case(root) + _format_tree(higher)
    label = 100 + root
    subtrees = f"{_format_tree(higher)}{label}: {_format_tree(lower)}"
    return f"{_format_case(root)}{{disp32}} jb {label}f\n{subtrees}"


def _format_shapes(target_count: int) -> dict[str, tuple[str, str]]:
    outline_targets = range(1, target_count)
    return {
        **{shape: CALLS[call] for shape, call in CALLS_WITHOUT_SWITCH.items()},
        "inline": _format_switch(),
        "outline": _format_switch("".join(map(_format_case, outline_targets)) + _JUMP_TO_RETPOLINE),
        "tree": _format_switch(_format_tree(outline_targets)),
    }


def generate_dispatch_benchmarks() -> Iterator[Benchmark]:
    for pattern in PATTERNS:
        for chain_case in ("alone", "beside"):
            case = f"{pattern}-{chain_case}"
            chain = _format_chain(chain_case, DEFAULT_CHAIN_LENGTH)
            for target_count in TARGET_COUNTS:
                select_target = _format_next_choice(pattern, target_count)
                select_target += f"imul ${CACHE_LINE_SIZE}, %r9d; add $targets, %r9d"
                for name, (site, out_of_line_code) in _format_shapes(target_count).items():
                    body = select_target + chain + site
                    yield Benchmark("dispatch", name, case, body, out_of_line_code, target_count)


def generate_rsb_benchmarks() -> Iterator[Benchmark]:
    """Yield nested calls, of which the outermost return is mispredicted if the RSB overflows.

    In "nest" all levels share one return instruction. That suffices unless the CPU falls back to
    its indirect predictor, which learns the targets from the branch history. So "flush" has jumps
    that displace the history before the returns, and calls from one site or from two in turn.
    """
    for depth in RSB_DEPTHS:
        levels = repeat_code(depth - 1, ".balign 32, 0xcc; 1: call 1f; jmp 2f")
        out_of_line_code = levels + _format_thunk("jmp 2f") + _format_thunk("ret", 2)
        yield Benchmark("rsb", "nest", "", "call 1f", out_of_line_code, depth)

    jumps = repeat_code(HISTORY_FLUSH_JUMP_COUNT, "jmp 2f; .balign 16, 0xcc; 2:")
    for case, site_count in (("one-site", 1), ("two-sites", 2)):
        for depth in RSB_DEPTHS:
            levels = repeat_code(depth - 1, ".balign 32, 0xcc; 1: call 1f; ret")
            out_of_line_code = levels + _format_thunk(f"{jumps}ret")
            body = repeat_code(site_count, "call 1f")
            yield Benchmark("rsb", "flush", case, body, out_of_line_code, depth, site_count)


def generate_retpoline_benchmarks() -> Iterator[Benchmark]:
    """Yield retpolined calls from many sites. The time of a single site has several modes."""
    sites = "".join(
        f"mov ${format_target_address(index)}, %eax; call 1f; .balign 16\n"
        for index in range(RETPOLINE_SITE_COUNT)
    )
    thunk = _format_thunk(_format_retpoline())
    yield Benchmark("core", "retpoline", "", sites, thunk, operation_count=RETPOLINE_SITE_COUNT)


def generate_direction_benchmarks() -> Iterator[Benchmark]:
    """Yield conditional branches that are taken half of the time, and a short inner loop."""
    for pattern in PATTERNS:
        body = f"{_format_next_choice(pattern, 2)}test %eax, %eax; jz 1f; nop; 1:"
        yield Benchmark("core", "condition", pattern, body)
    body = f"mov ${INNER_LOOP_COUNT}, %ecx; .balign 16; 1: dec %ecx; jnz 1b"
    yield Benchmark("core", "condition", "loop", body)


def generate_history_benchmarks() -> Iterator[Benchmark]:
    """Yield calls that alternate between two targets, which only branch history can predict.

    Either the targets differ in one address bit, which the history may not record, or a preceding
    conditional branch correlates with the target.
    """
    for bit in TARGET_BITS:
        body = f"xor ${1 << bit}, %r8; lea 1f(%r8), %rax; call *%rax"
        out_of_line_code = (
            f".balign {2 << max(TARGET_BITS)}; 1: ret; .org 1b + {1 << bit}, 0xcc; ret"
        )
        yield Benchmark("history", "target", "", body, out_of_line_code, bit)
    body = f"mov %r9, %rax; xor $1, %r8; jz 1f; add ${CACHE_LINE_SIZE}, %rax; 1: call *%rax"
    yield Benchmark("history", "condition", "", body)
