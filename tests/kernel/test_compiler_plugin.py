"""The sites that the GCC plugin emits, read back with binutils."""

import re
import subprocess
from pathlib import Path

import pytest

from jumpswitch import paths
from jumpswitch.kernel.source import list_available_sources
from jumpswitch.sites import slow_paths

pytestmark = pytest.mark.integration

PLUGIN = paths.KERNEL_PATCHES / "jumpswitch/files/scripts/gcc-plugins/jumpswitch_plugin.c"
PASS_HEADER = "scripts/gcc-plugins/gcc-generate-rtl-pass.h"
KERNEL_FLAGS = "-O2 -g -fno-PIE -mindirect-branch=thunk-extern -mindirect-branch-register"

SOURCE = """
struct pair { long a, b; };
void report(void) __attribute__((cold));

long none(long (*f)(void)) { return f() + 1; }
long two(long (*f)(void *, int)) { return f(0, 1) + 1; }
long wide(long (*f)(struct pair, __int128)) { return f((struct pair){1, 2}, 3) + 1; }
long seven(long (*f)(int, int, int, int, int, int, int)) { return f(1, 2, 3, 4, 5, 6, 7) + 1; }
long microsoft(long (__attribute__((ms_abi)) *f)(int, int, int)) { return f(1, 2, 3) + 1; }

int split(int (*hot)(int), int (*cold)(int *), int x)
{
    int result = hot(x);
    if (result < 0) {
        report();
        result = cold(&x);
        report();
    }
    return result + x;
}
"""


def run_tool(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def object_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugin")
    includes = [
        Path(run_tool("gcc", "-print-file-name=plugin").strip()) / "include",
        (list_available_sources()[0].extract_paths([PASS_HEADER]) / PASS_HEADER).parent,
    ]
    plugin, output = directory / "jumpswitch_plugin.so", directory / "sites.o"
    flags = ["-shared", "-fPIC", "-fno-rtti", '-DPLUGIN_VERSION="test"']
    run_tool("g++", *flags, *(f"-I{path}" for path in includes), PLUGIN, "-o", plugin)
    flags = [*KERNEL_FLAGS.split(), f"-fplugin={plugin}"]
    run_tool("gcc", *flags, "-c", "-xc", "-", "-o", output, input=SOURCE)
    return output


def disassemble_function(object_file, function):
    """Return the address and the text of each instruction."""
    listing = run_tool("objdump", "--no-show-raw-insn", f"--disassemble={function}", object_file)
    lines = re.findall(r"^ +([0-9a-f]+):\t(.*)", listing, re.MULTILINE)
    return [(int(address, 16), " ".join(text.split())) for address, text in lines]


def find_calls(object_file, function):
    instructions = disassemble_function(object_file, function)
    return [address for address, text in instructions if text.startswith("call")]


@pytest.mark.parametrize(
    ("function", "expected_registers"),
    [
        ("none", ""),
        ("two", "rdi rsi"),
        ("wide", "rdi rsi rdx rcx"),
        ("seven", "rdi rsi rdx rcx r8 r9"),
        ("microsoft", "rdx rcx r8"),
    ],
)
def test_site_clears_each_argument_register(object_file, function, expected_registers):
    code = "; ".join(text for _, text in disassemble_function(object_file, function))
    [mask] = re.findall(r"cmp \$0x0,%\w+; jne [^;]*; (.*?)call", code)
    moves = [f"cmovne %r11,%{register}; " for register in expected_registers.split()]
    assert mask == "".join(["mov $0x0,%r11d; ", *moves] if moves else [])


@pytest.mark.parametrize("function", ["split", "split.cold"])
def test_slow_path_is_in_the_symbol_of_its_site(object_file, function):
    instructions = disassemble_function(object_file, function)
    [slow_path] = [int(text.split()[1], 16) for _, text in instructions if text.startswith("jne")]
    assert dict(instructions)[slow_path].startswith("call")


def test_slow_path_has_the_frame_and_line_of_its_call(object_file):
    call, slow_path = find_calls(object_file, "split")
    start = disassemble_function(object_file, "split")[0][0]
    frames = run_tool("readelf", "--debug-dump=frames-interp", object_file)
    frame = next(entry for entry in frames.split("\n\n") if f"pc={start:016x}" in entry)
    rows = re.findall(r"^([0-9a-f]{16}) (\S+)", frame, re.MULTILINE)

    def get_frame_address(address):
        return [rule for location, rule in rows if int(location, 16) <= address][-1]

    assert get_frame_address(slow_path) == get_frame_address(call) != "rsp+8"
    lines = run_tool("addr2line", "-e", object_file, "-j", ".text", hex(call), hex(slow_path))
    assert len(set(lines.splitlines())) == 1


@pytest.mark.parametrize("function", ["none", "seven"])
def test_slow_path_is_mapped_to_its_call(object_file, tmp_path, function):
    run_tool("objcopy", "-Obinary", "--only-section=.text", object_file, tmp_path / "text")
    call, slow_path = find_calls(object_file, function)
    assert slow_paths.find_call_offset((tmp_path / "text").read_bytes(), slow_path) == call
