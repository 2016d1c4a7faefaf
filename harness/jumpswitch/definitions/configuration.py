"""Configurations: a kernel build, its boot parameters, and the state that a guest must report."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from jumpswitch import paths
from jumpswitch.definitions import patch_sets
from jumpswitch.definitions.inheritance import Table, merge_tables, split_parent
from jumpswitch.definitions.linux_versions import DEFAULT_LINUX, LinuxVersion
from jumpswitch.definitions.schema import (
    Definition,
    OneOrMany,
    UserPath,
    format_unknown_name,
    read_toml,
)
from jumpswitch.definitions.workload import Workload
from jumpswitch.errors import CellError, LabError, UnsupportedError

CONFIGURATION_DIRECTORY = paths.EXPERIMENTS / "configurations"

DEFAULT_BASELINE = "base"
CPUINFO = "/proc/cpuinfo"

# With any of these, a guest may report other mitigations than its parent configuration expects.
MITIGATION_PARAMETERS = {"mitigations", "nopti", "nospectre_v2", "pti", "spectre_v2"}


def _check_names(kind: str, names: tuple[str, ...], valid_names: list[str]) -> tuple[str, ...]:
    for name in names:
        if name not in valid_names:
            raise ValueError(format_unknown_name(kind, name, valid_names))
    return names


Percent = Annotated[float, Field(ge=0, le=100)]


class PibeSettings(Definition):
    """The settings for optimising a kernel with a PGO profile. docs/pibe.md explains each key."""

    train: OneOrMany[str] = Field(default=("lmbench",), min_length=1)
    promote: Percent = 99.9999
    inline: Percent = 99.9999
    caller_limit: PositiveInt = 20_000
    callee_limit: PositiveInt = 3_000


class BuildSpec(Definition):
    """The inputs that determine a kernel binary."""

    compiler: Literal["gcc", "clang"] = "gcc"
    linux: LinuxVersion = DEFAULT_LINUX
    """The version of Debian's source to build, which also selects the hooks of the patch sets."""
    source: UserPath | None = None
    """The user's source tree or tarball, instead of Debian's source."""
    revision: str | None = None
    """A revision of the git repository `source`, instead of its working tree."""
    systems: OneOrMany[str] = ("lab",)
    """Patch sets (directories of kernel-patches/), in the order in which they are applied."""
    patches: OneOrMany[UserPath] = ()
    """The user's diffs, mailboxes, or directories of them, applied after the patch sets."""
    patch_count: NonNegativeInt | None = None
    """Apply only this many of the diffs that `patches` contain, starting with the first."""
    kconfig: OneOrMany[str] = ("lab",)
    """Fragments in kernel-patches/config/. A later one overrides an earlier one."""
    fragments: OneOrMany[UserPath] = ()
    """The user's Kconfig fragments, which are applied last."""
    dotconfig: UserPath | None = None
    """The user's complete .config, instead of the fragments `lab` and `stock`."""
    modules: OneOrMany[str] = ()
    """Modules of `dotconfig` to load at boot, beside the guest's disk and network drivers."""
    padding_seed: int | None = None
    """Relink with padding between the objects, to move code without changing it."""
    bzimage: bool = True
    """Whether to build the compressed kernel too. The engines boot vmlinux."""
    prebuilt: UserPath | None = None
    """A bzImage, a vmlinux or a Debian package. Nothing is compiled."""
    pibe: PibeSettings | None = None

    @property
    def has_initramfs(self) -> bool:
        return bool(self.prebuilt or self.dotconfig)

    @property
    def is_lto(self) -> bool:
        return "lto" in self.kconfig

    @field_validator("systems")
    @classmethod
    def _check_systems(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        directories = (path.parent for path in paths.KERNEL_PATCHES.glob("*/hooks"))
        return _check_names("patch set", names, [directory.name for directory in directories])

    @field_validator("kconfig")
    @classmethod
    def _check_kconfig(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        files = paths.KERNEL_PATCHES.glob("config/*.config")
        return _check_names("fragment", names, [file.stem for file in files])

    @model_validator(mode="before")
    @classmethod
    def _default_to_no_patch_sets(cls, data: Any) -> Any:
        """Default to no patch set for a user's `source`, since the hooks target Debian's source."""
        return {"systems": ()} | data if isinstance(data, dict) and data.get("source") else data

    @model_validator(mode="after")
    def _check_compatible_keys(self) -> Self:
        if self.revision is not None and not self.source:
            raise ValueError(f"revision {self.revision!r} needs a source that is a git repository")
        has_build_inputs = (
            self.source or self.patches or self.fragments or self.padding_seed is not None
        )
        if self.prebuilt and has_build_inputs:
            raise ValueError(
                f"the prebuilt kernel {self.prebuilt} takes no source, patch, fragment or padding"
            )
        if self.prebuilt and self.dotconfig:
            raise ValueError(f"the prebuilt kernel {self.prebuilt} takes no dotconfig")
        if self.modules and not self.dotconfig:
            raise ValueError("modules are loaded only in a kernel that is built from a dotconfig")
        if self.linux != DEFAULT_LINUX:
            ported = {
                patch_set.directory.name for patch_set in patch_sets.list_patch_sets(self.linux)
            }
            if missing := sorted(set(self.systems) - ported):
                raise ValueError(f"{', '.join(missing)} has no hooks for Linux {self.linux}")
        if self.pibe and not (self.is_lto and "pibe" in self.systems):
            raise ValueError(
                "pibe needs a kernel that extends the configuration 'lto'; this one has "
                f"systems = {list(self.systems)} and kconfig = {list(self.kconfig)}"
            )
        return self


def flatten_table(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values of `table` by dotted key. TOML parses an unquoted `a.b` as nested tables."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flatten_table(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(int(value)) if isinstance(value, int) else value


class Configuration(Definition):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    label: str
    description: str = ""
    build: BuildSpec = BuildSpec()
    parameters: dict[str, str] = Field(default_factory=dict)
    """Boot parameters. An empty value gives a flag without `=`."""
    expect: dict[str, str] = Field(default_factory=dict)
    """For each file in the guest, a pattern for the start of its text. A missing file is empty."""
    needs: OneOrMany[str] = ()
    """Words of /proc/cpuinfo, such as flags. If the guest lacks one, the cell is skipped."""
    baseline: str | None = None
    """The configuration that its speedups are relative to, if a run has it. It is inherited."""
    layout_control_for: str | None = None
    """The configuration of which this is a relinked copy, to estimate code-layout noise."""
    reserved: bool = False
    """Whether an experiment file may not redefine this built-in name. It is inherited."""
    trainers: tuple[Workload, ...] = Field(default=(), exclude=True, repr=False)
    """The workloads that `build.pibe.train` names, which an experiment file may define."""

    @field_validator("parameters", mode="before")
    @classmethod
    def _flatten_parameters(cls, table: object) -> object:
        return dict(flatten_table(table)) if isinstance(table, dict) else table

    @field_validator("parameters")
    @classmethod
    def _check_parameters(cls, parameters: dict[str, str]) -> dict[str, str]:
        for key, value in parameters.items():
            if not re.fullmatch(r"\w[\w.-]*", key, re.ASCII):
                raise ValueError(f"{key!r} is not the name of a boot parameter")
            if not re.fullmatch(r"[ !#-~]*", value):
                raise ValueError(
                    f"the value {value!r} of {key} must be ASCII, with no double quote"
                )
        return parameters

    @field_validator("expect")
    @classmethod
    def _check_patterns(cls, expect: dict[str, str]) -> dict[str, str]:
        for path, pattern in expect.items():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(
                    f"{pattern!r}, for {path}, is not a regular expression: {error}"
                ) from None
        return expect

    @property
    def cmdline(self) -> str:
        return " ".join(
            f'{key}="{value}"' if " " in value else f"{key}={value}" if value else key
            for key, value in self.parameters.items()
        )

    @property
    def guest_files(self) -> list[str]:
        """The paths that the guest must read for `check_needs` and `check_guest_files`."""
        return list(dict.fromkeys([*self.expect, *([CPUINFO] if self.needs else [])]))

    def check_needs(self, files: Mapping[str, str]) -> None:
        """Raise UnsupportedError unless the guest's /proc/cpuinfo has every word of `needs`."""
        cpuinfo_words = files.get(CPUINFO, "").split()
        if missing := [word for word in self.needs if word not in cpuinfo_words]:
            raise UnsupportedError(f"the guest's CPU lacks {' and '.join(missing)}")

    def check_guest_files(self, files: Mapping[str, str]) -> None:
        """Raise CellError unless the guest's `files`, by path, match the patterns of `expect`."""
        for path, pattern in self.expect.items():
            text = files.get(path, "").strip()
            if not re.match(pattern, text):
                raise CellError(
                    f"the guest does not run {self.name}: {path} reads {text!r}, not {pattern!r}"
                )


_INHERITED_KEYS = {"build", "parameters", "expect", "needs", "baseline", "reserved"}
_CUMULATIVE_BUILD_KEYS = {"patches", "fragments"}


def _index_by_name_and_label(configs: Mapping[str, Configuration]) -> dict[str, Configuration]:
    return {config.label: config for config in configs.values()} | dict(configs)


def _merge_with_parent(parent: Configuration, keys: Table) -> Table:
    """Return `keys` applied to `parent`. Patches and fragments are appended to the parent's."""
    if isinstance(parameters := keys.get("parameters"), dict):
        keys = keys | {"parameters": dict(flatten_table(parameters))}
    merged = merge_tables(parent.model_dump(include=_INHERITED_KEYS, exclude_unset=True), keys)
    if isinstance(build := keys.get("build"), dict):
        for key in build.keys() & _CUMULATIVE_BUILD_KEYS:
            added = build[key] if isinstance(build[key], list) else [build[key]]
            merged["build"] = merged["build"] | {key: [*getattr(parent.build, key), *added]}
    return merged


def define_configuration(
    name: str,
    keys: Mapping[str, Any],
    origin: Path,
    table: str = "",
    user_defined: Mapping[str, Configuration] = frozendict(),
) -> Configuration:
    """Return the configuration that a user's file, or one `table` of it, describes.

    It may extend a built-in one, or one of `user_defined`. If it overrides a boot parameter of its
    parent, it does not inherit the parent's `expect`.
    """
    parents = _index_by_name_and_label({**load_builtin_configurations(), **user_defined})
    parent, child_keys = split_parent(keys, parents, "configuration", origin, table)
    if "baseline" in child_keys and (baseline := str(child_keys["baseline"])) in parents:
        child_keys["baseline"] = parents[baseline].name
    data = {"name": name, "label": name} | child_keys
    if not parent:
        return Configuration.parse(data, origin, table)
    config = Configuration.parse(_merge_with_parent(parent, data), origin, table)
    changed = {key for key, _ in config.parameters.items() - parent.parameters.items()}
    if changed & (MITIGATION_PARAMETERS | parent.parameters.keys()):
        return config.model_copy(update={"expect": child_keys.get("expect", {})})
    return config


@cache
def load_builtin_configurations() -> Mapping[str, Configuration]:
    files = {path.stem: path for path in sorted(CONFIGURATION_DIRECTORY.glob("*.toml"))}

    @cache
    def load_file(path: Path) -> Configuration:
        parent_path, keys = split_parent(read_toml(path), files, "configuration", path)
        data = {"name": path.stem, "label": path.stem} | keys
        if parent_path:
            data = _merge_with_parent(load_file(parent_path), data)
        return Configuration.parse(data, path)

    return {name: load_file(path) for name, path in files.items()}


def load_configuration(
    name_or_label: str, user_defined: Mapping[str, Configuration] = frozendict()
) -> Configuration:
    """Return a built-in configuration, or one of `user_defined`."""
    configs = {**load_builtin_configurations(), **user_defined}
    if config := _index_by_name_and_label(configs).get(name_or_label):
        return config
    raise LabError(format_unknown_name("configuration", name_or_label, configs))


def resolve_baselines(declared: Mapping[str, str | None]) -> dict[str, str]:
    """Return the baseline of each configuration of a run, from their `baseline` keys in order.

    It is the declared one if the run has it, then DEFAULT_BASELINE, and then the first
    configuration that neither has nor is a baseline. A run's only configuration keeps its declared
    baseline, although the run lacks it.
    """
    if len(declared) == 1:
        return {name: baseline or name for name, baseline in declared.items()}
    resolved = {name: baseline for name, baseline in declared.items() if baseline in declared}
    unrelated_names = (name for name in declared if name not in {*resolved, *resolved.values()})
    default = DEFAULT_BASELINE if DEFAULT_BASELINE in declared else next(unrelated_names, None)
    return {name: resolved.get(name) or default or name for name in declared}
