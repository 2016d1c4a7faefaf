"""Build the kernel under test, and run test scripts on it."""

import functools
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from jumpswitch import paths, qemu
from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.definitions.linux_versions import DEFAULT_LINUX, LinuxVersion, load_linux_versions
from jumpswitch.elf.symbols import Symbols
from jumpswitch.errors import CellError, LabError
from jumpswitch.guest import image
from jumpswitch.kernel import prebuilt
from jumpswitch.kernel.binary import Kernel
from jumpswitch.kernel.build import build_kernel
from jumpswitch.system import cache

# QEMU 7.2 reads the stack for a user-mode `lret` as the supervisor, so SMAP causes an oops.
TCG_CPU = "max,la57=off,smap=off"
TCG_ARGUMENTS = ("-accel", "tcg,thread=multi", "-cpu", TCG_CPU)
TIMEOUT_SECONDS = 3600


def get_build_spec(
    linux: LinuxVersion = DEFAULT_LINUX,
    *,
    debug: bool = False,
    stubs: bool = False,
    cfi: bool = False,
) -> BuildSpec:
    """Return one kernel with every patch set that `linux` supports, so that it is compiled once."""
    patch_sets = ("lab", "jumpswitch")
    selftest_kconfig = load_linux_versions()[linux].selftest_kconfig
    kconfig = ("lab", "jumpswitch", *selftest_kconfig, *["debug"] * debug, *["stubs"] * stubs)
    if cfi:
        kconfig = (*kconfig, "small", "stubs", "cfi")
        return BuildSpec(compiler="clang", linux=linux, systems=patch_sets, kconfig=kconfig)
    if linux != DEFAULT_LINUX:
        return BuildSpec(linux=linux, systems=patch_sets, kconfig=kconfig)
    return BuildSpec(
        systems=(*patch_sets, "ibpb", "xpfo"), kconfig=(*kconfig, "neighbours", "neighbours-test")
    )


def build_test_kernel(
    prebuilt_path: Path | None, linux: str | None, *, debug: bool, stubs: bool, cfi: bool
) -> Kernel:
    """Return the kernel at `prebuilt_path`, or else build the test kernel of version `linux`."""
    if prebuilt_path:
        if linux or debug or stubs or cfi:
            raise LabError(
                "--kernel is tested as it is, and takes no --linux, --debug, --stubs or --cfi"
            )
        kernel = build_kernel(BuildSpec(prebuilt=prebuilt_path))
        if not kernel.bzimage.exists():
            raise LabError(f"{prebuilt_path} is not compressed; give its bzImage")
        if not set(prebuilt.TEST_MODULES) <= {module.stem for module in kernel.modules}:
            raise LabError(
                f"{prebuilt_path} lacks the torture modules: "
                "set CONFIG_JUMPSWITCH_SELFTEST, and install them"
            )
        return kernel
    versions = load_linux_versions()
    *_, newest = versions
    if cfi and linux not in (None, newest):
        raise LabError(f"--cfi builds Linux {newest}, not {linux}")
    if (linux := newest if cfi else linux or DEFAULT_LINUX) not in versions:
        raise LabError(f"unknown version {linux!r}; choose from {', '.join(versions)}")
    return build_kernel(get_build_spec(linux, debug=debug, stubs=stubs, cfi=cfi))


def _find_test_sources(pattern: str) -> list[Path]:
    return sorted(paths.KERNEL_PATCHES.glob(f"*/selftest/{pattern}"))


def _build_test_programs() -> list[Path]:
    def compile_programs(directory: Path) -> None:
        for source in _find_test_sources("*.c"):
            image.compile_program(directory / source.stem, source, "-pthread")

    key = cache.compute_digest(
        _find_test_sources("*.[ch]"), sorted(image.PROGRAM_DIRECTORY.glob("*.h"))
    )
    return sorted(cache.get_or_build("selftest", key, compile_programs).iterdir())


_read_symbols = functools.cache(Symbols)


@dataclass(frozen=True)
class SelftestGuest:
    kernel: Kernel
    machine: qemu.Machine

    def with_options(self, cmdline: str = "", args: Sequence[str] | None = None) -> Self:
        """Return a copy with `cmdline` appended, and with QEMU's arguments replaced by `args`."""
        cmdline = f"{self.machine.cmdline} {cmdline}"
        machine = replace(self.machine, cmdline=cmdline, args=args or self.machine.args)
        return replace(self, machine=machine)

    def has_symbol(self, name: str) -> bool:
        return name in _read_symbols(self.kernel.vmlinux).addresses

    def run_script(
        self, command: Sequence[object], log_directory: Path, extra_files: Sequence[Path] = ()
    ) -> str:
        """Run the script `command` and return its output. Boot the bzImage, so that KASLR is on."""
        files = [
            *_find_test_sources("*.sh"),
            *_build_test_programs(),
            *self.kernel.modules,
            *extra_files,
        ]
        result = qemu.run_script(
            shlex.join(["sh", "-e", *map(str, command)]),
            self.kernel.bzimage,
            image.build_image(),
            log_directory,
            replace(self.machine, initramfs=self.kernel.initramfs),
            files={file.name: file for file in files},
            timeout=TIMEOUT_SECONDS,
        )
        if result.status:
            raise CellError(
                result.output.strip() or f"{command[0]} exited with status {result.status}"
            )
        return result.output.strip()
