"""The checks of JumpSwitches."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntFlag
from functools import partial
from pathlib import Path

from jumpswitch import paths
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.engines.model import CPU_WITH_IBPB
from jumpswitch.errors import CellError
from jumpswitch.guest.log_monitor import CONSOLE_LOG
from jumpswitch.kernel.build import build_kernel
from jumpswitch.kernel.source import list_available_sources
from jumpswitch.selftest.guest import TCG_ARGUMENTS, TCG_CPU, SelftestGuest
from jumpswitch.selftest.suite import CheckSuite, NamedChecks, SelftestOptions
from jumpswitch.system import cache
from jumpswitch.system.process import get_cpu_count, run_command

UPSTREAM_SELFTESTS = "tools/testing/selftests"
KSELFTEST = paths.KERNEL_PATCHES / "jumpswitch/files" / UPSTREAM_SELFTESTS / "jumpswitch/repatch.sh"

KEXEC_SYMBOL = "kexec_purgatory"
"""A kernel with CONFIG_KEXEC_FILE defines it."""
CFI_SYMBOLS = ("report_cfi_failure", "lkdtm_CFI_FORWARD_PROTO")
ZEN3_CPU = f"{TCG_CPU},vendor=AuthenticAMD,family=25,model=1"

SHORT_PATCH_COUNT, FULL_PATCH_COUNT = 5_000, 100_000
DEBUG_CHECKS = ("kunit", "torture", "seccomp")
SHORT_CHECKS = (
    *DEBUG_CHECKS,
    *("without-wait", "without-sweep", "no-retpolines"),
    *("targets", "instances", "arena", "shared-host", "cfi"),
)


class Fault(IntFlag):
    """The faults that the torture test can inject, as in kernel/jumpswitch/internal.h."""

    NONE = 0
    WAIT = 1
    SWEEP = 2
    MEMORY = 4


def _build_upstream_programs() -> list[Path]:
    source = list_available_sources()[0]

    def compile_programs(directory: Path) -> None:
        headers = ("arch/x86/include", "tools/include")
        source.unpack_tree(
            directory, UPSTREAM_SELFTESTS, *headers, "tools/scripts", "scripts/subarch.include"
        )
        make = ["make", f"-j{get_cpu_count()}", "-C"]
        for target in (["x86", "all_64"], ["seccomp", "LDFLAGS=-static"]):
            run_command(
                [*make, *target],
                cwd=directory / UPSTREAM_SELFTESTS,
                description="building Linux's selftests",
            )

    tests_directory = (
        cache.get_or_build("selftest", source.version, compile_programs) / UPSTREAM_SELFTESTS
    )
    return [tests_directory / "seccomp/seccomp_bpf", *sorted(tests_directory.glob("x86/*_64"))]


def _run_with_fault(guest: SelftestGuest, fault: Fault, symptoms: str, directory: Path) -> str:
    """Run the torture test with `fault` injected, and expect a failure that matches `symptoms`."""
    try:
        guest.run_script(["torture.sh", FULL_PATCH_COUNT, fault.value], directory)
    except CellError as error:
        console = (directory / CONSOLE_LOG).read_text(errors="replace")
        if symptom := re.search(symptoms, f"{error}\n{console}"):
            return f"caught: {symptom[0]}"
        raise
    raise CellError(
        f"the torture test passed with the fault {fault.name} injected; "
        f"expected a failure that matches {symptoms!r}"
    )


def _run_without_memory(guest: SelftestGuest, directory: Path) -> str:
    summary = guest.run_script(["torture.sh", SHORT_PATCH_COUNT, Fault.MEMORY.value], directory)
    if summary.endswith(" 0 failed allocations"):
        raise CellError(f"expected the injected fault to make allocations fail, got: {summary}")
    return summary


def _compare_with_base(
    guest: SelftestGuest, script: str, get_programs: Callable[[], Sequence[Path]], directory: Path
) -> str:
    """Run a script on `guest` and on base, and compare their `verdict` lines."""
    config = load_configuration("base")
    base = SelftestGuest(build_kernel(config.build), replace(guest.machine, cmdline=config.cmdline))

    def collect_verdicts(target: SelftestGuest, name: str) -> list[str]:
        lines = target.run_script([script], directory / name, get_programs()).splitlines()
        return sorted(line for line in lines if line.startswith("verdict "))

    expected, actual = collect_verdicts(base, "base"), collect_verdicts(guest, "jumpswitch")
    if not expected:
        raise CellError(f"{script} printed no verdict line on base")
    if actual != expected:
        raise CellError("\n".join(difflib.unified_diff(expected, actual, "base", lineterm="")))
    return f"{len(actual)} verdicts, the same as on base"


def _run_linux_selftests(guest: SelftestGuest, directory: Path) -> str:
    """Run Linux's selftests on `tree`, the build closest to base, since they depend on Kconfig."""
    config = load_configuration("tree")
    tree = SelftestGuest(build_kernel(config.build), replace(guest.machine, cmdline=config.cmdline))
    return _compare_with_base(tree, "upstream.sh", _build_upstream_programs, directory)


def _run_kexec(guest: SelftestGuest, directory: Path) -> str:
    return guest.run_script(["kexec.sh"], directory, [guest.kernel.bzimage])


def _create_mitigation_checks(default: SelftestGuest, enabled: SelftestGuest) -> NamedChecks:
    """Yield a check for each mitigation that the kernel has and may select on some CPU.

    `default` boots with the default parameters, and `enabled` with JumpSwitches on.
    """
    unmitigated = default.with_options("spectre_v2=off")
    expect_vulnerable = ["dormant.sh", "spectre_v2", "^Vulnerable"]
    yield "no-retpolines", partial(unmitigated.run_script, expect_vulnerable)
    forced = default.with_options("spectre_v2=on")
    yield "spectre-v2-on", partial(forced.run_script, ["dormant.sh", "spectre_v2", "^Mitigation"])
    if enabled.has_symbol("its_return_thunk"):
        force_its = "indirect_target_selection=force"
        sysfs_state = ["indirect_target_selection", "Aligned"]
        with_its = enabled.with_options(force_its)
        yield "its", partial(with_its.run_script, ["under.sh", *sysfs_state, SHORT_PATCH_COUNT])
        # QEMU ignores the writes to SPEC_CTRL.
        intel_arguments = [*TCG_ARGUMENTS, "-cpu", f"{CPU_WITH_IBPB},spec-ctrl=on"]
        with_ibrs = default.with_options(f"spectre_v2=ibrs {force_its}", intel_arguments)
        yield "its-with-ibrs", partial(with_ibrs.run_script, ["dormant.sh", *sysfs_state])
    if enabled.has_symbol("call_depth_return_thunk"):
        command = ["under.sh", "retbleed", "Stuffing", SHORT_PATCH_COUNT]
        # Linux 7.3 selects stuffing only on Intel's CPUs.
        intel_arguments = [*TCG_ARGUMENTS, "-cpu", f"{TCG_CPU},vendor=GenuineIntel"]
        with_stuffing = enabled.with_options("retbleed=stuff,force", intel_arguments)
        yield "call-depth", partial(with_stuffing.run_script, command)
    if enabled.has_symbol("sched_dynamic_update"):
        non_preemptible = enabled.with_options("preempt=none")
        torture_command = ["torture.sh", SHORT_PATCH_COUNT, Fault.NONE.value]
        yield "preempt-none", partial(non_preemptible.run_script, torture_command)


def _create_return_checks(mitigated: SelftestGuest, patch_count: int) -> NamedChecks:
    requested = mitigated.with_options("jumpswitch.returns=Y")
    guest = requested.with_options(args=[*TCG_ARGUMENTS, "-cpu", ZEN3_CPU])
    yield "returns-kunit", partial(guest.run_script, ["boot.sh"])
    torture_command = ["torture.sh", patch_count, Fault.NONE.value, "returns"]
    yield "returns-torture", partial(guest.run_script, torture_command)
    if guest.has_symbol("klp_enable_patch"):
        yield "returns-tracing", partial(guest.run_script, ["returns.sh"])
    if guest.has_symbol(KEXEC_SYMBOL):
        yield "returns-kexec", partial(_run_kexec, guest)
    without_safe_ret = requested.with_options("spec_rstack_overflow=off")
    yield "returns-off", partial(without_safe_ret.run_script, ["returns-off.sh"])


def _create_checks(default: SelftestGuest, options: SelftestOptions) -> NamedChecks:
    patch_count = SHORT_PATCH_COUNT if options.is_short or options.is_debug else FULL_PATCH_COUNT
    mitigated = default.with_options(
        "jumpswitch=on spectre_v2=retpoline,generic pti=on preempt=full"
    )
    guest = mitigated.with_options("jumpswitch.instances=Y")
    yield "kunit", partial(guest.run_script, ["boot.sh"])
    yield "torture", partial(guest.run_script, ["torture.sh", patch_count, Fault.NONE.value])
    yield "seccomp", partial(_compare_with_base, guest, "verdicts.sh", list)

    # A thread that resumes in a freed stub traps, or oopses in whatever has replaced the stub.
    stale_code_symptoms = r"called the wrong function|RIP: \w+:__jumpswitch_arena|Comm: js_torture"
    yield "without-wait", partial(_run_with_fault, guest, Fault.WAIT, stale_code_symptoms)
    yield "without-sweep", partial(_run_with_fault, guest, Fault.SWEEP, "leads into freed text")
    yield "without-memory", partial(_run_without_memory, guest)
    yield "targets", partial(mitigated.run_script, ["targets.sh"])
    yield "instances", partial(guest.run_script, ["instances.sh"])
    yield "arena", partial(mitigated.run_script, ["arena.sh"])
    if mitigated.has_symbol("housekeeping_enabled"):
        with_isolated_cpu = mitigated.with_options("isolcpus=3")
        yield "shared-host", partial(with_isolated_cpu.run_script, ["shared-host.sh"])
    if all(map(mitigated.has_symbol, CFI_SYMBOLS)):
        yield "cfi", partial(mitigated.run_script, ["cfi.sh"])
    yield "kselftest", partial(mitigated.run_script, ["kselftest.sh"], extra_files=[KSELFTEST])
    if mitigated.has_symbol(KEXEC_SYMBOL):
        yield "kexec", partial(_run_kexec, mitigated)
    if mitigated.has_symbol("jumpswitch_get_unwind_ip"):
        yield from _create_return_checks(mitigated, patch_count)

    search_mode = mitigated.with_options("jumpswitch=search")
    yield "paper-kunit", partial(search_mode.run_script, ["boot.sh"])
    yield "paper-seccomp", partial(_compare_with_base, search_mode, "verdicts.sh", list)
    yield from _create_mitigation_checks(default, guest)

    five_levels = guest.with_options(args=[*TCG_ARGUMENTS, "-cpu", "max"])
    yield "five-level-paging", partial(_compare_with_base, five_levels, "verdicts.sh", list)
    yield "five-level-instances", partial(five_levels.run_script, ["instances.sh"])
    if options.is_default_build:
        yield "linux-selftests", partial(_run_linux_selftests, guest)


SUITE = CheckSuite(
    order=10, create_checks=_create_checks, short_checks=SHORT_CHECKS, debug_checks=DEBUG_CHECKS
)
