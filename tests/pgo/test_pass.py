"""From counted edges to an optimised binary, on a small program and with the kernel's plugin."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch import paths
from jumpswitch.definitions.configuration import PibeSettings
from jumpswitch.elf.symbols import Symbols
from jumpswitch.pgo import pgo_profile
from jumpswitch.sites import Site
from jumpswitch.system import llvm

pytestmark = pytest.mark.integration

COUNTS = {
    ("dispatch", "indirect", "hot"): 9000,
    ("dispatch", "indirect", "warm"): 900,
    ("dispatch", "indirect", "cold"): 100,
    ("direct", "direct", "helper"): 500,
    ("direct", "direct", "pinned"): 500,
}
INDIRECT = "*"


def list_calls(binary, function):
    """Return the address and callee of each call in `function`, in order."""
    listing = subprocess.check_output(["objdump", f"--disassemble={function}", binary], text=True)
    calls = re.findall(r"^ *(\w+):.*\tcall +(?:\*|\w+ <([\w.]+)(?:@plt)?>)", listing, re.MULTILINE)
    return [(int(address, 16), callee or INDIRECT) for address, callee in calls]


def get_callees(binary, function):
    return {callee for _, callee in list_calls(binary, function)}


def link_program(binary, *options, pgo_profile_path=""):
    source = Path(__file__).with_name("program.c")
    flags = ["-O2", "-g1", "-flto", "-no-pie", "-mno-sse", "-fstack-protector-strong"]
    flags += [f"-fuse-ld={llvm.get_program_name('lld')}", *options]
    command = [llvm.get_program_name("clang"), *flags, source, "-o", binary]
    env = os.environ | {"PIBE_PROFILE": str(pgo_profile_path)}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    library = tmp_path_factory.mktemp("pibe") / "pibe.so"
    makefile = paths.KERNEL_PATCHES / "pibe/files/scripts/pibe/Makefile"
    settings = [
        llvm.MAKE_FLAG,
        f"HOSTCXX={llvm.get_program_name('clang++')}",
        f"pibe-plugin={library}",
    ]
    subprocess.run(["make", "-s", "-f", makefile, *settings], check=True)
    return f"-Wl,--load-pass-plugin={library}"


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    binary = tmp_path_factory.mktemp("pibe") / "baseline"
    link_program(binary).check_returncode()
    return binary


@pytest.fixture
def build_optimised(plugin, baseline, tmp_path):
    def link_with_pgo_profile(counts=COUNTS, **settings):
        symbols, edges = Symbols(baseline), []
        for (caller, via, callee), count in counts.items():
            expected_callee = callee if via == "direct" else INDIRECT
            (call_address,) = (
                address for address, name in list_calls(baseline, caller) if name == expected_callee
            )
            edges.append(Site(0, 0, call_address, "call", via, symbols.addresses[callee], count))
        lines = pgo_profile.format_pgo_profile(
            PibeSettings(**settings), pgo_profile.count_calls(edges, symbols), baseline
        )
        (tmp_path / "profile").write_text("\n".join(lines))
        binary = tmp_path / "optimised"
        link_program(binary, plugin, pgo_profile_path=tmp_path / "profile").check_returncode()
        assert subprocess.check_output(binary) == subprocess.check_output(baseline)
        return binary

    return link_with_pgo_profile


@pytest.mark.parametrize(
    ("budget", "promoted"),
    [(0, []), (90, ["hot"]), (99, ["hot", "warm"]), (100, ["hot", "warm", "cold"])],
)
def test_hottest_targets_are_promoted_within_budget(build_optimised, budget, promoted):
    binary = build_optimised(promote=budget, inline=0)
    assert get_callees(binary, "dispatch") == {*promoted, INDIRECT}
    assert get_callees(binary, "elsewhere") == {INDIRECT}


def test_hottest_callees_are_inlined_within_budget(build_optimised):
    binary = build_optimised(promote=100, inline=85)
    assert get_callees(binary, "dispatch") == {"cold", INDIRECT}
    assert get_callees(binary, "direct") == {"helper", "pinned"}


def test_noinline_function_is_never_inlined(build_optimised):
    binary = build_optimised(promote=100, inline=100)
    assert get_callees(binary, "dispatch") == {INDIRECT}
    assert get_callees(binary, "direct") == {"pinned"}


def test_hot_memset_of_constant_length_is_expanded(build_optimised, baseline):
    assert get_callees(baseline, "clear") == get_callees(build_optimised(), "clear") == {"memset"}
    assert not get_callees(build_optimised({("clear", "direct", "memset"): 1}), "clear")


def test_inlining_into_entry_code_keeps_canary_and_outlines_indirect_calls(
    build_optimised, baseline
):
    assert get_callees(baseline, "entry") == {"system_call"}
    binary = build_optimised({("entry", "direct", "system_call"): 1})
    assert get_callees(binary, "entry") == {"__stack_chk_fail", "entry.indirect"}


@pytest.mark.parametrize(
    ("limit", "remaining_callees"),
    [({"callee_limit": 100}, {"hot", "warm", "cold"}), ({"caller_limit": 450}, {"warm", "cold"})],
)
def test_size_limits_restrict_inlining(build_optimised, limit, remaining_callees):
    assert get_callees(build_optimised(promote=100, inline=100, **limit), "dispatch") == {
        *remaining_callees,
        INDIRECT,
    }


def test_invalid_pgo_profile_fails_link_and_names_its_line(plugin, tmp_path):
    (tmp_path / "profile").write_text("promote 99\ndirect many main 1:1 hot\n")
    result = link_program(tmp_path / "out", plugin, pgo_profile_path=tmp_path / "profile")
    assert result.returncode
    assert "profile:2: this is neither a setting nor a call" in result.stderr


def test_count_calls_excludes_returns_loops_and_local_jumps(baseline):
    symbols = Symbols(baseline)
    hot, warm = symbols.addresses["hot"], symbols.addresses["warm"]
    edges = [
        Site(0, 0, hot + 8, "jump", "return", warm, 1),
        Site(0, 0, hot + 8, "jump", "direct", hot, 1),
        Site(0, 0, hot + 8, "jump", "direct", warm + 4, 1),
        Site(0, 0, hot + 8, "jump", "retpoline", warm, 5),
        Site(0, 1, hot + 8, "jump", "indirect", warm, 2),
    ]
    assert pgo_profile.count_calls(edges, symbols) == {
        pgo_profile.Call("indirect", "hot", hot + 8, "warm"): 7
    }


@given(st.lists(st.lists(st.integers(1, 10**9), min_size=1, max_size=5), min_size=1, max_size=4))
def test_blend_counts_weights_workloads_equally(workloads):
    counters = [
        Counter({(i, j): n for j, n in enumerate(counts)}) for i, counts in enumerate(workloads)
    ]
    blended, largest = pgo_profile.blend_counts(counters), max(map(sum, workloads))
    for counts in counters:
        assert largest - len(counts) < sum(blended[call] for call in counts) <= largest
        assert all(blended[call] >= count for call, count in counts.items())
