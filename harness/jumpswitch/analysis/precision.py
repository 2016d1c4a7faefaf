"""Decide which sample groups need another repetition to reach a run's precision."""

from collections.abc import Iterator

import numpy as np

from jumpswitch.analysis.testbed import Testbed

DEFAULT_PRECISION_BY_SUITE = frozendict(lmbench=0.003)
DEFAULT_PRECISION = 0.005
"""The half-width of a speedup's interval at which no repetition is added."""

type SampleGroup = tuple[str, str, str]
"""A workload, its parameters and a configuration."""


def list_imprecise_pairs(
    testbed: Testbed, precision: float | None
) -> Iterator[tuple[SampleGroup, SampleGroup, int]]:
    """Yield each sample group whose speedup is too wide, its baseline's, and their pair count.

    Only the width counts: repeating until a verdict is conclusive would cause false verdicts. The
    noise floor is ignored, since repetitions do not reduce it.
    """
    rows = testbed.speedups
    rows = rows[~rows["workload"].isin(testbed.time_series["workload"])]
    goals = precision or rows["suite"].map(DEFAULT_PRECISION_BY_SUITE.get).fillna(DEFAULT_PRECISION)
    half_widths = (1 + rows["speedup"]) * np.expm1(rows["half_width"])
    for row in rows[half_widths > goals].to_dict("records"):
        yield (
            (row["workload"], row["params"], row["config"]),
            (row["workload"], row["base_params"], row["baseline"]),
            row["repetitions"],
        )
