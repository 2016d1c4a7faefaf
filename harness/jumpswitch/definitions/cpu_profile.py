"""CPU profiles: the structure sizes and cycle costs that parameterise the model."""

import platform
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from jumpswitch import paths
from jumpswitch.definitions.inheritance import split_parent
from jumpswitch.definitions.schema import Definition, format_unknown_name, read_toml
from jumpswitch.errors import LabError
from jumpswitch.system.cache import get_root_directory

CPU_PROFILE_DIRECTORY = paths.QEMU_MODEL / "profiles"
DEFAULT_CPU_PROFILE = "haswell"
HOST_CPU_PROFILE = "host"
"""The CPU profile that `jumpswitch native` measures."""
CPU_PARAMETER_PREFIX = "cpu."
"""The prefix of a cell's parameters that override a key of the CPU profile."""

DESCRIPTIVE_KEYS = frozenset({"name", "description"})
"""Keys that describe a CPU profile, and affect no result."""
GEM5_ONLY_KEYS = frozenset({"predictor"})
"""Keys that the model does not implement."""
GUEST_CPU_KEYS = frozenset({"guest_vendor", "guest_family", "guest_model"})
"""Keys that set what CPUID reports to the model's guest, and so which mitigations Linux selects."""


def _check_power_of_two(number: int) -> int:
    if number.bit_count() != 1:
        raise ValueError(f"{number} is not a power of two")
    return number


# These limits are within those of qemu-model/lib/cpu_profile.c.
Size = Annotated[int, Field(ge=1, le=65536)]
Ways = Annotated[int, Field(ge=1, le=64)]
Sets = Annotated[Size, AfterValidator(_check_power_of_two)]
TableEntries = Annotated[int, Field(ge=4, le=65536)]
Cycles = Annotated[float, Field(ge=0, le=1e6)]


class CpuProfile(Definition):
    """docs/model.md explains each key. Those with a default may be missing from older files."""

    name: str
    description: str
    frequency_ghz: float = Field(gt=0, allow_inf_nan=False)

    guest_vendor: Literal["GenuineIntel", "AuthenticAMD"] = "GenuineIntel"
    guest_family: int = Field(default=6, ge=6, le=0xFF)
    guest_model: int = Field(default=60, ge=0, le=0xFF)

    btb_sets: Sets
    btb_ways: Ways
    fast_btb_entries: Size
    rsb_entries: Size
    rsb_fallback: bool
    history_length: int = Field(ge=1, le=255)
    history_target_mask: int = Field(ge=0, le=0xFFFF)
    recent_targets: int = Field(ge=0, le=4)
    history_of_all_branches: bool
    direction_entries: TableEntries
    indirect_entries: TableEntries
    predictor: Literal["tournament", "bimode", "ltage", "tage-sc-l"] = "ltage"
    rob_entries: Size
    scheduler_entries: Size
    fetch_width: Ways
    uop_cache_entries: Size = 1536
    decode_bytes: Annotated[Ways, AfterValidator(_check_power_of_two)] = 16
    decode_width: Ways = 4
    one_complex_decoder: bool = True
    jcc_erratum: bool = False
    alu_ports: Ways
    branch_ports: Ways
    load_ports: Ways
    store_ports: Ways
    icache_sets: Sets
    icache_ways: Ways
    dcache_sets: Sets
    dcache_ways: Ways
    l2_sets: Sets
    l2_ways: Ways
    l3_kib: Size = 32768
    tlb_entries: Size
    itlb_entries: int = Field(default=0, ge=0, le=0xFFFF)
    l2_tlb_entries: Size

    instruction_cycles: Cycles
    taken_branch_cycles: Cycles
    call_cycles: Cycles
    slow_branch_cycles: Cycles
    indirect_cycles: Cycles
    override_cycles: Cycles = 0
    mispredict_cycles: Cycles
    return_mispredict_cycles: Cycles
    redirect_cycles: Cycles
    load_cycles: Cycles
    forward_cycles: Cycles
    slow_forward_cycles: Cycles
    blocked_load_cycles: Cycles
    divide_cycles: Cycles
    float_cycles: Cycles
    microcode_cycles: Cycles
    icache_miss_cycles: Cycles
    icache_fill_cycles: Cycles = 4
    dcache_miss_cycles: Cycles
    l2_miss_cycles: Cycles
    l3_miss_cycles: Cycles = 150
    tlb_miss_cycles: Cycles
    itlb_restart_cycles: Cycles = 0
    page_walk_cycles: Cycles
    syscall_cycles: Cycles
    sysret_cycles: Cycles
    interrupt_cycles: Cycles
    iret_cycles: Cycles
    cr3_write_cycles: Cycles
    cr3_assumes_pcid: bool
    invlpg_cycles: Cycles
    shootdown_cycles: Cycles
    ibpb_cycles: Cycles
    fence_cycles: Cycles
    atomic_cycles: Cycles
    rep_start_cycles: Cycles
    rep_byte_cycles: Cycles

    def apply_overrides(self, params: Iterable[tuple[str, str]]) -> Self:
        """Return a copy with those of `params` applied that are named `cpu.KEY`."""
        overrides = {
            key.removeprefix(CPU_PARAMETER_PREFIX): text
            for key, text in params
            if key.startswith(CPU_PARAMETER_PREFIX)
        }
        if descriptive_keys := sorted(overrides.keys() & DESCRIPTIVE_KEYS):
            raise LabError(
                f"{CPU_PARAMETER_PREFIX}{descriptive_keys[0]} only describes a CPU profile, "
                "and cannot be set"
            )
        return self.replace_keys(overrides, Path(f"CPU profile {self.name}"))

    def replace_keys(self, overrides: Mapping[str, Any], origin: Path) -> Self:
        """Return a validated copy with `overrides` applied.

        `return_mispredict_cycles` changes by as much as `mispredict_cycles`, unless it is
        overridden too.
        """
        updated = self.parse(self.model_dump() | dict(overrides), origin)
        if "return_mispredict_cycles" in overrides:
            return updated
        penalty = self.return_mispredict_cycles + (
            updated.mispredict_cycles - self.mispredict_cycles
        )
        return updated.model_copy(update={"return_mispredict_cycles": max(penalty, 0.0)})

    def convert_to_seconds(self, cycles: int) -> float:
        return cycles / (self.frequency_ghz * 1e9)


def _list_builtin_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CPU_PROFILE_DIRECTORY.glob("*.toml"))}


def _load_file(name: str, path: Path) -> CpuProfile:
    """Return the CPU profile in `path`, merged with the built-in one that it extends."""
    parent, keys = split_parent(read_toml(path), _list_builtin_files(), "CPU profile", path)
    keys["name"] = name
    if not parent:
        return CpuProfile.parse(keys, path)
    description = {"description": f"{parent.stem}, changed"}
    return _load_file(parent.stem, parent).replace_keys(description | keys, path)


@cache
def load_builtin_cpu_profiles() -> Mapping[str, CpuProfile]:
    return {name: _load_file(name, path) for name, path in _list_builtin_files().items()}


def get_host_profile_path() -> Path:
    """Return this host's CPU profile path, named for the host since hosts may share a cache."""
    return get_root_directory() / "profiles" / f"{platform.node()}.toml"


def list_cpu_profile_names() -> list[str]:
    """Return the built-in names, and the host's if `jumpswitch native` has measured it."""
    return [*load_builtin_cpu_profiles(), *[HOST_CPU_PROFILE] * get_host_profile_path().exists()]


def load_cpu_profile(name: str) -> CpuProfile:
    """Return the CPU profile `name`: a built-in name, `host`, or the path of a TOML file."""
    if name in load_builtin_cpu_profiles():
        return load_builtin_cpu_profiles()[name]
    if name == HOST_CPU_PROFILE:
        if not get_host_profile_path().exists():
            raise LabError("this host has no CPU profile yet; run `jumpswitch native` first")
        return _load_file(HOST_CPU_PROFILE, get_host_profile_path())
    if name.lower().endswith(".toml") or "/" in name:
        # The suffix distinguishes the name from a built-in one. The leading characters are
        # stripped so that a spreadsheet does not evaluate it as a formula.
        path = Path(name).expanduser()
        return _load_file(f"{path.stem.lstrip('=+-@')}.toml", path)
    raise LabError(
        format_unknown_name("CPU profile", name, [*load_builtin_cpu_profiles(), HOST_CPU_PROFILE])
    )


def check_cpu_override(key: str, value: str) -> None:
    """Raise LabError if `key`, with or without its `cpu.` prefix, cannot be set to `value`."""
    load_cpu_profile(DEFAULT_CPU_PROFILE).apply_overrides(
        [(CPU_PARAMETER_PREFIX + key.removeprefix(CPU_PARAMETER_PREFIX), value)]
    )
