"""The counters' event codes, against perf's tables in Linux's source."""

import csv
import functools
import json
import re

import pytest

from jumpswitch.engines.kvm import counters
from jumpswitch.kernel import source
from jumpswitch.system.process import run_command

TABLES = "tools/perf/pmu-events/arch/x86"
EVENT_NAMES = {
    "GenuineIntel": {
        "returns": "BR_INST_RETIRED.NEAR_RETURN",
        "rsb_misses": "BR_MISP_RETIRED.RET",
        "indirect_misses": "BR_MISP_RETIRED.INDIRECT",
    },
    "AuthenticAMD": {
        "returns": "ex_ret_near_ret",
        "rsb_misses": "ex_ret_near_ret_mispred",
        "indirect_misses": "ex_ret_brn_ind_misp",
    },
}


@pytest.fixture(scope="module")
def tables():
    return source.list_available_sources("6.12")[0].extract_paths([TABLES]) / TABLES


@functools.cache
def read_event_codes(directory):
    documents = (json.loads(path.read_text()) for path in directory.glob("*.json"))
    return {
        event["EventName"]: int(event.get("UMask", "0"), 16) << 8 | int(event["EventCode"], 16)
        for document in documents
        if isinstance(document, list)
        for event in document
        if re.fullmatch("0x[0-9a-fA-F]+", event.get("EventCode", "")) and "Unit" not in event
    }


@functools.cache
def read_cpu_patterns(tables):
    _, *rows = csv.reader((tables / "mapfile.csv").read_text().splitlines())
    return [(row[0].replace("[[:xdigit:]]", "[0-9A-F]"), row[2]) for row in rows]


def find_table(tables, cpu_id):
    """Return the directory for `cpu_id`. As in perf, the first match wins."""
    for pattern, name in read_cpu_patterns(tables):
        if re.fullmatch(f"{pattern}(-[0-9A-F])?", cpu_id):
            return tables / name
    raise AssertionError(f"perf has no table for {cpu_id}")


@pytest.mark.parametrize("vendor", EVENT_NAMES)
def test_raw_events_match_perf_for_every_cpu(tables, vendor):
    checked_tables = set()
    for family, model, stepping in (
        (family, model, stepping)
        for family in range(32)
        for model in range(256)
        for stepping in (4, 7)
    ):
        events = counters.select_events(vendor, family, model)[len(counters.GENERIC_EVENTS) :]
        if events:
            table = find_table(tables, f"{vendor}-{family}-{model:X}-{stepping:X}")
            codes = read_event_codes(table)
            assert {event.metric: (event.type, event.config) for event in events} == {
                metric: (counters.PERF_TYPE_RAW, codes[name])
                for metric, name in EVENT_NAMES[vendor].items()
                if name in codes
            }, table.name
            checked_tables.add(table.name)
    assert checked_tables & {"haswellx", "amdzen3"}


def test_generic_events_match_the_kernel_header():
    names = {
        "cycles": "CPU_CYCLES",
        "instructions": "INSTRUCTIONS",
        "branch_misses": "BRANCH_MISSES",
    }
    constants = {
        **{f"PERF_COUNT_HW_{names[e.metric]}": e.config for e in counters.GENERIC_EVENTS},
        **{name: value for name, value in vars(counters).items() if name.startswith("PERF_TYPE")},
    }
    program = "#include <linux/perf_event.h>\n" + "".join(
        f"static_assert({name} == {value});\n" for name, value in constants.items()
    )
    run_command(["gcc", "-fsyntax-only", "-xc", "-"], description="gcc", stdin=program)
    assert {event.type for event in counters.GENERIC_EVENTS} == {counters.PERF_TYPE_HARDWARE}


def test_unknown_cpu_has_only_generic_events():
    assert counters.select_events("HygonGenuine", 0x18, 0) == counters.GENERIC_EVENTS
