"""The cost of XPFO against core count, compared with published measurements."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D
lazy from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from jumpswitch.analysis import speedup
from jumpswitch.analysis.pairing import SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.definitions.cell import DEFAULT_VCPUS, VCPUS
from jumpswitch.render import numbers
from jumpswitch.render.plot import LINE_STYLES, Plot
from jumpswitch.render.table import MISSING, Entry, Table, format_optional, make_printable
from jumpswitch.studies.base import Section, Study

BASELINE, BATCHED, BEST = "xpfo-off", "xpfo-batched", "xpfo-best"
WORKLOAD = "compile"
# Aziz's system time for a kernel build, relative to that without XPFO, by core count.
PUBLISHED_RATIOS = {
    4: {"xpfo-eager": 2.61, "xpfo-deferred": 1.32, BATCHED: 1.31},
    96: {"xpfo-eager": 26.37, "xpfo-deferred": 1.44, BATCHED: 1.32},
}

_FIGURE_STEM = "xpfo"
_PANEL_LABELS = {
    "tlb_flushes": "TLB flushes per file",
    "milliseconds": "system time per file (ms)",
    "ratio": "system time over xpfo-off",
}


def _parse_vcpu_count(params: str) -> float:
    """Return the number of vCPUs, or NaN if `params` sets any other parameter."""
    key, _, value = (params or f"{VCPUS}={DEFAULT_VCPUS}").partition("=")
    return int(value) if key == VCPUS and value.isdecimal() else np.nan


def compute_costs(testbed: Testbed) -> pd.DataFrame:
    """Return the kernel's counts per compiled file, by configuration and `vcpus`.

    `ratio` is the system time relative to BASELINE's, with the bounds `low` and `high`. `overall`
    is the same ratio for the sum of user and system time.
    """
    rows = testbed.per_op[testbed.per_op["workload"] == WORKLOAD]
    rows = rows[rows["config"].str.startswith("xpfo-")]

    def compute_ratios(scope: str) -> pd.DataFrame:
        speedups = testbed.estimator.compute_speedups(testbed.pair_times(BASELINE, scope=scope))
        return 1 + speedup.convert_to_overheads(speedups.set_index(SAMPLE_GROUP_COLUMNS))

    metrics = ["seconds", "tlb_flushes", "ipis"]
    kernel_rows = rows[rows["scope"] == "kernel"].reindex(columns=[*SAMPLE_GROUP_COLUMNS, *metrics])
    costs = kernel_rows.groupby(SAMPLE_GROUP_COLUMNS, sort=False)[metrics].mean()
    if not costs.empty:
        costs = costs.join(compute_ratios("kernel").rename(columns={"overhead": "ratio"}))
        costs = costs.join(compute_ratios("total")["overhead"].rename("overall"))
    costs = costs.reset_index()
    costs["vcpus"] = costs["params"].map(_parse_vcpu_count)
    return costs.dropna(subset="vcpus").sort_values("vcpus", kind="stable")


def compute_overhead_shares(costs: pd.DataFrame) -> pd.Series[float]:
    """Return BEST's overhead as a fraction of BATCHED's, by `vcpus`."""
    ratios = costs.pivot(index="vcpus", columns="config", values="ratio")
    overheads = ratios.reindex(columns=[BEST, BATCHED]) - 1
    return (overheads[BEST] / overheads[BATCHED]).dropna()


def _format_ratio(cost: pd.Series) -> Entry:
    if pd.isna(cost["ratio"]):
        return MISSING
    margin = "" if pd.isna(cost["high"]) else f"±{cost['high'] - cost['ratio']:.2f}"
    return Entry(f"{cost['ratio']:.2f}{margin}x")


def _build_row(cost: pd.Series) -> list[Entry]:
    published_ratio = PUBLISHED_RATIOS.get(cost["vcpus"], {}).get(cost["config"])
    return [
        Entry(f"{cost['vcpus']:g}"),
        Entry(cost["config"]),
        Entry(numbers.format_duration(cost["seconds"])),
        _format_ratio(cost),
        format_optional(published_ratio, "{:.2f}x".format),
        format_optional(cost["overall"], "{:.3f}x".format),
        format_optional(cost["tlb_flushes"], numbers.format_amount),
        format_optional(cost["ipis"], numbers.format_amount),
    ]


def build_tables(testbed: Testbed) -> Iterator[Table]:
    if (costs := compute_costs(testbed)).empty:
        return
    summary = []
    if not (shares := compute_overhead_shares(costs)).empty:
        span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares.min(), shares.max())))
        summary.append(f"{BEST} has {span} of the overhead of {BATCHED}.")
    published = ", ".join(f"{name} {ratio:.2f}x" for name, ratio in PUBLISHED_RATIOS[96].items())
    yield Table(
        f"XPFO: a parallel compile, per file, {testbed.title}",
        [
            *("vCPUs", "configuration", "system time", "over off", "published"),
            *("with user time", "TLB flushes", "IPIs"),
        ],
        [_build_row(cost) for _, cost in costs.iterrows()],
        "± the 95% confidence interval. Flushes are of a page or of an entire TLB, on any CPU. "
        f"Aziz measured a kernel build; on 96 cores he reports {published}.",
        key_column_count=2,
        summary=summary,
    )


def build_plots(testbeds: Sequence[Testbed]) -> Iterator[Plot]:
    results = [
        (testbed.title, costs)
        for testbed in testbeds
        if not (costs := compute_costs(testbed)).empty
    ]
    if results:
        yield Plot(
            0,
            "XPFO against core count: a parallel compile",
            "All axes are logarithmic. Hollow markers are what Aziz measured on 4 cores.",
            (11, 1 + 3.5 * len(results)),
            partial(_draw_figure, results),
            _FIGURE_STEM,
        )


def _draw_figure(results: Sequence[tuple[str, pd.DataFrame]], figure: Figure) -> None:
    configs = dict.fromkeys(name for _, costs in results for name in costs["config"])
    styles = dict(zip([name for name in configs if name != BASELINE], cycle(LINE_STYLES)))
    styles[BASELINE] = LINE_STYLES[-1]
    axes_rows = figure.subplots(len(results), len(_PANEL_LABELS), squeeze=False)
    for axes_row, (title, costs) in zip(axes_rows, results, strict=True):
        points = costs.assign(milliseconds=1e3 * costs["seconds"])
        axes_row[0].set_title(make_printable(title))
        for axes, column in zip(axes_row, _PANEL_LABELS, strict=True):
            for config, curve in points.groupby("config", sort=False):
                colour, marker = styles[config]
                axes.plot(curve["vcpus"], curve[column], color=colour, marker=marker, markersize=4)
                if column == "ratio" and (published := PUBLISHED_RATIOS[4].get(str(config))):
                    axes.plot(4, published, color=colour, marker=marker, ms=9, fillstyle="none")
            _configure_axes(axes, points, column)
    handles = [
        Line2D([], [], color=styles[name][0], marker=styles[name][1], label=make_printable(name))
        for name in configs
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))


def _configure_axes(axes: Axes, points: pd.DataFrame, column: str) -> None:
    axes.set(xlabel="vCPUs", ylabel=_PANEL_LABELS[column], xscale="log")
    vcpu_counts = points["vcpus"].unique()
    axes.set_xticks(vcpu_counts, [f"{count:g}" for count in vcpu_counts])
    axes.set_xticks([], minor=True)
    if points[column].isna().all():
        axes.text(0.5, 0.5, "not in this run", transform=axes.transAxes, ha="center")
        return
    is_wide = points[column].max() > 30 * points[column].min()
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if is_wide else (1, 1.5, 2, 3, 5, 7)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


STUDY = Study(
    section=Section("neighbours", "IBPB and XPFO", 30),
    build_tables=lambda testbed, run: build_tables(testbed),
    build_plots=build_plots,
    figure_stems=(_FIGURE_STEM,),
    list_drawn_sweeps=lambda testbed: [] if compute_costs(testbed).empty else [VCPUS],
    exclusive_baselines=(BASELINE,),
)
