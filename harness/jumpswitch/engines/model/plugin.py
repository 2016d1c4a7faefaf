"""Build the model's QEMU plugin, and format the option that loads it."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jumpswitch import paths, qemu
from jumpswitch.definitions.cpu_profile import (
    DESCRIPTIVE_KEYS,
    GEM5_ONLY_KEYS,
    GUEST_CPU_KEYS,
    CpuProfile,
)
from jumpswitch.elf.symbols import Symbols
from jumpswitch.errors import LabError
from jumpswitch.qemu import get_qemu_version
from jumpswitch.sites import INSTANCE_PAGE
from jumpswitch.system import cache
from jumpswitch.system.process import run_command

LIBRARY_DIRECTORY, PLUGIN_DIRECTORY = paths.QEMU_MODEL / "lib", paths.QEMU_MODEL / "plugin"

CFLAGS = ("-std=gnu23", "-O2", "-g", "-Wall", "-Wextra", "-Werror")
# LTO folds the library's fast path into the callback that runs for every block.
# Vectorised, that path reads pairs of words that it has just stored one by one, and stalls.
SPEED_FLAGS = ("-flto", "-fno-tree-vectorize")
PLUGIN_FLAGS = (*SPEED_FLAGS, "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,now")
LIBRARIES = ("-lZydis",)

MAX_CPU_PROFILES = 8
"""As in options.h."""

QEMU_RELEASES = ("7.2", "10.0", "10.1", "11.1")
"""The plugin uses QEMU's internals, which may change in any release: see qemu.h."""


def compute_source_digest() -> str:
    return cache.compute_digest(LIBRARY_DIRECTORY, PLUGIN_DIRECTORY, CFLAGS, PLUGIN_FLAGS)


@functools.cache
def get_qemu_define() -> str:
    """Return the compiler flag that tells qemu.h the installed QEMU's major version."""
    version = get_qemu_version()
    if not version.startswith(tuple(f"{release}." for release in QEMU_RELEASES)):
        raise LabError(
            f"the model needs QEMU {', '.join(QEMU_RELEASES[:-1])} or {QEMU_RELEASES[-1]}, "
            f"not {version}"
        )
    return f"-DQEMU_MAJOR={version.partition('.')[0]}"


@functools.cache
def _compute_cache_key() -> str:
    gcc_version = run_command(["gcc", "--version"], description="querying gcc's version")
    return cache.compute_digest(compute_source_digest(), gcc_version, get_qemu_define())


def compile_plugin(sources: Sequence[Path], target: Path) -> None:
    includes = ("-I", LIBRARY_DIRECTORY, "-I", PLUGIN_DIRECTORY)
    flags = (*CFLAGS, *PLUGIN_FLAGS, get_qemu_define(), *includes)
    run_command(
        ["gcc", *flags, *sources, *LIBRARIES, "-o", target],
        description=f"building the QEMU plugin {target.name}",
    )


def build_plugin() -> Path:
    def compile_model(directory: Path) -> None:
        sources = sorted([*LIBRARY_DIRECTORY.glob("*.c"), *PLUGIN_DIRECTORY.glob("*.c")])
        compile_plugin(sources, directory / "model.so")

    return cache.get_or_build("plugin", _compute_cache_key(), compile_model) / "model.so"


def load_plugin(option: str, arguments: Sequence[str]) -> None:
    """Start QEMU with `arguments` and the plugin `option`, and quit before any instruction.

    Raise LabError with QEMU's message if the plugin does not load or cannot initialize a vCPU.
    """
    paused = ("-nodefaults", "-no-user-config", "-display", "none", "-S", "-monitor", "stdio")
    run_command(
        [qemu.PROGRAM, *paused, *arguments, "-plugin", option],
        description="loading the model's plugin into QEMU",
        stdin="quit\n",
    )


@functools.lru_cache(maxsize=16)
def read_symbol_addresses(vmlinux: Path) -> Mapping[str, int]:
    return Symbols(vmlinux).addresses


@functools.cache
def _format_address_options(vmlinux: Path) -> tuple[str, ...]:
    """Return the options that locate the stubs, and the handler that reveals the KASLR offset."""
    addresses = read_symbol_addresses(vmlinux)
    options = []
    if gate := addresses.get("asm_exc_divide_error") or addresses.get("divide_error"):
        options.append(f"gate={gate:x}")
    if "__jumpswitch_text_start" in addresses:
        text = range(addresses["__jumpswitch_text_start"], addresses["__jumpswitch_text_end"])
        options += (f"stubs={stubs.start:x}-{stubs.stop:x}" for stubs in (text, INSTANCE_PAGE))
    return tuple(options)


def _format_cpu_options(cpu_profile: CpuProfile) -> Iterator[str]:
    unused_keys = {*DESCRIPTIVE_KEYS, *GEM5_ONLY_KEYS, *GUEST_CPU_KEYS, "frequency_ghz"}
    settings = cpu_profile.model_dump(exclude=unused_keys)
    return (f"{key}={float(value)}" for key, value in settings.items())


def format_machine_options(cpu_profile: CpuProfile, directory: Path) -> str:
    """Return the options that simulate `cpu_profile`, and write its tables to `directory`."""
    return ",".join([f"out={qemu.escape_option(directory)}", *_format_cpu_options(cpu_profile)])


def format_plugin_option(
    cpu_profile: CpuProfile, vmlinux: Path | None, directory: Path, also: Sequence[CpuProfile] = ()
) -> str:
    """Return the value of QEMU's -plugin option. The plugin writes its tables to `directory`.

    Each CPU profile in `also` gets a separate table of counts, for vCPU 0.
    """
    options = [
        f"file={qemu.escape_option(build_plugin())}",
        *(_format_address_options(vmlinux) if vmlinux else ()),
        format_machine_options(cpu_profile, directory),
    ]
    for replayed in also:
        options += [f"also={qemu.escape_option(replayed.name)}", *_format_cpu_options(replayed)]
    return ",".join(options)
