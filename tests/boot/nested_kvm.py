"""Run in the emulated host: probe KVM, then measure the cells in DIRECTORY/plan.pickle.

Cell N writes its files and `outcome.json` to DIRECTORY/N. A rebooted host skips finished cells.
"""

import json
import math
import os
import pickle
import shutil
import sys
import time
from pathlib import Path

import emulated_host

from jumpswitch import qemu
from jumpswitch.engines import kvm
from jumpswitch.engines.kvm.counters import PERF_TYPE_SOFTWARE, PerfEvent
from jumpswitch.errors import CellError
from jumpswitch.guest import log_monitor
from jumpswitch.qemu import command_line, kvm_probe
from jumpswitch.qemu.command_line import BASE_CMDLINE

# The emulated CPU has no PMU. The CPU clock counts while a vCPU polls, as cycles do.
SOFTWARE_EVENTS = (
    PerfEvent("cycles", PERF_TYPE_SOFTWARE, 0),
    PerfEvent("context_switches", PERF_TYPE_SOFTWARE, 3),
)
SLOWDOWN = 4
# QEMU writes a console one byte at a time. On 9p, each byte would be a request and an interrupt.
LOG_DIRECTORY = Path("/dev/shm/logs")
# KVM's guests are emulated too, but their CPUID hides that. These flags enable the workaround for
# stale breakpoints in kernel-patches/lab, and KVM's CPUID leaves still follow the Hyper-V ones.
TCG_SIGNATURE_FLAGS = "hv-relaxed,hv-vendor-id=TCGTCGTCGTCG"
# With QEMU 7.2's emulated CPU as the host, a guest's XSAVE sizes disagree, which is a WARNING.
NO_XSAVE = "xsave=off"
# When QEMU emulates SVM, helper_vmrun() leaves an injected interrupt's vector in exception_index.
# A kick of the vCPU then delivers it again, even with interrupts disabled, and the guest may
# deadlock. So keep each boot short, and repeat one that fails. A real defect fails every attempt.
CONSOLE_LEVEL = "loglevel=5"
MAX_ATTEMPTS = 5
# After the probe, skip ACPI and the calibration of timers, as the model does.
FAST_BOOT = "acpi=off tsc=reliable lapic_timer_period=4000000"
# As on a real host, an epoch outlasts the boot, a batch and the region.
LONG_EPOCH = "jumpswitch.epoch_ms=60000"


def retry_on_cell_error(function, *arguments):
    for _ in range(MAX_ATTEMPTS - 1):
        try:
            return function(*arguments)
        except CellError as error:
            print(f"Retrying after: {error}", flush=True)
    return function(*arguments)


def probe_kvm(boot_files):
    timeout = SLOWDOWN * kvm_probe.RETRY_TIMEOUT_SECONDS
    if failure_reason := kvm_probe.boot_probe_guest(lambda: boot_files, timeout):
        raise CellError(failure_reason)


def run_cell(engine, cell, kernel, image, directory):
    shutil.rmtree(LOG_DIRECTORY, ignore_errors=True)
    epoch_parameters = () if cell.workload.is_series else (LONG_EPOCH,)
    command_line.BASE_CMDLINE = (*BASE_CMDLINE, FAST_BOOT, *epoch_parameters)
    start = time.monotonic()
    try:
        outcome = {"samples": retry_on_cell_error(engine.run, cell, kernel, image, LOG_DIRECTORY)}
    except CellError as error:
        outcome = {"error": str(error)}
    print(f"{cell.workload.name} on {cell.config.name}: {time.monotonic() - start:.0f} s")
    shutil.copytree(LOG_DIRECTORY, directory, copy_function=shutil.copyfile, dirs_exist_ok=True)
    (directory / "outcome.json").write_text(json.dumps(outcome))


def main(directory):
    emulated_host.start_second_cpu()
    qemu.KVM_ARGUMENTS += ("-cpu", f"host,{TCG_SIGNATURE_FLAGS},{NO_XSAVE}")
    command_line.VERBOSE_CONSOLE = CONSOLE_LEVEL
    # Emulated, the harness would otherwise use much of a CPU.
    log_monitor.POLL_SECONDS = 1
    os.environ["JUMPSWITCH_CACHE"] = "/dev/shm/cache"
    plan = pickle.loads((directory / "plan.pickle").read_bytes())
    image, cells = plan["image"], plan["cells"]
    if reason := kvm_probe.get_unsupported_reason():
        sys.exit(reason)
    if plan["probes"]:
        retry_on_cell_error(probe_kvm, (cells[0][1].vmlinux, image))

    engine = kvm.KvmEngine("model", SLOWDOWN, SOFTWARE_EVENTS, max_steal_share=math.inf)
    (directory / "settings.json").write_text(json.dumps(engine.describe()))
    for index, (cell, kernel) in enumerate(cells):
        if not (directory / str(index) / "outcome.json").exists():
            run_cell(engine, cell, kernel, image, directory / str(index))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
