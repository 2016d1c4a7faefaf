"""Identify the same site in the kernels of several configurations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from jumpswitch.analysis.sites import CaseSites, Cost, Site, subtract_costs
from jumpswitch.elf.symbols import strip_clone_suffix


@dataclass
class SiteMatch:
    """One site in several configurations."""

    first: Site
    sites: dict[str, Site]
    """By configuration. One in which the site executed no indirect branch is absent."""

    def get_cost(self, config: str) -> Cost:
        return self.sites[config].cost if config in self.sites else Cost()

    def compute_change(self, before: str, after: str) -> Cost:
        return subtract_costs(self.get_cost(after), self.get_cost(before))


def _get_function_key(site: Site) -> tuple[str, str]:
    return strip_clone_suffix(site.function), site.file


def _compute_similarity(pair: tuple[Site, Site]) -> tuple[bool, bool, int]:
    """Return a sort key. A patch moves lines, so a shared target outranks proximity."""
    a, b = pair
    distance = abs(a.line - b.line) if a.line else abs(a.offset - b.offset)
    return bool(a.targets.keys() & b.targets.keys()), a.inlined == b.inlined, -distance


def _pair_sites(earlier: Sequence[Site], later: Sequence[Site]) -> Iterator[tuple[Site, Site]]:
    """Pair the sites of one function in two kernels, the most similar first."""
    paired: set[Site] = set()
    for pair in sorted(product(earlier, later), key=_compute_similarity, reverse=True):
        shares_target, is_same_inlining, negated_distance = _compute_similarity(pair)
        is_same_location = is_same_inlining and negated_distance == 0
        if paired.isdisjoint(pair) and (shares_target or is_same_location):
            paired.update(pair)
            yield pair


def match_sites(case: CaseSites, configs: Sequence[str]) -> list[SiteMatch]:
    """Return the sites of `configs`, matched across them.

    For two configurations the largest change is first. Otherwise the order is that of each site's
    best rank by cost in any configuration.
    """
    matches: dict[Site, SiteMatch] = {}
    first_sites: defaultdict[object, list[Site]] = defaultdict(list)
    for config in configs:
        sites_by_function = defaultdict(list)
        for site in case.sites[config]:
            sites_by_function[_get_function_key(site)].append(site)
        for key, sites in sites_by_function.items():
            counterparts = {site: first for first, site in _pair_sites(first_sites[key], sites)}
            first_sites[key] += [site for site in sites if site not in counterparts]
            for site in sites:
                first = counterparts.get(site, site)
                matches.setdefault(first, SiteMatch(first, {})).sites[config] = site

    ranks = {site: rank for config in configs for rank, site in enumerate(case.sites[config])}
    ordered = sorted(
        matches.values(), key=lambda match: min(ranks[site] for site in match.sites.values())
    )
    if len(configs) == 2:
        ordered.sort(key=lambda match: [-abs(count) for count in match.compute_change(*configs)])
    return ordered
