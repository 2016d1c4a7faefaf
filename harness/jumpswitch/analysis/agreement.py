"""Compare an estimating engine with a simulator, on the sample groups that both ran for one CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jumpswitch.analysis import names
from jumpswitch.analysis.pairing import CASE_COLUMNS, SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed

METRICS = ("retpolines", "rsb_misses", "instructions", "cycles")
TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class EnginePair:
    simulated: Testbed
    estimated: Testbed

    @property
    def title(self) -> str:
        return f"{self.simulated.engine} beside the {self.estimated.engine}"

    @cached_property
    def counters(self) -> pd.DataFrame:
        """Counts per operation, in columns such as `cycles_simulated` and `cycles_estimated`."""
        simulated, estimated = (
            testbed.counters().reindex(columns=[*SAMPLE_GROUP_COLUMNS, *METRICS])
            for testbed in (self.simulated, self.estimated)
        )
        suffixes = ("_simulated", "_estimated")
        return simulated.merge(estimated, on=SAMPLE_GROUP_COLUMNS, suffixes=suffixes)

    @cached_property
    def retpoline_errors(self) -> pd.DataFrame:
        """Each sample group's `error`, as a fraction of the simulated count on the baseline.

        An effective configuration has almost no retpolines, so its count is no usable divisor.
        """
        simulated = self.simulated.counters().reindex(columns=[*SAMPLE_GROUP_COLUMNS, "retpolines"])
        on_baseline = simulated[simulated["config"] == self.simulated.main_baseline]
        by_case = on_baseline.set_index(CASE_COLUMNS)["retpolines"]
        counters = self.counters
        baseline_counts = [
            by_case.get(
                (workload, params),
                by_case.get((workload, names.strip_jumpswitch_params(params)), np.nan),
            )
            for workload, params in zip(counters["workload"], counters["params"], strict=True)
        ]
        difference = (counters["retpolines_estimated"] - counters["retpolines_simulated"]).abs()
        errors = counters[SAMPLE_GROUP_COLUMNS].assign(
            error=(difference / baseline_counts).mask(difference == 0, 0.0)
        )
        return errors.assign(agrees=errors["error"] <= TOLERANCE).dropna(subset="error")

    @cached_property
    def ranked_pairs(self) -> pd.DataFrame:
        """Pairs of configurations in one case whose simulated cycles differ by over TOLERANCE.

        `simulated` and `estimated` are the slowdown of `config_slow` relative to `config_fast`.
        """
        joined = self.counters.merge(self.counters, on=CASE_COLUMNS, suffixes=("_slow", "_fast"))
        pairs = joined[[*CASE_COLUMNS, "config_slow", "config_fast"]].assign(
            simulated=joined["cycles_simulated_slow"] / joined["cycles_simulated_fast"] - 1,
            estimated=joined["cycles_estimated_slow"] / joined["cycles_estimated_fast"] - 1,
        )
        return pairs.assign(agrees=pairs["estimated"] > 0)[pairs["simulated"] > TOLERANCE].dropna()


def find_engine_pairs(testbeds: Sequence[Testbed]) -> list[EnginePair]:
    """Return each simulated and estimated testbed that share a CPU and a sample group."""
    pairs = (
        EnginePair(simulated, estimated)
        for simulated in testbeds
        for estimated in testbeds
        if (simulated.kind, estimated.kind) == ("simulated", "estimated")
        and simulated.cpu == estimated.cpu
    )
    return [pair for pair in pairs if not pair.counters.empty]
