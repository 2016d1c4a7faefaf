"""Print a run's results in a terminal. No text is truncated or interpreted as markup."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from jumpswitch.analysis import sites
from jumpswitch.analysis.agreement import find_engine_pairs
from jumpswitch.analysis.cautions import cautions
from jumpswitch.analysis.counters import MISS_RATE, MPKI, list_metrics
from jumpswitch.analysis.engine_names import format_engine_option
from jumpswitch.analysis.testbed import split
from jumpswitch.definitions.schema import format_unknown_name
from jumpswitch.errors import LabError
from jumpswitch.render.table import make_printable
from jumpswitch.render.terminal import print_table
from jumpswitch.report import counters, tables
from jumpswitch.report import sites as site_tables
from jumpswitch.report.agreement import summarise_agreement
from jumpswitch.sites.table import SCOPES
from jumpswitch.store import Run
from jumpswitch.studies import get_studies
from jumpswitch.studies.speedup_entries import format_verdict_legend


def print_speedups(run: Run, console: Console) -> None:
    """Print each testbed's speedups (or times, if it has none), study tables and cautions."""
    testbeds = split(run.samples, run.info)
    if not testbeds:
        console.print("No cell of this run has a result.")
    for testbed in testbeds:
        all_tables = [
            *(tables.speedups(testbed) or tables.times(testbed)),
            *(table for study in get_studies() for table in study.build_tables(testbed, run)),
        ]
        legend = format_verdict_legend(testbed)
        for table in all_tables:
            print_table(replace(table, note=table.note.replace(legend, "").strip()), console)
        if any(legend in table.note for table in all_tables):
            console.print(Text(legend, "dim"), end="\n\n")
        for study in get_studies():
            for note in study.build_terminal_notes(testbed):
                console.print(Text(make_printable(note)))
        for caution in cautions(testbed):
            text = make_printable(f" ({testbed.engine}): {caution.problem} {caution.remedy}")
            console.print(Text.assemble(("Warning", "bold yellow"), text))
    for pair in find_engine_pairs(testbeds):
        console.print(Text(make_printable(f"{pair.title}: {' '.join(summarise_agreement(pair))}")))


def print_preview(run: Run, console: Console) -> None:
    """Print the speedups of an unfinished run's first repetition."""
    note = "This is the first repetition, so it has no intervals. The run continues."
    for testbed in split(run.samples, run.info):
        for table in tables.speedups(testbed):
            print_table(replace(table, title=f"Preliminary: {table.title}", note=note), console)


def print_counters(
    run: Run,
    console: Console,
    *,
    workloads: Sequence[str] = (),
    configs: Sequence[str] = (),
    metrics: Sequence[str] = (),
    scope: str = "total",
    changes: bool = False,
    as_json: bool = False,
) -> None:
    """Print counters per operation. `workloads` and `configs` are names, labels or groups."""
    workloads, configs = resolve_selection(run, workloads, configs)
    _resolve_names("scope", [scope], dict.fromkeys(run.samples["scope"].unique(), ()))
    testbeds = split(run.samples, run.info)
    metric_aliases = {
        metric: [group for group in (MPKI, MISS_RATE) if metric.endswith(f"_{group}")]
        for testbed in testbeds
        for metric in list_metrics(testbed, scope)
    }
    metrics = _resolve_names("metric", metrics, metric_aliases)
    selection = counters.CounterSelection(workloads, configs, metrics, scope, changes)

    if as_json:
        records = [
            record
            for testbed in testbeds
            for record in counters.serialise_counters(testbed, selection)
        ]
        console.out(json.dumps({"scope": scope, "counters": records}, indent=2), highlight=False)
        return
    counter_tables = [
        table for testbed in testbeds for table in counters.build_tables(testbed, selection)
    ]
    if not counter_tables:
        option = format_engine_option(lambda spec: spec.kind == "estimated")
        raise LabError(
            f"{run.directory} has no such counters for these cells; an engine that measures "
            f"has only those of the guest's PMU, so run them with {option}"
        )
    for table in counter_tables:
        print_table(replace(table, note=""), console)
    for note in dict.fromkeys(table.note for table in counter_tables):
        console.print(Text(note, "dim"))


def print_sites(
    run: Run,
    console: Console,
    *,
    workloads: Sequence[str] = (),
    configs: Sequence[str] = (),
    top: int | None = None,
    scope: str = "total",
    as_json: bool = False,
) -> None:
    """Print the `top` costliest sites of one configuration, or compare several with the first."""
    workloads, configs = resolve_selection(run, workloads, configs)
    _resolve_names("scope", [scope], dict.fromkeys(SCOPES, ()))
    testbed = sites.find_recording_testbed(run, split(run.samples, run.info))
    if not testbed or not (cases := sites.load_cases(run, testbed, scope)):
        raise LabError(f"{run.directory} has no site data: {sites.get_missing_sites_reason(run)}")
    cases = [
        case
        for case in cases
        if case.workload in (workloads or [case.workload]) and case.sites.keys() >= set(configs)
    ]
    if not cases:
        raise LabError(
            f"{run.directory} has no sites for {', '.join([*workloads, *configs])} together"
        )

    if as_json:
        records = [
            site_tables.serialise_case(case, configs or list(case.sites), top) for case in cases
        ]
        document = {"numbers": testbed.title, "cases": records}
        console.out(json.dumps(document, indent=2), highlight=False)
        return
    limit = top or site_tables.DEFAULT_SITE_LIMIT
    for case in cases:
        if configs or not case.params:
            for table in site_tables.build_tables(case, configs, testbed, limit):
                print_table(table, console)
    if not configs:
        for table in site_tables.build_sweep_tables(cases, testbed, limit):
            print_table(table, console)
    console.print(Text(site_tables.NOTE, "dim"))


def resolve_selection(
    run: Run, workloads: Sequence[str], configs: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the run's workload and configuration names for names, labels and groups."""
    if run.samples.empty:
        raise LabError(f"no cell of {run.directory} has a result")
    workload_aliases = {
        workload.name: (workload.label, *workload.groups) for workload in run.info.workloads
    }
    config_aliases = {config.name: (config.label,) for config in run.info.configurations}
    return (
        _resolve_names("workload", workloads, workload_aliases),
        _resolve_names("configuration", configs, config_aliases),
    )


def _resolve_names(
    kind: str, requested: Sequence[str], aliases_by_name: Mapping[str, Sequence[str]]
) -> list[str]:
    names_by_alias: dict[str, list[str]] = {}
    for name, aliases in aliases_by_name.items():
        for alias in (name, *aliases):
            names_by_alias.setdefault(alias, []).append(name)
    for alias in requested:
        if alias not in names_by_alias:
            raise LabError(f"in this run, {format_unknown_name(kind, alias, names_by_alias)}")
    return list(dict.fromkeys(name for alias in requested for name in names_by_alias[alias]))
