"""Check in the guest's sysfs that each mitigation requested by a boot parameter took effect."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jumpswitch.definitions.configuration import CPUINFO
from jumpswitch.errors import CellError

_DIRECTORY = "/sys/devices/system/cpu/vulnerabilities"
_ANY = ""
_ENABLED = r"^Mitigation"
# Disabling TSX or enabling IBRS mitigates some of these, regardless of their parameter.
_DISABLED = r"^(?!Mitigation: (?!TSX disabled|IBRS|Enhanced IBRS))"
_RETPOLINES = r"^Mitigation: (Retpolines|Full generic retpoline)"
_LFENCE = r"^\w+: (LFENCE|Full AMD retpoline)"
_NO_SPECTRE_V2 = r"^(Vulnerable(?!:)|Not affected)"
_NO_PTI = r"(?s)^(?!.*\bpti\b)"


class _Rule(NamedTuple):
    path: str
    patterns: Mapping[str, str]
    """For each value of the parameter, a pattern that the file must contain."""
    is_exhaustive: bool = False
    """Linux ignores any other value without a message. Otherwise it logs those it rejects."""


def _make_rule(
    file: str,
    *enabling_values: str,
    is_exhaustive: bool = False,
    patterns: Mapping[str, str] = frozendict(),
) -> _Rule:
    defaults = dict.fromkeys(enabling_values, _ENABLED) | {"off": _DISABLED, "auto": _ANY}
    return _Rule(f"{_DIRECTORY}/{file}", {**defaults, **patterns}, is_exhaustive)


# From Linux's arch/x86/kernel/cpu/bugs.c and arch/x86/mm/pti.c.
_RULES = {
    "spectre_v2": _Rule(
        f"{_DIRECTORY}/spectre_v2",
        {
            "on": _ENABLED,
            "off": _NO_SPECTRE_V2,
            "retpoline": _RETPOLINES,
            "retpoline,generic": _RETPOLINES,
            "retpoline,lfence": _LFENCE,
            "retpoline,amd": _LFENCE,
            "ibrs": r"^Mitigation: IBRS",
            "eibrs": r"Enhanced|eIBRS",
            "eibrs,lfence": r"(Enhanced|eIBRS).*LFENCE",
            "eibrs,retpoline": r"Enhanced.*Retpolines",
        },
    ),
    "nospectre_v2": _Rule(f"{_DIRECTORY}/spectre_v2", {"": _NO_SPECTRE_V2}),
    "spectre_v2_user": _Rule(
        f"{_DIRECTORY}/spectre_v2",
        dict.fromkeys(("on", "prctl,ibpb", "seccomp,ibpb"), "IBPB: always-on")
        | dict.fromkeys(("prctl", "seccomp"), "IBPB: conditional")
        | {"off": r"^(?!.*IBPB: (always-on|conditional))"},
    ),
    "spectre_bhi": _Rule(
        f"{_DIRECTORY}/spectre_v2",
        dict.fromkeys(("on", "vmexit"), r"BHI: (BHI_DIS_S|SW loop|Retpoline|Vulnerable, KVM)"),
    ),
    "pti": _Rule(CPUINFO, {"on": r"\bpti\b", "off": _NO_PTI, "auto": _ANY}, is_exhaustive=True),
    "nopti": _Rule(CPUINFO, {"": _NO_PTI}),
    "spec_store_bypass_disable": _make_rule("spec_store_bypass", "on", "prctl", "seccomp"),
    "retbleed": _make_rule(
        "retbleed",
        "force",
        patterns={"unret": "untrained return thunk", "ibpb": "IBPB", "stuff": "Stuffing"},
    ),
    "spec_rstack_overflow": _make_rule(
        "spec_rstack_overflow",
        *("microcode", "ibpb", "ibpb-vmexit"),
        # Without new microcode, Linux uses safe RET but reports "Vulnerable".
        patterns={"safe-ret": r"(?i)^\w+: Safe RET"},
    ),
    "indirect_target_selection": _make_rule("indirect_target_selection", "on", "force", "stuff"),
    "tsa": _make_rule("tsa", "on", "user", "vm"),
    "vmscape": _make_rule("vmscape", "ibpb", "force"),
    "mds": _make_rule("mds", "full", "full,nosmt", is_exhaustive=True),
    "tsx_async_abort": _make_rule("tsx_async_abort", "full", "full,nosmt", is_exhaustive=True),
    "mmio_stale_data": _make_rule("mmio_stale_data", "full", "full,nosmt", is_exhaustive=True),
    "reg_file_data_sampling": _make_rule("reg_file_data_sampling", "on", is_exhaustive=True),
    "gather_data_sampling": _make_rule("gather_data_sampling", "force", is_exhaustive=True),
    "srbds": _make_rule("srbds", is_exhaustive=True),
    # PTE inversion cannot be turned off.
    "l1tf": _make_rule(
        "l1tf",
        *("full", "full,force", "flush", "flush,nosmt", "flush,nowarn"),
        is_exhaustive=True,
        patterns={"off": _ANY},
    ),
}


def _list_requests(parameters: Mapping[str, str]) -> Iterator[tuple[str, str, _Rule]]:
    """Yield the parameters that have a rule, except those that a later one turns off."""
    names = list(parameters)
    for index, (name, value) in enumerate(parameters.items()):
        later = names[index + 1 :]
        is_all_off = "mitigations" in later and parameters["mitigations"] == "off"
        if name in _RULES and f"no{name}" not in later and not is_all_off:
            yield name, value, _RULES[name]


def list_status_files(parameters: Mapping[str, str]) -> list[str]:
    """Return the paths that the guest must read for `check_mitigations`."""
    return [rule.path for _, _, rule in _list_requests(parameters)]


def check_mitigations(parameters: Mapping[str, str], files: Mapping[str, str]) -> None:
    """Raise CellError unless the guest's `files`, by path, show what `parameters` request."""
    for name, value, rule in _list_requests(parameters):
        request = f"{name}={value}" if value else name
        if rule.is_exhaustive and value not in rule.patterns:
            raise CellError(f"Linux ignores {request}; it takes {', '.join(sorted(rule.patterns))}")
        text = files.get(rule.path, "").strip()
        if not re.search(rule.patterns.get(value, _ANY), text):
            state = "disagrees" if rule.path == CPUINFO else f"reads {text!r}"
            raise CellError(f"{request} did not take effect: the guest's {rule.path} {state}")
