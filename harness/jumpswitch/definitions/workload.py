"""Workloads: shell commands, patterns that validate their output, and a size for each engine."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from jumpswitch import paths
from jumpswitch.definitions.inheritance import EXTENDS, Table, merge_tables, split_parent
from jumpswitch.definitions.schema import (
    Definition,
    OneOrMany,
    UserPath,
    format_unknown_name,
    read_toml,
)
from jumpswitch.errors import LabError

SizeKey = Literal["model", "kvm", "gem5"]

RUN_MEMORY_MB = 768
"""The set-up's files are stored twice. With under 512 MiB usable, Linux disables huge pages."""

# The default sizes. A workload's operations are either complete runs of its command, or the much
# shorter operations that the tap or the command itself counts.
SIZES_FOR_RUNS = {
    "model": {"batch": 1, "region": 3, "timeout": 300, "memory_mb": RUN_MEMORY_MB},
    "kvm": {
        "batch": 1,
        "region": 10,
        "timeout": 300,
        "memory_mb": RUN_MEMORY_MB,
        "operation_us": 100_000,
    },
}
SIZES_FOR_CALLS = {
    "model": {"batch": 200, "region": 2000},
    "kvm": {"batch": 20_000, "region": 200_000},
}

# The names in call_names[] of images/tap.c.
Call = Literal[
    "fstat", "fsync", "getppid", "kill-0", "kill-usr1", "open", "pread", "pwrite",
    "read", "recv", "select", "send", "sigaction", "stat", "waitpid", "write",
]  # fmt: skip


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {pattern!r}: {error}") from None
    return pattern


def _add_gem5_default(by_size: dict[SizeKey, Any]) -> dict[SizeKey, Any]:
    for size in ("model", "kvm"):
        if size not in by_size:
            raise ValueError(f"there is no value for {size!r}")
    return by_size | {"gem5": by_size.get("gem5", by_size["model"])}


type BySize[Value] = Annotated[dict[SizeKey, Value], AfterValidator(_add_gem5_default)]
Pattern = Annotated[str, AfterValidator(_check_pattern)]
Tables = Mapping[str, dict[str, Any]]
Command = Annotated[str, Field(min_length=1)]
Variables = dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], str]


class Tap(Definition):
    """The settings for counting operations inside one process that spans warm-up and region."""

    calls: OneOrMany[Call] = Field(min_length=1)
    skip: OneOrMany[Call] = ()
    """A process that makes one of these calls is terminated, since that part is not measured."""
    child_status: int = Field(default=0, ge=0, le=255)
    """The expected exit status of each child that a counted `waitpid` returns."""


class WorkloadSize(Definition):
    """The amount of work for one kind of engine."""

    batch: PositiveInt
    """Operations in a round of the warm-up."""
    region: PositiveInt
    """Operations measured; in a time series, in each epoch."""
    timeout: PositiveFloat = 30
    """Host seconds for any one step: boot, set-up, a round or the region."""
    memory_mb: PositiveInt = 256
    budget_ms: PositiveInt | None = None
    """Guest time after which the warm-up, and then the region, start no further run."""
    operation_us: PositiveFloat = 10
    """The expected microseconds per operation, from which `kvm` estimates a run's duration."""
    env: Variables = Field(default_factory=dict)


class Phase(Definition):
    """A range of consecutive epochs in a time series."""

    epochs: BySize[PositiveInt]
    command: Command | None = None
    """Replaces the command of the previous phase."""
    relearn: bool = False


class Workload(Definition):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    label: str
    description: str = ""
    groups: OneOrMany[str] = ()
    files: OneOrMany[UserPath] = ()
    """The user's files and directories, which are added to the image."""
    packages: OneOrMany[str] = ()
    """Debian packages that are added to the image."""
    setup: str = ""
    """Runs first, on the measured CPU, and may start servers in the background."""
    command: Command
    client: bool = False
    """Whether the command is a load generator, which runs on the other CPU."""
    peer: bool = False
    """Whether the set-up starts a network peer on the other CPU, whose work is not counted."""
    parallel: bool = False
    """Whether the set-up and the command run without being pinned to one CPU."""
    tap: Tap | None = None
    """With neither this nor `count`, each run of the command is one operation."""
    count: Pattern | None = None
    """A pattern whose only group is the operation count that the command reports."""
    errors: OneOrMany[Pattern] = ()
    """Patterns of output that fails the cell, regardless of the exit status."""
    restore: bool = False
    """Start each run of a `count` command from the set-up's state, as is done without `count`."""
    fixed_start: bool = False
    """Begin the region at a fixed operation whatever the warm-up's length, as operations differ."""
    nics: bool = False
    """Give the guest two virtio NICs that are connected to each other."""
    env: Variables = Field(default_factory=dict)
    phases: tuple[Phase, ...] = ()
    sizes: BySize[WorkloadSize]

    @property
    def is_series(self) -> bool:
        return bool(self.phases)

    @property
    def has_client(self) -> bool:
        """Whether the vCPUs after the first run work that is not the measured program's."""
        return self.client or self.peer

    @property
    def counts_runs(self) -> bool:
        """Whether each run of the command is one operation."""
        return self.tap is None and self.count is None

    @property
    def aliases(self) -> tuple[str, ...]:
        """The names that select this workload."""
        return (self.name, self.label, *self.groups)

    @model_validator(mode="after")
    def _check_counting(self) -> Self:
        if self.count and re.compile(self.count).groups != 1:
            raise ValueError(f"`count` must have one group, around the number: {self.count!r}")
        if self.parallel and (self.has_client or self.tap):
            raise ValueError(
                f"{self.name} is `parallel`, which excludes `client`, `peer` and `tap`"
            )
        if self.restore and (self.tap or self.is_series):
            raise ValueError(
                f"{self.name} sets `restore`, which needs a command that restarts for each run, "
                "and so excludes `tap` and `phases`"
            )
        if self.is_series and (self.count or self.phases[0].command):
            raise ValueError(
                f"{self.name} has `phases`, which excludes `count` and a `command` in the first "
                "phase: that phase runs the workload's `command`"
            )
        return self


def _resolve_inheritance(keys: Table, origin: Path, table: str, siblings: Tables) -> Table:
    """Return `keys` applied to the file or the sibling table that they extend. Both set-ups run."""
    if EXTENDS not in keys:
        return keys
    parents: dict[str, Path | str] = {
        str(file.relative_to(paths.WORKLOADS).with_suffix("")): file
        for file in paths.WORKLOADS.rglob("*.toml")
    }
    parents |= {name: name for name in siblings}
    parent, keys = split_parent(keys, parents, "workload", origin, table)
    if isinstance(parent, Path):
        inherited = _resolve_inheritance(read_toml(parent), parent, "", {})
        if "files" in inherited:
            inherited["files"] = [parent.parent / name for name in inherited["files"]]
    else:
        other_siblings = {name: sibling for name, sibling in siblings.items() if name != parent}
        inherited = _resolve_inheritance(
            siblings[str(parent)], origin, f"workload.{parent}", other_siblings
        )
    if "setup" in inherited and isinstance(keys.get("setup"), str):
        keys["setup"] = f"{inherited['setup']}\n{keys['setup']}"
    return merge_tables({key: value for key, value in inherited.items() if key != "label"}, keys)


def define_workload(
    name: str, keys: dict[str, Any], origin: Path, table: str = "", siblings: Tables | None = None
) -> Workload:
    """Return the workload that a file, or one `table` of it, defines. It may extend `siblings`."""
    resolved = _resolve_inheritance(
        keys,
        origin,
        table,
        {
            sibling_name: sibling
            for sibling_name, sibling in (siblings or {}).items()
            if sibling_name != name
        },
    )
    sizes = SIZES_FOR_CALLS if resolved.keys() & {"tap", "count"} else SIZES_FOR_RUNS
    data = merge_tables({"name": name, "label": name, "sizes": sizes}, resolved)
    if isinstance(data["sizes"], dict):
        # Each key of gem5's size defaults to the model's.
        data["sizes"] = data["sizes"] | merge_tables(
            {"gem5": data["sizes"]["model"]}, data["sizes"]
        )
    return Workload.parse(data, origin, table)


def read_workload_file(path: Path) -> Workload:
    return define_workload(path.stem, read_toml(path), path)


@cache
def load_builtin_workloads() -> Mapping[str, Workload]:
    return {path.stem: read_workload_file(path) for path in sorted(paths.WORKLOADS.glob("*.toml"))}


def select_workloads(
    names_or_groups: Iterable[str], user_defined: Mapping[str, Workload] = frozendict()
) -> list[Workload]:
    """Return the built-in or `user_defined` workloads in the requested order, each once."""
    available = [*load_builtin_workloads().values(), *user_defined.values()]
    selected: dict[str, Workload] = {}
    for name in names_or_groups:
        matches = {workload.name: workload for workload in available if name in workload.aliases}
        if not matches:
            aliases = {alias for workload in available for alias in workload.aliases}
            raise LabError(format_unknown_name("workload", name, aliases))
        # A user-defined workload named `read` takes precedence over lmbench's, with that label.
        selected |= {name: user_defined[name]} if name in user_defined else matches
    return list(selected.values())
