"""Average the profiles of a run's cells per operation, and compare them between configurations.

Only the model records profiles. They cover the scope `total`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jumpswitch.analysis import intervals, pairing
from jumpswitch.analysis.engine_names import format_engine_option
from jumpswitch.analysis.names import strip_jumpswitch_params
from jumpswitch.analysis.testbed import Testbed, split
from jumpswitch.engines import get_engine_specs
from jumpswitch.errors import LabError
from jumpswitch.profiling import cell_profile
from jumpswitch.profiling.cell_profile import METRICS, Array, Functions, Stacks
from jumpswitch.store import Run
from jumpswitch.store.cell_results import CellKey

__all__ = ["CaseProfile", "load_profiles"]

type Stack = tuple[str, ...]
"""The functions of a call stack, the outermost first."""


class ProfiledCell(NamedTuple):
    directory: Path
    op_count: int


type ProfiledCells = Mapping[int, ProfiledCell]
"""By repetition."""
type CellsByCase = dict[tuple[str, str], dict[str, dict[int, ProfiledCell]]]


@dataclass(frozen=True, eq=False)
class CaseProfile:
    """The profiles of one workload, with one set of swept parameters."""

    workload: str
    params: str
    testbed: Testbed
    cells: Mapping[str, ProfiledCells]
    """By configuration."""

    def list_configs(self) -> list[str]:
        """Return the configurations, with the baselines first."""
        return sorted(self.cells, key=lambda config: self.testbed.get_baseline(config) != config)

    def summarise_functions(self, configs: Sequence[str], metric: str = "cycles") -> Ranking:
        """Return each function's mean of `metric` in each of `configs`: see `Ranking`."""

        def read_costs(config: str, cell: ProfiledCell) -> pd.DataFrame:
            table, row = cell_profile.read_table(cell.directory, Functions), METRICS.index(metric)
            costs = {"self": table.self_costs[row], "inclusive": table.inclusive_costs[row]}
            return pd.DataFrame(costs, table.names)

        return self.summarise_costs(configs, read_costs)

    def summarise_costs(
        self, configs: Sequence[str], read_costs: Callable[[str, ProfiledCell], pd.DataFrame]
    ) -> Ranking:
        """Return the ranking of the rows that `read_costs` returns for each cell.

        Its columns are `self` and `inclusive`. Only the repetitions of all `configs` are used.
        """
        repetitions = self.list_common_repetitions(configs)
        tables = {
            (config, repetition): read_costs(config, cell) / cell.op_count
            for config in configs
            for repetition, cell in self.cells[config].items()
            if repetition in repetitions
        }
        costs = pd.concat(tables, axis="columns", names=["config", "repetition", "kind"]).fillna(0)
        costs = costs[costs.to_numpy().any(axis=1)]
        return Ranking(configs, costs, self.testbed.estimator.confidence)

    def list_common_repetitions(self, configs: Sequence[str]) -> list[int]:
        repetitions = sorted(set.intersection(*(set(self.cells[config]) for config in configs)))
        if not repetitions:
            raise LabError(f"no repetition of {self.workload} ran on all of {', '.join(configs)}")
        return repetitions

    def average_stacks(
        self, config: str, min_share: float = 0, metric: str = "cycles"
    ) -> dict[Stack, Array]:
        """Return the self costs per operation of each stack, as an array in the order of METRICS.

        A stack whose inclusive `metric` is below `min_share` of all joins its caller.
        """
        cells = self.cells[config].values()
        indexes: dict[Stack, int] = {(): 0}
        cell_costs = []
        for cell in cells:
            names = cell_profile.read_table(cell.directory, Functions).names.tolist()
            table = cell_profile.read_table(cell.directory, Stacks)
            stacks: list[Stack] = [()]
            for parent, function in zip(
                table.parents[1:].tolist(), table.functions[1:].tolist(), strict=True
            ):
                stacks.append((*stacks[parent], names[function]))
            keys = [indexes.setdefault(stack, len(indexes)) for stack in stacks]
            cell_costs.append((keys, table.self_costs.T / cell.op_count / len(cells)))
        costs = np.zeros((len(indexes), len(METRICS)))
        for keys, values in cell_costs:
            costs[keys] += values
        return _prune_stacks(indexes, costs, costs[:, METRICS.index(metric)], min_share)


def _prune_stacks(
    indexes: Mapping[Stack, int], costs: Array, weights: Array, min_share: float
) -> dict[Stack, Array]:
    inclusive_weights, min_weight = weights.tolist(), min_share * weights.sum()
    kept = {}
    for stack, index in reversed(list(indexes.items())[1:]):
        parent = indexes[stack[:-1]]
        inclusive_weights[parent] += inclusive_weights[index]
        if inclusive_weights[index] < min_weight and parent:
            costs[parent] += costs[index]
        elif costs[index].any():
            kept[stack] = costs[index]
    return dict(reversed(kept.items()))


@dataclass(frozen=True, eq=False)
class Ranking:
    """The costs per operation of functions or of source lines."""

    configs: Sequence[str]
    costs: pd.DataFrame
    """A row for each function or line, and a column for each (config, repetition, kind)."""
    confidence: float

    def _select_samples(self, config: str, kind: str) -> pd.DataFrame:
        return pd.DataFrame(self.costs.xs((config, kind), axis="columns", level=["config", "kind"]))

    def compute_means(self, kind: str = "self") -> pd.DataFrame:
        """Return a column for each configuration. `kind` is `self` or `inclusive`."""
        means = {config: self._select_samples(config, kind).mean(axis=1) for config in self.configs}
        return pd.DataFrame(means)

    def estimate_rows(self, kind: str = "self") -> pd.DataFrame:
        """Return each row's `value`, and the `half_width` of its 95% interval.

        The value is the change from the first configuration to the second if there are two, paired
        by repetition as a speedup is, and otherwise the first one's mean.
        """
        samples = self._select_samples(self.configs[0], kind)
        if len(self.configs) == 2:
            samples = self._select_samples(self.configs[1], kind) - samples
        return self._estimate_mean(samples)

    def estimate_total(self) -> pd.Series[float]:
        """Return what `estimate_rows` does, for the sum of all rows."""
        totals = Ranking(self.configs, self.costs.sum().to_frame().T, self.confidence)
        return totals.estimate_rows().iloc[0]

    def _estimate_mean(self, samples: pd.DataFrame) -> pd.DataFrame:
        degrees_of_freedom = pd.Series([len(samples.columns) - 1])
        critical_t = intervals.compute_critical_t(degrees_of_freedom, self.confidence).item()
        return pd.DataFrame(
            {"value": samples.mean(axis=1), "half_width": critical_t * samples.sem(axis=1)}
        )

    def sort_rows(self, kind: str = "self") -> list[Any]:
        """Return the rows by descending size of their change, or else of their largest mean."""
        is_change = len(self.configs) == 2
        sizes = (
            self.estimate_rows(kind)["value"].abs()
            if is_change
            else self.compute_means(kind).max(axis=1)
        )
        return list(sizes.sort_index().sort_values(ascending=False, kind="stable").index)


def find_profiled_cells(run: Run, engine: str) -> CellsByCase:
    """Return the cells of `engine` that have a profile, by (workload, params) and configuration."""
    samples = run.samples[(run.samples["engine"] == engine) & (run.samples["metric"] == "ops")]
    op_counts = samples.groupby(pairing.CELL_COLUMNS, sort=False)["value"].sum()
    cells_by_case: CellsByCase = {}
    for workload, params, config, repetition, op_count in op_counts.reset_index().to_numpy():
        directory = run.directory / CellKey(engine, config, workload, params, repetition).path
        if (directory / cell_profile.FILE).exists():
            cells = cells_by_case.setdefault((workload, params), {}).setdefault(config, {})
            cells[repetition] = ProfiledCell(directory, int(op_count))
    return cells_by_case


def _find_cases(run: Run, testbed: Testbed) -> Iterator[CaseProfile]:
    cells_by_case = find_profiled_cells(run, testbed.engine)
    for (workload, params), cells_by_config in cells_by_case.items():
        # A baseline that ignores a swept parameter has run without it.
        for config in list(cells_by_config):
            baseline = testbed.get_baseline(config)
            unswept = cells_by_case.get((workload, strip_jumpswitch_params(params)), {})
            if baseline in testbed.relations.without_jumpswitches and baseline in unswept:
                cells_by_config = {baseline: unswept[baseline]} | cells_by_config
        yield CaseProfile(workload, params, testbed, cells_by_config)


def load_profiles(run: Run, testbeds: Sequence[Testbed] | None = None) -> list[CaseProfile]:
    """Return the cases of `run` that have profiles, in the experiment's order."""
    testbeds = split(run.samples, run.info) if testbeds is None else testbeds
    return [case for testbed in testbeds for case in _find_cases(run, testbed)]


def get_missing_profile_reason(run: Run) -> str:
    recording = {name for name, spec in get_engine_specs().items() if spec.records_profiles}
    if recording.isdisjoint(engine.name for engine in run.info.engines):
        option = format_engine_option(lambda spec: spec.records_profiles)
        return f"none of its engines records one, so run it with {option}"
    return f"its cells/ directory has no {cell_profile.FILE}, so run it again with a new --out"
