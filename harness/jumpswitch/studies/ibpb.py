"""The cost of IBPB control, compared with published measurements."""

from collections.abc import Iterator

import pandas as pd

from jumpswitch.analysis.pairing import SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render import numbers
from jumpswitch.render.table import Entry, Table, format_optional
from jumpswitch.studies.base import Section, Study

BASELINE = "ibpb-off"
PUBLISHED_WORKLOAD = "pingpong"
# Mistry's ping-pong times. He reports one value for a barrier in either direction.
PUBLISHED_MICROSECONDS = {
    "AMD A4-9120C": {BASELINE: 7, "ibpb-both": 91, "ibpb-victim": 55, "ibpb-attacker": 55},
    "Core i3-8130U": {BASELINE: 4, "ibpb-both": 9},
}


def compute_costs(testbed: Testbed) -> pd.DataFrame:
    """Return each sample group's `seconds`, `barriers`, and seconds `added` to BASELINE's."""
    costs = testbed.counters().reindex(columns=[*SAMPLE_GROUP_COLUMNS, "seconds", "barriers"])
    costs = costs[costs["config"].str.startswith("ibpb-") & (costs["params"] == "")]
    baseline_seconds = costs[costs["config"] == BASELINE].set_index("workload")["seconds"]
    added_seconds = costs["seconds"] - costs["workload"].map(baseline_seconds).astype(float)
    return costs.assign(added=added_seconds)


def _build_row(cost: pd.Series) -> list[Entry]:
    published_values = (
        microseconds.get(cost["config"]) if cost["workload"] == PUBLISHED_WORKLOAD else None
        for microseconds in PUBLISHED_MICROSECONDS.values()
    )
    is_slower = cost["config"] != BASELINE and cost["added"] > 0
    return [
        Entry(cost["workload"]),
        Entry(cost["config"]),
        format_optional(cost["barriers"], "{:.2f}".format),
        format_optional(cost["seconds"], numbers.format_duration),
        format_optional(cost["added"] if is_slower else None, numbers.format_duration),
        *(format_optional(value, "{:g} µs".format) for value in published_values),
    ]


def build_tables(testbed: Testbed) -> Iterator[Table]:
    if (costs := compute_costs(testbed)).empty:
        return
    yield Table(
        f"IBPB: barriers and time per operation, {testbed.title}",
        ["workload", "configuration", "barriers", "time", "added", *PUBLISHED_MICROSECONDS],
        [_build_row(cost) for _, cost in costs.iterrows()],
        "An operation is a round trip, or a frame. The last two columns are what Mistry measured.",
        key_column_count=2,
    )


STUDY = Study(
    section=Section("neighbours", "IBPB and XPFO", 30),
    build_tables=lambda testbed, run: build_tables(testbed),
    exclusive_baselines=(BASELINE,),
)
