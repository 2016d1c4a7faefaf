"""Run Kbuild, Linux's build system, in one build tree."""

import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jumpswitch.definitions.patch_sets import PatchSet
from jumpswitch.errors import BuildError, LabError
from jumpswitch.kernel import build_progress, kconfig, modules, padding
from jumpswitch.system import cache
from jumpswitch.system.process import get_cpu_count, run_command

# These make the build reproducible.
PINNED_VARIABLES = (
    "KBUILD_BUILD_USER=jumpswitch",
    "KBUILD_BUILD_HOST=lab",
    "KBUILD_BUILD_VERSION=1",
    "KBUILD_BUILD_TIMESTAMP=Thu Jan  1 00:00:00 UTC 1970",
)
# A kernel developer's shell may set these, which would change the build or its location.
UNSET_VARIABLES = (
    *("ARCH", "CROSS_COMPILE", "KBUILD_EXTMOD", "KBUILD_OUTPUT", "KCONFIG_CONFIG"),
    *("KCPPFLAGS", "LLVM", "LOCALVERSION", "MAKEFLAGS", "PIBE_PROFILE"),
)

# Each command's shell expands `pwd`, so Kbuild sees unchanged flags in a copy of the tree.
RELATIVE_PATHS = "-fdebug-prefix-map=`pwd`=."

# Linux 6.1 keeps the assembler's ELF note of the ISA, which misaligns the PVH note that QEMU reads.
NO_ISA_NOTE = "-Wa,-mx86-used-note=no"
# Compiles the same code 10% faster. An error in a macro then names only the line that expands it.
NO_MACRO_TRACKING = "-ftrack-macro-expansion=0"

# GCC 15 made C23 the default, in which `bool` is a keyword. Before Linux 6.14, the boot, real-mode,
# decompressor and EFI stub directories replace KCFLAGS and set no -std, as do some host tools.
# A directory's -std comes later on the command line, and so overrides this one.
DEFAULT_DIALECT = ("CC=gcc -std=gnu11", "HOSTCC=gcc -std=gnu11")

# With any of these options, the final link reads vmlinux.o instead of the archive of objects.
PRELINK_OPTIONS = {"CONFIG_X86_KERNEL_IBT", "CONFIG_LTO_CLANG"}

# The files that objcopy splits vmlinux into, in order. This is part of each kernel's cache key.
SPLIT = {
    "vmlinux.debug": ("--only-keep-debug",),
    "vmlinux": ("--strip-debug", "--add-gnu-debuglink=vmlinux.debug"),
}

PGO_PROFILE_FILE = "pibe.profile"
REQUESTED_CONFIG_FILE = "requested.config"

ERROR_PATTERN = re.compile(r"\b(?:error|Error):|undefined reference|multiple definition|^ERROR: ")
MAX_ERRORS_SHOWN = 3


def get_make_flags(
    patch_sets: Sequence[PatchSet], options: Mapping[str, str], *, is_gcc: bool
) -> list[str]:
    """Return KCFLAGS and KAFLAGS. Every kernel has line tables, for which -g1 is sufficient."""
    plugin_sources = [
        path
        for patch_set in patch_sets
        for path in patch_set.directory.glob("files/scripts/gcc-plugins/*")
    ]
    compiler_flags, assembler_flags = f"-g1 {RELATIVE_PATHS}", f"-g {RELATIVE_PATHS}"
    if is_gcc:
        compiler_flags += f" {NO_ISA_NOTE} {NO_MACRO_TRACKING}"
        assembler_flags += f" {NO_ISA_NOTE}"
    if plugin_sources and options.get("CONFIG_GCC_PLUGINS") == "y":
        # Kbuild recompiles an object when its flags change, but not when a plugin does.
        compiler_flags += f" -DPLUGIN_DIGEST_{cache.compute_digest(sorted(plugin_sources))}"
    return [f"KCFLAGS={compiler_flags}", f"KAFLAGS={assembler_flags}"]


def extract_errors(log: str) -> list[str]:
    """Return the first errors in a build's `log`, each with the source line that it quotes."""
    lines = log.splitlines()
    quotes_by_error: dict[str, list[str]] = {}
    for index, line in enumerate(lines):
        if ERROR_PATTERN.search(line):
            quotes = [x for x in lines[index + 1 : index + 2] if re.match(r" *\d+ \| ", x)]
            quotes_by_error.setdefault(line, quotes)
    if errors := list(quotes_by_error)[:MAX_ERRORS_SHOWN]:
        return [line for error in errors for line in (error, *quotes_by_error[error])]
    messages = [line for line in lines if not re.match(r"make.*\] Error \d+$", line)]
    return messages[-MAX_ERRORS_SHOWN:]


def _format_request(options: Mapping[str, str], defaulted_names: Collection[str]) -> str:
    comments = "".join(f"# {name} takes its default\n" for name in sorted(defaulted_names))
    return comments + kconfig.format_options(options)


@dataclass(frozen=True)
class Kbuild:
    path: Path
    flags: Sequence[str]
    was_up_to_date: bool = False
    """Whether its objects matched its files and its .config when the tree was locked."""

    def run_make(self, *arguments: str) -> None:
        """Run make in the tree, and write its output to `.log`."""
        unset = [f"--unset={name}" for name in UNSET_VARIABLES]
        # Without --no-print-directory, Linux 6.5 starts a sub-make, which ignores --old-file.
        options = ["--silent", "--no-print-directory", f"--jobs={get_cpu_count()}"]
        command = ["make", *options, *PINNED_VARIABLES, *self.flags, *arguments]
        logged_command = ["env", *unset, "sh", "-c", 'exec "$@" >.log 2>&1', "sh", *command]
        try:
            run_command(logged_command, cwd=self.path, description="make")
        except LabError:
            log = self.path / ".log"
            lines = ["the kernel does not build:", *extract_errors(log.read_text(errors="replace"))]
            raise BuildError("\n  ".join(lines), log) from None

    def generate_config(
        self, options: Mapping[str, str], defaulted_names: Collection[str], *, is_complete: bool
    ) -> str:
        """Write and return a .config that disables all but `options` and `defaulted_names`.

        The options in `defaulted_names` take their Kconfig defaults. If `options` `is_complete`,
        so does every option that it lacks, as in `make olddefconfig`.
        """
        config = self.path / ".config"
        (self.path / REQUESTED_CONFIG_FILE).write_text(_format_request(options, defaulted_names))
        target = "alldefconfig" if is_complete else "allnoconfig"
        self.run_make(f"KCONFIG_ALLCONFIG={REQUESTED_CONFIG_FILE}", target)
        if defaulted_names:
            values = kconfig.parse_fragments([config.read_text()])
            explicit = {name: values[name] for name in values if name not in defaulted_names}
            config.write_text(kconfig.format_options(explicit))
            self.run_make("olddefconfig")
        return config.read_text()

    def read_reusable_config(
        self, options: Mapping[str, str], defaulted_names: Collection[str]
    ) -> str | None:
        """Return .config if the tree was compiled after `generate_config` with these arguments."""
        request, expected = (
            self.path / REQUESTED_CONFIG_FILE,
            _format_request(options, defaulted_names),
        )
        is_reusable = self.was_up_to_date and request.read_text() == expected
        return (self.path / ".config").read_text() if is_reusable else None

    def read_enabled_options(self) -> set[str]:
        options = kconfig.parse_fragments([(self.path / ".config").read_text()])
        return {name for name, value in options.items() if value in ("y", "m")}

    def compile_kernel(self, skipped_directories: Sequence[str] = ()) -> None:
        """Build the modules and vmlinux.

        If there are `skipped_directories`, they and the generated headers must be up to date.
        """
        # A build that was killed may not have removed its padding from the archive.
        (self.path / padding.ARCHIVE).unlink(missing_ok=True)
        enabled_options = self.read_enabled_options()
        targets = ["vmlinux", *(["modules"] if "CONFIG_MODULES" in enabled_options else [])]
        # Sub-makes do not inherit --old-file, so it becomes part of their command.
        sub_make = " ".join(["make", *(f"--old-file={name}" for name in skipped_directories)])
        options = ["--old-file=prepare", f"MAKE={sub_make}"] if skipped_directories else []
        with build_progress.log_progress(self.path, enabled_options):
            self.run_make(*options, *targets)

    def relink_vmlinux(self, padding_seed: int | None, pgo_profile: Path | None = None) -> None:
        """Relink a compiled tree, skipping make's slow check of every object's dependencies."""
        stale_files = ["vmlinux", "vmlinux.unstripped"]
        current_targets = [".", "prepare", "scripts", padding.ARCHIVE, "modpost"]
        if self.read_enabled_options() & PRELINK_OPTIONS:
            stale_files.append("vmlinux.o")
        else:
            current_targets.append("vmlinux_o")
        for name in stale_files:
            (self.path / name).unlink(missing_ok=True)
        options = [f"--old-file={name}" for name in current_targets]
        if pgo_profile:
            # Copy it to the tree: make cannot handle spaces or special characters in PIBE_PROFILE.
            shutil.copy(pgo_profile, self.path / PGO_PROFILE_FILE)
            options.append(f"PIBE_PROFILE={PGO_PROFILE_FILE}")
        with padding.insert_padding(self.path, padding_seed):
            self.run_make(*options, "vmlinux")

    def build_bzimage(self, directory: Path) -> None:
        """Compress the current vmlinux, and copy the bzImage to `directory`."""
        self.run_make("--old-file=vmlinux", "bzImage")
        shutil.copy(self.path / "arch/x86/boot/bzImage", directory)

    def list_modules(self) -> dict[str, Path]:
        """Return the loadable modules that were built, by name."""
        if "CONFIG_MODULES" not in self.read_enabled_options():
            return {}
        # Since Linux 6.2, modules.order lists .o files instead of .ko files.
        return {
            modules.get_module_name(name): (self.path / name).with_suffix(".ko")
            for name in (self.path / "modules.order").read_text().split()
        }

    def list_builtin_modules(self) -> set[str]:
        """Return the names of the modules that are part of vmlinux."""
        return set(
            map(modules.get_module_name, (self.path / "modules.builtin").read_text().split())
        )

    def copy_outputs(self, directory: Path) -> None:
        """Copy vmlinux to `directory`, with line tables in a file that no guest loads."""
        shutil.copy(self.path / "include/config/kernel.release", directory)
        shutil.copy(self.path / ".config", directory / "config")
        for name, options in SPLIT.items():
            # Only the bzImage needs the relocations.
            command = ["objcopy", "--remove-relocations=*", *options]
            run_command(
                [*command, self.path / "vmlinux", name], cwd=directory, description="objcopy"
            )
