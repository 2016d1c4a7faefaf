"""The cost of each indirect branch site in a run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jumpswitch.analysis.engine_names import find_engines, format_engine_option
from jumpswitch.analysis.pairing import SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.sites import table
from jumpswitch.store import Run

"""GCC's suffixes for the parts and clones of a function, which vary between builds."""


class Cost(NamedTuple):
    """Counts per operation. Costs are ordered lexicographically."""

    cycles: float = 0
    misses: float = 0
    branches: float = 0


def sum_costs(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


def subtract_costs(minuend: Cost, subtrahend: Cost) -> Cost:
    return Cost(*(a - b for a, b in zip(minuend, subtrahend, strict=True)))


@dataclass(eq=False)
class Site:
    """An indirect branch in the source. The compiler may have emitted several copies of it."""

    function: str
    offset: int
    file: str
    line: int
    inlined: str
    branch_types: set[str] = field(default_factory=set)
    """Such as `retpoline call` and `indirect jump`."""
    cost: Cost = field(default_factory=Cost)
    targets: dict[str, Cost] = field(default_factory=dict)

    def rank_targets(self) -> list[tuple[str, Cost]]:
        """Return the targets and their costs, the most frequent first."""
        return sorted(self.targets.items(), key=lambda target: -target[1].branches)


@dataclass(frozen=True)
class CaseSites:
    """The sites of one workload with one value of each swept parameter."""

    workload: str
    params: str
    sites: Mapping[str, Sequence[Site]]
    """By configuration, in descending order of cost."""
    cycles: Mapping[str, float]
    """The total cycles per operation, by configuration."""


def _aggregate_sites(rows: Sequence[Any]) -> list[Site]:
    sites: dict[object, Site] = {}
    for row in rows:
        key = (row.function, row.file, row.line or row.offset, row.inlined)
        site = sites.setdefault(
            key, Site(row.function, row.offset, row.file, row.line, row.inlined)
        )
        cost = Cost(row.cycles / row.ops, row.misses / row.ops, row.branches / row.ops)
        site.branch_types.add(f"{row.via} {row.kind}")
        site.cost = sum_costs([site.cost, cost])
        site.targets[row.target] = sum_costs([site.targets.get(row.target, Cost()), cost])
    return sorted(sites.values(), key=lambda site: site.cost, reverse=True)


def _list_recording_engines(run: Run) -> list[tuple[str, str]]:
    """Return the name and CPU of each of the run's engines that records sites."""
    recording = find_engines(lambda spec: spec.records_sites)
    return [(engine.name, engine.cpu) for engine in run.info.engines if engine.name in recording]


def find_recording_testbed(run: Run, testbeds: Sequence[Testbed]) -> Testbed | None:
    """Return the testbed whose cells recorded sites, if there is one."""
    engines = _list_recording_engines(run)
    return next((testbed for testbed in testbeds if (testbed.engine, testbed.cpu) in engines), None)


def get_missing_sites_reason(run: Run) -> str:
    if not _list_recording_engines(run):
        option = format_engine_option(lambda spec: spec.records_sites)
        return f"none of its engines records sites, so run it with {option}"
    if not run.info.finished:
        return "it has not finished, so repeat its command"
    return f"it lacks {table.FILE}, so repeat its command, with a new --out if it has no cells/"


def load_cases(run: Run, testbed: Testbed, scope: str = "total") -> list[CaseSites]:
    """Return the cases in the experiment's order, or none if the run has no site table."""
    if (frame := table.read_table(run.directory)) is None:
        return []
    rows_by_group = defaultdict(list)
    for row in frame[frame["scope"] == scope].itertuples():
        rows_by_group[row.workload, row.params, row.config].append(row)

    samples = testbed.samples
    sums = samples[samples["metric"].isin(["ops", "cycles"])].pivot_table(
        "value", SAMPLE_GROUP_COLUMNS, ["metric", "scope"], "sum", sort=False
    )
    cycles_by_case: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for (workload, params, config), cycles in zip(
        sums.index, sums["cycles", scope] / sums["ops", "total"], strict=True
    ):
        cycles_by_case[workload, params][config] = cycles
    return [
        CaseSites(
            *case,
            {config: _aggregate_sites(rows_by_group[*case, config]) for config in cycles},
            cycles,
        )
        for case, cycles in cycles_by_case.items()
    ]
