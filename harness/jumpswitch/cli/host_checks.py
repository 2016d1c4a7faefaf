"""Check the host's dependencies, and suggest a fix for each failed check."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator, Set
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from jumpswitch.definitions.cell import DEFAULT_VCPUS
from jumpswitch.definitions.cpu_profile import DEFAULT_CPU_PROFILE, load_cpu_profile
from jumpswitch.engines.gem5 import binary
from jumpswitch.engines.kvm.placement import plan_placement
from jumpswitch.engines.model import plugin
from jumpswitch.engines.model.machine import ARGUMENTS as MODEL_ARGUMENTS
from jumpswitch.errors import LabError, UnsupportedError
from jumpswitch.kernel import source
from jumpswitch.qemu import get_qemu_version, kvm_probe
from jumpswitch.system import cache, host
from jumpswitch.system.process import find_executable, get_cpu_count, run_command

PROGRAMS = {
    "kernel build": ("gcc", "g++", "make", "flex", "bison", "bc", "lz4", "patch", "perl", "xz"),
    "image build": ("mmdebstrap", "fakechroot", "fakeroot", "mke2fs", "dpkg-deb"),
    "runs": ("setpriv", "zstd", "addr2line"),
}
HEADERS = {"gelf.h": "libelf-dev", "Zydis/Zydis.h": "libzydis-dev"}
MIN_GCC_VERSION = 16
MIN_FREE_GIGABYTES = 6
SETUP_HINT = "`jumpswitch setup` installs what the lab needs"


class CheckResult(NamedTuple):
    state: Literal["ok", "note", "broken"]
    """Only `broken` stops the model from running."""
    subject: str
    text: str


def _run_check(subject: str, check: Callable[..., str], *arguments: object) -> CheckResult:
    try:
        return CheckResult("ok", subject, check(*arguments))
    except LabError as error:
        return CheckResult("broken", subject, str(error))


def _mark_optional(result: CheckResult, consequence: str) -> CheckResult:
    if result.state == "ok":
        return result
    return CheckResult("note", result.subject, f"{consequence}: {result.text}")


def _check_system() -> str:
    if platform.machine() != "x86_64":
        raise LabError(f"the lab builds x86-64 kernels natively, and this is {platform.machine()}")
    return f"{host.describe_system()}; {host.Host().cpu}, {get_cpu_count()} CPUs"


def _check_programs(names: tuple[str, ...]) -> str:
    missing = []
    for name in names:
        try:
            find_executable(name)
        except LabError:
            missing.append(name)
    if missing:
        raise LabError(f"not installed: {', '.join(missing)}. {SETUP_HINT}")
    return ", ".join(names)


def _check_headers() -> str:
    for header, package in HEADERS.items():
        try:
            run_command(
                ["gcc", "-E", "-"], description="preprocessing", stdin=f"#include <{header}>"
            )
        except LabError:
            raise LabError(f"gcc does not find {header}, of {package}. {SETUP_HINT}") from None
    return ", ".join(HEADERS.values())


def _check_plugin() -> str:
    cpu_profile = load_cpu_profile(DEFAULT_CPU_PROFILE)
    with TemporaryDirectory() as directory:
        option = plugin.format_plugin_option(cpu_profile, None, Path(directory))
        plugin.load_plugin(option, MODEL_ARGUMENTS)
    return "QEMU loads its plugin"


def _check_gem5(explicit_path: Path | None) -> str:
    gem5 = binary.find_binary(explicit_path)
    return f"{gem5.version}, {gem5.path}"


def _check_gcc() -> str:
    version = host.get_gcc_version()
    if int(version.partition(".")[0]) < MIN_GCC_VERSION:
        raise LabError(f"the PATH's gcc is {version}, and the lab needs {MIN_GCC_VERSION} or later")
    directory = run_command(
        ["gcc", "-print-file-name=plugin"], description="querying gcc's plugin directory"
    )
    if not Path(directory.strip(), "include/plugin-version.h").exists():
        raise LabError(f"gcc {version} lacks its plugin headers; install them as you did gcc")
    return f"{version}, with plugin headers"


def _check_cache() -> str:
    root = cache.get_root_directory()
    existing = next(directory for directory in (root, *root.parents) if directory.exists())
    if not os.access(existing, os.W_OK):
        raise LabError(f"{existing} is not writable; set JUMPSWITCH_CACHE to another directory")
    free_gigabytes = shutil.disk_usage(existing).free / 1e9
    if free_gigabytes < MIN_FREE_GIGABYTES and not root.exists():
        raise LabError(
            f"{root} has {free_gigabytes:.1f} GB free and needs {MIN_FREE_GIGABYTES}; "
            "free some space, or set JUMPSWITCH_CACHE to another directory"
        )
    is_low = free_gigabytes < MIN_FREE_GIGABYTES
    advice = "; `jumpswitch cache prune` frees more" if is_low else ""
    return f"{root}, {free_gigabytes:.0f} GB free{advice}"


def get_timing_advice(machine: host.Host) -> Iterator[str]:
    """Yield each host setting that makes kvm's times noisier, or unlike the paper's."""
    if machine.has_cpu_flag("hypervisor"):
        yield "this host is itself a virtual machine; bare metal gives steadier times"
    governors = {machine.read_governor(cpu) for cpu in os.sched_getaffinity(0)}
    if other_governors := sorted(governors - {"performance", host.UNKNOWN}):
        fix = "run `cpupower frequency-set -g performance` as root"
        yield f"the governor is {other_governors[0]}; {fix}"
    if machine.turbo == "on":
        yield "turbo is on; turn it off in the firmware, or under /sys/devices/system/cpu"
    if machine.smt == "on":
        yield "SMT is on; write `off` to /sys/devices/system/cpu/smt/control"
    if machine.transparent_hugepages == "never":
        yield "transparent huge pages are off, so a guest's page walks and first touches cost more"
    if not machine.has_cpu_flag("pcid"):
        yield "the CPU has no PCID, so PTI costs more than on the paper's Xeon"


def get_placement_advice(machine: host.Host, allowed_cpus: Set[int]) -> Iterator[str]:
    """Yield each way in which the CPUs in `allowed_cpus` are unsuitable for kvm's vCPUs."""
    try:
        placement = plan_placement(machine, allowed_cpus, DEFAULT_VCPUS)
    except UnsupportedError as error:
        yield str(error)
        return
    if len(placement.cache_domains) > 1:
        yield f"the vCPUs' CPUs {placement.pinned_cpus} share no L3 cache; allow others"
    if not placement.is_exclusive:
        yield "without two cores and a spare CPU, idle vCPUs halt, and wake-up IPIs count as work"


def _check_kvm(get_boot_files: kvm_probe.BootFilesFactory | None) -> Iterator[CheckResult]:
    problem = kvm_probe.get_unsupported_reason() or (
        kvm_probe.boot_probe_guest(get_boot_files, kvm_probe.RETRY_TIMEOUT_SECONDS)
        if get_boot_files
        else kvm_probe.read_cached_result()
    )
    if problem is None:
        yield CheckResult(
            "note", "kvm", "not probed yet; a run does it, or `jumpswitch doctor --probe`"
        )
    elif problem:
        yield CheckResult("note", "kvm", f"{problem}. Runs use the model")
    else:
        yield CheckResult("ok", "kvm", "a probe guest booted")
        machine = host.Host()
        for advice in (
            *get_timing_advice(machine),
            *get_placement_advice(machine, os.sched_getaffinity(0)),
        ):
            yield CheckResult("note", "timing", advice)


def check_host(
    get_boot_files: kvm_probe.BootFilesFactory | None, gem5: Path | None = None
) -> Iterator[CheckResult]:
    """Yield the result of every check. If `get_boot_files` is set, probe KVM again."""
    yield _run_check("host", _check_system)
    yield (cache_result := _run_check("cache", _check_cache))
    for subject, names in PROGRAMS.items():
        yield _run_check(subject, _check_programs, names)
    yield _run_check("libraries", _check_headers)
    yield _run_check("gcc", _check_gcc)
    yield _run_check("kernel source", lambda: str(source.list_available_sources()[0]))
    yield (qemu := _run_check("QEMU", get_qemu_version))
    if qemu.state == "ok":
        if cache_result.state == "ok":
            yield _run_check("model", _check_plugin)
        yield from _check_kvm(get_boot_files)
    yield _mark_optional(_run_check("gem5", _check_gem5, gem5), "only --engine gem5 needs it")
    yield _mark_optional(_run_check("gdb", _check_programs, ("gdb",)), "only shell --gdb needs it")
