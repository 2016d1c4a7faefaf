"""Recognising faults, rejected parameters and inactive mitigations in what a guest reports."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.errors import CellError
from jumpswitch.guest import boot_parameters, kernel_log, mitigations
from jumpswitch.kernel.binary import Kernel

PREFIXES = ["", "[    1.250000] ", "[  101.250000][  T42] "]
NORMAL_BOOT_LOG = """\
Kernel command line: mds=off spectre_v2=off pti=on ignore_loglevel
Unknown kernel command line parameters "spectre_v2=off pti=on", will be passed to user space.
Spectre V2 : off selected on command line.
Spectre V2 : WARNING: LFENCE mitigation is not recommended for this CPU, data leaks possible!
RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable to RETBleed attacks
MMIO Stale Data: Unknown: No mitigations
Performance Events: unsupported p6 CPU model 60 no PMU driver, software events only.
[Firmware Bug]: TSC doesn't count with P0 frequency!
rcu: \tRCU CPU stall warnings timeout set to 60 (rcu_cpu_stall_timeout).
traps: crash[71] general protection fault ip:401000 sp:7ffc error:0
Memory cgroup out of memory: Killed process 80 (stress-ng)
"""


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize(
    "message",
    [
        "WARNING: CPU: 0 PID: 71 at drivers/char/mem.c:516 read_zero+0x9c/0xb0",
        "WARNING: drivers/char/mem.c:516 at read_zero+0x9c/0xb0, CPU#0: dd/71",
        "WARNING: possible circular locking dependency detected",
        "BUG: scheduling while atomic: dd/71/0x00000200",
        "BUG kmalloc-64 (Not tainted): Redzone overwritten",
        "BUG: workqueue lockup - pool cpus=0 node=0 flags=0x0 nice=0 stuck for 31s!",
        "watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [dd:71]",
        "NMI watchdog: Watchdog detected hard LOCKUP on cpu 1",
        "rcu: INFO: rcu_sched self-detected stall on CPU",
        "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:",
        "INFO: task dd:71 blocked for more than 120 seconds.",
        "UBSAN: shift-out-of-bounds in fs/read_write.c:470:9",
    ],
)
def test_fault_is_quoted(prefix, message):
    console = f"{NORMAL_BOOT_LOG}{prefix}{message}\r\nCall Trace:\r\n"
    assert kernel_log.find_fault(console) == f"the guest's kernel logged: {message}"


def test_oom_kill_names_the_memory_option():
    fault = kernel_log.find_fault("Out of memory: Killed process 71 (dd) total-vm:4kB\n")
    assert "--memory" in fault and "Killed process 71 (dd)" in fault


def test_ordinary_boot_messages_are_no_fault_and_no_rejection():
    parameters = {"mds": "off", "spectre_v2": "off", "pti": "on", "ignore_loglevel": ""}
    parameters |= {"mitigations": "off", "model": "60", "smt": "no"}
    assert kernel_log.find_fault(NORMAL_BOOT_LOG) is None
    assert kernel_log.find_rejection(NORMAL_BOOT_LOG, parameters) is None


@given(st.text(), st.dictionaries(st.text(min_size=1), st.text(), max_size=3))
def test_rejection_quotes_a_line_of_the_log(noise, parameters):
    console = f"{noise}\nIgnoring unknown option"
    if rejection := kernel_log.find_rejection(console, parameters):
        assert rejection[0] in parameters and rejection[1] in console
    assert kernel_log.find_rejection(console, {}) is None


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("spectre_v2=of", "Spectre V2 : unknown option (of). Switching to AUTO select"),
        ("spectre_v2=ibrs", "Spectre V2 : ibrs selected but CPU doesn't have IBRS."),
        ("sysctl.vm.swapiness=1", "Failed to set sysctl parameter 'vm.swapiness=1': not found"),
        ("jumpswitch.slots=100", "Booting kernel: `100' invalid for parameter `jumpswitch.slots'"),
        ("mitigations=of", "Unsupported mitigations=of, system may still be vulnerable"),
        ("retbleed=yes", "RETBleed: Ignoring unknown retbleed option (yes)."),
        ("pci=nomsi,nox", "PCI: Unknown option `nox'"),
        ("idle=pol", "Malformed early option 'idle'"),
        ("preempt=ful", "Dynamic Preempt: unsupported mode: ful"),
        ("transparent_hugepage=yes", "transparent_hugepage= cannot parse, ignored"),
        ("smt=no", 'Unknown kernel command line parameters "smt=no", will be passed to user space'),
    ],
)
def test_rejected_parameter_is_quoted(tmp_path, parameter, message):
    name, _, value = parameter.partition("=")
    (tmp_path / "vmlinux").write_bytes(b"\0smt=\0")
    cell = Cell(load_configuration("base"), None, 1, ((name, value),))
    with pytest.raises(CellError) as error:
        boot_parameters.check_accepted(cell, Kernel(tmp_path), f"{NORMAL_BOOT_LOG}{message}\n")
    assert str(error.value) == f"the kernel rejected the boot parameter {parameter}: {message}"


def test_swept_parameter_may_be_unknown_to_one_of_the_kernels(tmp_path):
    (tmp_path / "vmlinux").write_bytes(b"\0")
    console = 'Unknown kernel command line parameters "xpfo=best", will be passed to user space.'
    stock = load_configuration("stock")
    swept = Cell(stock, None, 1, (("xpfo", "best"),))
    boot_parameters.check_accepted(swept, Kernel(tmp_path), console)
    configured = Cell(stock.model_copy(update={"parameters": {"xpfo": "best"}}), None, 1)
    with pytest.raises(CellError, match="xpfo=best"):
        boot_parameters.check_accepted(configured, Kernel(tmp_path), console)


def check_mitigations(cmdline, status):
    parameters = dict(word.partition("=")[::2] for word in cmdline.split())
    files = dict.fromkeys(mitigations.list_status_files(parameters), status)
    mitigations.check_mitigations(parameters, files)


@pytest.mark.parametrize(
    ("cmdline", "active", "inactive"),
    [
        ("spectre_v2=ibrs", "Mitigation: IBRS; IBPB: conditional", "Mitigation: Retpolines"),
        ("spectre_v2=off", "Vulnerable; STIBP: disabled", "Vulnerable: LFENCE"),
        ("spectre_v2_user=on", "Mitigation: Retpolines; IBPB: always-on", "Mitigation: Retpolines"),
        ("pti=on", "flags : fpu pti avx", "flags : fpu avx"),
        ("pti=on nopti", "model : 60\nflags : fpu avx", "model : 60\nflags : fpu pti avx"),
        ("retbleed=ibpb", "Mitigation: IBPB", "Not affected"),
        ("spec_rstack_overflow=safe-ret", "Vulnerable: Safe RET, no microcode", "Mitigation: IBPB"),
        ("mds=full", "Mitigation: Clear CPU buffers", "Vulnerable: Clear CPU buffers attempted"),
        ("mds=off", "Vulnerable; SMT Host state unknown", "Mitigation: Clear CPU buffers"),
        ("spec_store_bypass_disable=on", "Mitigation: Speculative Store Bypass", "Vulnerable"),
        ("mitigations=off spectre_v2=retpoline", "Mitigation: Retpolines", "Vulnerable"),
    ],
)
def test_requested_mitigation_is_checked_in_the_guest(cmdline, active, inactive):
    check_mitigations(cmdline, active)
    with pytest.raises(CellError, match="did not take effect"):
        check_mitigations(cmdline, inactive)


def test_later_mitigations_off_withdraws_the_request():
    assert mitigations.list_status_files({"spectre_v2": "retpoline", "mitigations": "off"}) == []


@pytest.mark.parametrize("cmdline", ["pti=of", "mds=on", "l1tf=yes", "mmio_stale_data"])
def test_silently_ignored_value_is_rejected(cmdline):
    with pytest.raises(CellError, match=f"Linux ignores {cmdline}; it takes .*off"):
        check_mitigations(cmdline, "Mitigation")
