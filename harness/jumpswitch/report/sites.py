"""Tables of the costliest sites, and of their changes between configurations."""

from collections import Counter
from collections.abc import Iterator, Sequence

from jumpswitch.analysis import names
from jumpswitch.analysis.site_matching import match_sites
from jumpswitch.analysis.sites import CaseSites, Cost, Site, subtract_costs, sum_costs
from jumpswitch.analysis.sweeps import abbreviate_params
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render import numbers
from jumpswitch.render.table import MISSING, Entry, Table

DEFAULT_SITE_LIMIT = 10
TARGET_LIMIT = 4
NOTE = (
    "Per operation. Branches are retpolines and the kernel's unprotected indirect branches, "
    "excluding calls that a JumpSwitch has made direct. Cycles are their misses at the CPU "
    "profile's full penalty, although other work may hide a part of it."
)

_BLANK = Entry("")


def _format_location(site: Site) -> str:
    if site.file:
        return f"{site.function}  {site.file}:{site.line}"
    return f"{site.function}+{site.offset:#x}" if site.offset else site.function


def _list_short_names(sites: Sequence[Site]) -> list[str]:
    """Return each site's function, or its location if another of `sites` has the same function."""
    counts = Counter(site.function for site in sites)
    return [
        _format_location(site) if counts[site.function] > 1 else site.function for site in sites
    ]


def _format_amounts(*values: float) -> list[Entry]:
    return [Entry(numbers.format_amount(value)) for value in values]


def _format_signed(value: float) -> Entry:
    return Entry(numbers.format_signed(value))


def _format_cost(cost: Cost, total_cycles: float) -> list[Entry]:
    share = Entry(f"{cost.cycles / total_cycles:.1%}") if total_cycles else MISSING
    return [*_format_amounts(cost.cycles), share, *_format_amounts(cost.branches, cost.misses)]


def _build_detail_rows(site: Site) -> Iterator[list[Entry]]:
    if site.inlined:
        yield [*[_BLANK] * 4, Entry(f"  inlined: {site.inlined}", "detail")]
    targets = site.rank_targets()
    if len(omitted := targets[TARGET_LIMIT:]) > 1:
        omitted_cost = sum_costs(cost for _, cost in omitted)
        targets[TARGET_LIMIT:] = [(f"({len(omitted)} others)", omitted_cost)]
    for name, cost in targets:
        share = Entry(f"  {cost.branches / site.cost.branches:6.1%} {name}", "detail")
        yield [_BLANK, _BLANK, *_format_amounts(cost.branches, cost.misses), share]


def _format_site_count(limit: int, site_count: int) -> Entry:
    suffix = f", of which {limit} are above" if limit < site_count else ""
    return Entry(f"all {site_count} sites{suffix}")


def _build_ranking_table(case: CaseSites, config: str, testbed: Testbed, limit: int) -> Table:
    sites, total_cycles = case.sites[config], case.cycles[config]
    rows = []
    for site in sites[:limit]:
        heading = Entry(f"{_format_location(site)}  ({', '.join(sorted(site.branch_types))})")
        rows += [[*_format_cost(site.cost, total_cycles), heading], *_build_detail_rows(site)]
    total_cost = sum_costs(site.cost for site in sites)
    rows.append([*_format_cost(total_cost, total_cycles), _format_site_count(limit, len(sites))])
    return Table(
        f"{names.format_case(case.workload, case.params)} on {testbed.get_label(config)}: "
        f"the costliest sites, {testbed.title}",
        ["cycles", "of all", "branches", "misses", "site, and its targets"],
        rows,
        key_column_count=0,
        prose_columns=[4],
    )


def _format_comparison(costs: Sequence[Cost]) -> list[Entry]:
    if len(costs) > 2:
        return _format_amounts(*(cost.cycles for cost in costs))
    change = subtract_costs(costs[1], costs[0])
    branches = _format_amounts(*(cost.branches for cost in costs))
    return [_format_signed(change.cycles), _format_signed(change.misses), *branches]


def _build_comparison_table(
    case: CaseSites, configs: Sequence[str], testbed: Testbed, limit: int
) -> Table:
    """Return the differences between two `configs`, or the cycles of more, side by side."""
    matches = match_sites(case, configs)
    rows = []
    for match in matches[:limit]:
        target = match.first.rank_targets()[0][0] + (", ..." * (len(match.first.targets) > 1))
        heading = Entry(f"{_format_location(match.first)}  -> {target}")
        rows.append([*_format_comparison([match.get_cost(config) for config in configs]), heading])
    totals = [sum_costs(site.cost for site in case.sites[config]) for config in configs]
    rows.append([*_format_comparison(totals), _format_site_count(limit, len(matches))])

    labels = list(map(testbed.get_label, configs))
    name = names.format_case(case.workload, case.params)
    if len(configs) == 2:
        title = f"{name}: the change from {labels[0]} to {labels[1]}, {testbed.title}"
        header = ["cycles", "misses", "branches before", "after", "site"]
        return Table(title, header, rows, key_column_count=0, prose_columns=[4])
    # The function is the key column, which a terminal repeats in each part of a split table.
    keys = [*_list_short_names([match.first for match in matches[:limit]]), "all sites"]
    return Table(
        f"{name}: each site's cycles, {testbed.title}",
        ["function", *labels, "site"],
        [[Entry(key), *row] for key, row in zip(keys, rows, strict=True)],
        optional_column_count=1,
        prose_columns=[1 + len(labels)],
    )


def build_sweep_tables(cases: Sequence[CaseSites], testbed: Testbed, limit: int) -> list[Table]:
    """Return a comparison of the swept `cases` of each workload and configuration."""
    groups: dict[tuple[str, str], dict[str, CaseSites]] = {}
    for case in cases:
        for config in case.sites if case.params else ():
            groups.setdefault((case.workload, config), {})[case.params] = case
    tables = []
    for (workload, config), cases_by_params in groups.items():
        if len(cases_by_params) == 1:
            [case] = cases_by_params.values()
            tables.append(_build_ranking_table(case, config, testbed, limit))
            continue
        parameters, labels = abbreviate_params(list(cases_by_params))
        cases_by_label = dict(zip(labels, cases_by_params.values(), strict=True))
        merged = CaseSites(
            f"{workload} on {testbed.get_label(config)}",
            parameters and f"by {parameters}",
            {label: case.sites[config] for label, case in cases_by_label.items()},
            {label: case.cycles[config] for label, case in cases_by_label.items()},
        )
        tables.append(_build_comparison_table(merged, labels, testbed, limit))
    return tables


def build_tables(
    case: CaseSites, configs: Sequence[str], testbed: Testbed, limit: int = DEFAULT_SITE_LIMIT
) -> list[Table]:
    """Return the ranking of one of `configs`, or the comparison of several.

    If `configs` is empty, return the baseline's ranking and the comparison of all configurations.
    """
    if len(configs) > 1:
        return [_build_comparison_table(case, configs, testbed, limit)]
    configs = configs or sorted(case.sites, key=lambda config: config != testbed.main_baseline)
    tables = [_build_ranking_table(case, configs[0], testbed, limit)]
    if len(configs) > 1:
        tables.append(_build_comparison_table(case, configs, testbed, limit))
    return tables


def _serialise_site(site: Site) -> dict[str, object]:
    targets = [
        {"function": name, "share": cost.branches / site.cost.branches, **cost._asdict()}
        for name, cost in site.rank_targets()
    ]
    return {
        "function": site.function,
        "offset": site.offset,
        "file": site.file or None,
        "line": site.line or None,
        "inlined": site.inlined or None,
        "ways": sorted(site.branch_types),
        **site.cost._asdict(),
        "targets": targets,
    }


def serialise_case(case: CaseSites, configs: Sequence[str], limit: int | None) -> dict[str, object]:
    """Return `case` as a JSON object, with the sites in the order of the tables."""
    return {
        "workload": case.workload,
        "params": case.params,
        "cycles": {config: case.cycles[config] for config in configs},
        "sites": [
            {
                config: _serialise_site(match.sites[config]) if config in match.sites else None
                for config in configs
            }
            for match in match_sites(case, configs)[:limit]
        ],
    }
