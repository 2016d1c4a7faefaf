"""Naming and disassembling code."""

import subprocess

import pytest

from jumpswitch.elf.symbols import Symbols, strip_clone_suffix
from jumpswitch.profiling import disassembly, user_code

SOURCE = """
    __attribute__((noinline)) static int hidden(int x) { return 3 * x; }
    int exported(int x) asm("_ZN5outer8exportedEi");
    int exported(int x) { return hidden(x) + 1; }
"""


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("read.isra.0.cold", "read"),
        ("read.llvm.123 [ext4]", "read [ext4]"),
        ("0x10 [libpart.so.6]", "0x10 [libpart.so.6]"),
        ("main.partition [go.part]", "main.partition [go.part]"),
    ],
)
def test_clone_suffix_is_stripped(name, expected):
    assert strip_clone_suffix(name) == expected


def test_stripped_library_has_a_function_for_each_unwind_entry(tmp_path):
    library, text = tmp_path / "lib.so", tmp_path / "notes.txt"
    text.write_text("not a program")
    compile_command = ["gcc", "-O1", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compile_command, input=SOURCE, text=True, check=True)
    addresses = Symbols(library).addresses
    subprocess.run(["strip", library], check=True)
    [program] = {program for program, _ in user_code.index_programs([library, text]).values()}
    # This library's code has equal file offsets and addresses.
    hidden, exported = (
        program.locate_offset(addresses[x] + 1) for x in ("hidden", "_ZN5outer8exportedEi")
    )
    assert (hidden.function, hidden.offset) == (f"{addresses['hidden']:#x} [lib.so]", 1)
    assert (exported.function, exported.offset) == ("outer::exported [lib.so]", 1)


def test_relative_targets_follow_each_instruction_address():
    instructions = [
        (0xFFFFFFFF81000000, bytes.fromhex("e8 fb ff ff fe")),
        (0x2000, bytes.fromhex("74 fe")),
        (0x3000, bytes.fromhex("48 8b 05 10 00 00 00")),
        (0x4000, bytes.fromhex("b8 10 00 00 00")),
        (0x5000, bytes.fromhex("ff 24 c5 10 00 00 00")),
    ]
    assert disassembly.disassemble(instructions, lambda index, target: f"<{index} {target:x}>") == [
        "call <0 ffffffff80000000>",
        "je <1 2000>",
        "mov 0x10(%rip),%rax # <2 3017>",
        "mov $0x10,%eax",
        "jmp *0x10(,%rax,8)",
    ]
