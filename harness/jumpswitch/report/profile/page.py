"""The profiles in a report's page: each case's functions and flame graphs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from jumpswitch.analysis import names, profiles
from jumpswitch.analysis.profiles import CaseProfile, Stack
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.errors import LabError
from jumpswitch.profiling.cell_profile import METRICS
from jumpswitch.render.flame_graph import FlameGraph, render_flame_graph
from jumpswitch.render.table import Table
from jumpswitch.report.profile import ranking
from jumpswitch.store import Run

MIN_STACK_SHARE = 0.0002
"""A smaller frame would be narrower than a pixel, and only enlarge the page."""


class ProfileSection(NamedTuple):
    name: str
    tables: Sequence[Table] = ()
    graphs: Sequence[Markup] = ()
    error: str = ""


def align_stacks(*graphs: Mapping[Stack, float]) -> list[dict[Stack, float]]:
    """Return `graphs` without the calling frames that one of them lacks. Self costs are kept.

    Otherwise one inlined function or one tail call would make every stack below it differ.
    """
    callers = set.intersection(*({name for stack in x for name in stack[:-1]} for x in graphs))
    aligned: list[defaultdict[Stack, float]] = [defaultdict(float) for _ in graphs]
    for graph, costs in zip(graphs, aligned, strict=True):
        for stack, cost in graph.items():
            costs[*filter(callers.__contains__, stack[:-1]), stack[-1]] += cost
    return list(map(dict, aligned))


def build_flame_graphs(case: CaseProfile, metric: str = "cycles") -> Iterator[FlameGraph]:
    """Yield a graph for each configuration, which is differential if its baseline has a profile."""
    stacks: dict[str, dict[Stack, float]] = {}
    for config in case.list_configs():
        costs = case.average_stacks(config, MIN_STACK_SHARE, metric)
        stacks[config] = {stack: row[METRICS.index(metric)] for stack, row in costs.items()}
        baseline = case.testbed.get_baseline(config)
        if baseline == config or baseline not in stacks:
            yield FlameGraph(
                ranking.describe_subject(case, [config], metric), metric, stacks[config]
            )
        else:
            title = ranking.describe_subject(case, [baseline, config], metric)
            yield FlameGraph(title, metric, *align_stacks(stacks[config], stacks[baseline]))


def _build_section(case: CaseProfile) -> ProfileSection:
    name, configs = names.format_case(case.workload, case.params), case.list_configs()
    try:
        title = ranking.describe_subject(case, configs, "cycles")
        table = ranking.build_table(title, case.summarise_functions(configs))
        return ProfileSection(
            name, [table], list(map(render_flame_graph, build_flame_graphs(case)))
        )
    except LabError as error:
        return ProfileSection(name, error=str(error))


def build_sections(run: Run, testbeds: Sequence[Testbed]) -> list[ProfileSection]:
    return list(map(_build_section, profiles.load_profiles(run, testbeds)))
