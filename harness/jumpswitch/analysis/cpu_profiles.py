"""Speedups under the additional CPU profiles on which the model replayed a cell."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from jumpswitch.analysis.pairing import CELL_COLUMNS, SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.store import REPLAYED


def build_replay_testbeds(testbed: Testbed, samples: pd.DataFrame) -> list[Testbed]:
    """Return `testbed` and one testbed for each replayed CPU, all limited to the replayed cells.

    The list is empty if `samples` has no replay of `testbed`.
    """
    replays = samples[(samples["metric"] == REPLAYED) & (samples["engine"] == testbed.engine)]
    originals = testbed.samples[testbed.samples["metric"].isin(["ops", "seconds"])]
    originals = originals.merge(replays[CELL_COLUMNS].drop_duplicates())
    if originals.empty:
        return []
    ops = originals[originals["metric"] == "ops"]
    samples_by_cpu = {testbed.cpu: originals} | {
        str(cpu): pd.concat([ops, rows.assign(metric="seconds")], ignore_index=True)
        for cpu, rows in replays.groupby("cpu")
    }
    return [replace(testbed, cpu=cpu, samples=rows) for cpu, rows in samples_by_cpu.items()]


def compute_speedup_ranges(testbeds: Sequence[Testbed]) -> pd.DataFrame:
    """Return each sample group's `minimum` and `maximum` speedup over `testbeds`.

    `changes_sign` is true for a significant gain on one CPU and a significant loss on another.
    """
    rows = pd.concat(testbed.speedups for testbed in testbeds)
    significant = rows["speedup"].mask(rows["noise"], 0)
    groups = rows.assign(gain=significant > 0, loss=significant < 0).groupby(
        SAMPLE_GROUP_COLUMNS, sort=False, as_index=False
    )
    ranges = groups.agg(
        minimum=("speedup", "min"),
        maximum=("speedup", "max"),
        gain=("gain", "any"),
        loss=("loss", "any"),
    )
    return ranges.assign(changes_sign=ranges.pop("gain") & ranges.pop("loss"))
