"""Figures 6, 7, 8 and 11: speedups as grouped bar charts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, product
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import to_hex, to_rgba
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Patch

from jumpswitch.analysis import names
from jumpswitch.analysis.sweeps import exclude_swept_groups
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render import numbers, plot
from jumpswitch.render.plot import Plot
from jumpswitch.render.table import make_printable
from jumpswitch.studies import get_studies, sort_configs
from jumpswitch.studies.paper import findings, published_values
from jumpswitch.studies.paper.claims import PaperClaim
from jumpswitch.studies.paper.configs import BARE

_COLOURS = {
    "direct-entry": plot.ORANGE,
    "inline": plot.SKY_BLUE,
    "outline": plot.BLUE,
    "registration": plot.GREEN,
    "search": plot.VERMILION,
    "unsafe": plot.GREY,
    "bare-inline": plot.SKY_BLUE,
}
# For any other configuration. The last four are from Paul Tol's muted scheme.
_FALLBACK_COLOURS = (plot.PURPLE, "#332288", "#999933", "#882255", "#44aa99")
_GROUP_WIDTH = 0.84
_MAX_GROUPS_PER_PANEL = 8
_CAPTION = "Whiskers are 95% confidence intervals. A hollow bar is no difference, or inconclusive."
_FLOOR_CAPTION = " The band is the noise floor from a relinked baseline, which whiskers include."
_STEP_CAPTION = " For a step, it is that gain on top of this run's bar for the earlier step."
_MEAN = "geomean"


class _Mark(NamedTuple):
    """The `speedup` that the bar of `workload` and `claim.config` has if `claim` holds exactly."""

    claim: PaperClaim
    workload: str
    speedup: float


class _Panel(NamedTuple):
    testbed: Testbed
    title: str
    speedups: pd.DataFrame
    workloads: list[str]
    """The workloads of `speedups` that this panel shows, each as one group of bars."""
    baseline: str
    marks: list[_Mark]


def build_plots(testbeds: Sequence[Testbed], is_reproduction: bool) -> Iterator[Plot]:
    """Yield a figure for each suite. Unless `is_reproduction`, its title names the experiment."""
    excluded = {name for study in get_studies() for name in study.exclusive_baselines}
    all_baselines = (name for testbed in testbeds for name in testbed.speedups["baseline"])
    suite_baselines = [name for name in dict.fromkeys(all_baselines) if name not in excluded]
    for number, title, suite, baselines in (
        (6, "System calls (lmbench)", "lmbench", suite_baselines),
        (7, "Redis commands under seccomp", "redis", suite_baselines),
        (8, "Macro workloads", names.APPLICATIONS, suite_baselines),
        (11, "No PTI and no retpolines", None, [BARE]),
    ):
        panels = [
            panel
            for testbed, baseline in product(testbeds, baselines)
            for panel in _build_panels(testbed, number, suite, baseline)
        ]
        if panels:
            width_in_bars = max(
                len(panel.workloads) * (panel.speedups["config"].nunique() + 2) for panel in panels
            )
            size = (min(max(0.16 * width_in_bars, 7.5), 11), 1.1 + 2.7 * len(panels))
            labels = (panel.testbed.get_label(panel.baseline) for panel in panels)
            baseline_text = " or ".join(dict.fromkeys(labels))
            caption = f"Speedup over {baseline_text}, whose time per operation is below each name. "
            caption += _CAPTION + (_FLOOR_CAPTION if _has_floors(panels) else "")
            if marks := [mark for panel in panels for mark in panel.marks]:
                has_steps = any(mark.claim.baseline not in baselines for mark in marks)
                caption += published_values.CAPTION + _STEP_CAPTION * has_steps
                size = size[0], size[1] + 0.5
            heading = title if is_reproduction else _format_own_title(panels, suite)
            yield Plot(number, heading, caption, size, partial(_draw_figure, panels))


def _format_own_title(panels: Sequence[_Panel], suite: str | None) -> str:
    subject = {None: f" over {BARE}", names.APPLICATIONS: ""}.get(suite, f" on {suite}")
    return make_printable(f"{panels[0].testbed.experiment}: speedups{subject}")


def _has_floors(panels: Sequence[_Panel]) -> bool:
    return any(panel.speedups["floor"].notna().any() for panel in panels)


def _build_panels(
    testbed: Testbed, figure_number: int, suite: str | None, baseline: str
) -> Iterator[_Panel]:
    """Yield the panels of each `params` that `baseline` also ran with, and that is on no curve."""
    rows = testbed.speedups
    if suite:
        rows = pd.concat([rows, testbed.geometric_means.assign(workload=_MEAN)])
        rows = rows[rows["suite"] == suite]
    is_hidden = rows["config"].isin([*testbed.relations.layout_controls, BARE])
    rows = rows[
        (rows["baseline"] == baseline) & ~is_hidden & (rows["params"] == rows["base_params"])
    ]
    for params, speedups in exclude_swept_groups(rows, testbed).groupby("params", sort=False):
        claims = [] if params else findings.list_figure_claims(figure_number, testbed)
        marks = [mark for claim in claims for mark in _locate_claim(claim, testbed, speedups)]
        workloads = list(speedups["workload"].unique())
        panel_count = math.ceil(len(workloads) / _MAX_GROUPS_PER_PANEL)
        group_count = math.ceil(len(workloads) / panel_count)
        title = make_printable(", ".join(filter(None, [testbed.title, str(params)])))
        for start in range(0, len(workloads), group_count):
            shown = workloads[start : start + group_count]
            shown_marks = [mark for mark in marks if mark.workload in shown]
            yield _Panel(testbed, title, speedups, shown, baseline, shown_marks)


def _locate_claim(claim: PaperClaim, testbed: Testbed, speedups: pd.DataFrame) -> Iterator[_Mark]:
    """Yield the mark on the bar that decides `claim`'s verdict, if `speedups` has that bar."""
    best = findings.select_speedups(claim, testbed).sort_values("speedup").iloc[-1]
    workload = _MEAN if claim.measure == "mean-gain" else best["workload"]
    ratio = 1 + claim.published_value / 100
    if claim.measure == "time-saved":
        ratio = best["base_seconds"] / (best["base_seconds"] - claim.published_value / 1e9)
    bars = speedups[speedups["workload"] == workload].set_index("config")["speedup"]
    bars[speedups["baseline"].iloc[0]] = 0
    if claim.config in bars and claim.baseline in bars:
        yield _Mark(claim, workload, (1 + bars[claim.baseline]) * ratio - 1)


def _assign_colours(configs: Sequence[str]) -> dict[str, str]:
    palette: Sequence[str] = _FALLBACK_COLOURS
    if len(set(configs) - _COLOURS.keys()) > len(palette):
        palette = [to_hex(colormaps["tab20"](index)) for index in range(20)]
    fallbacks = cycle(palette)
    return {config: _COLOURS.get(config) or next(fallbacks) for config in configs}


def _draw_figure(panels: Sequence[_Panel], figure: Figure) -> None:
    configs = sort_configs(config for panel in panels for config in panel.speedups["config"])
    colours = _assign_colours(configs)
    group_count = max(3, *(len(panel.workloads) for panel in panels))

    claim_marker = published_values.ClaimMarker()
    all_axes = figure.subplots(len(panels), sharey=True, squeeze=False)[:, 0]
    for index, (axes, panel) in enumerate(zip(all_axes, panels, strict=True)):
        _draw_panel(axes, panel, colours)
        for claim, workload, speedup in panel.marks:
            x = _compute_bar_position(panel, workload, claim.config)
            claim_marker.draw_mark(axes, claim, x, 100 * speedup)
        label = make_printable(f"speedup over {panel.testbed.get_label(panel.baseline)} (%)")
        axes.set(xlim=(-0.5, group_count - 0.5), ylabel=label)
        if index == 0 or panels[index - 1].title != panel.title:
            axes.set_title(panel.title)

    handles = [
        Patch(color=colours[name], label=make_printable(panels[0].testbed.get_label(name)))
        for name in configs
    ]
    if _has_floors(panels):
        handles.append(Patch(color=plot.LIGHT_GREY, label="noise floor"))
    if any(panel.speedups["noise"].any() for panel in panels):
        handles.append(Patch(facecolor="white", edgecolor=plot.GREY, label="not significant"))
    max_columns = int(figure.get_figwidth() / 1.25)
    columns = math.ceil(len(handles) / math.ceil(len(handles) / max_columns))
    figure.legend(handles=handles, loc="outside lower center", ncols=columns, columnspacing=1.2)
    claim_marker.draw_key(figure)


def _compute_bar_width(panel: _Panel) -> float:
    return min(_GROUP_WIDTH / panel.speedups["config"].nunique(), 0.3)


def _compute_bar_position(panel: _Panel, workload: str, config: str) -> float:
    configs = sort_configs(panel.speedups["config"].unique())
    offset = configs.index(config) - (len(configs) - 1) / 2
    return panel.workloads.index(workload) + _compute_bar_width(panel) * offset


def _draw_panel(axes: Axes, panel: _Panel, colours: Mapping[str, str]) -> None:
    rows = panel.speedups[panel.speedups["workload"].isin(panel.workloads)]
    width = _compute_bar_width(panel)
    x = list(
        map(partial(_compute_bar_position, panel), rows["workload"], rows["config"], strict=True)
    )
    height = 100 * rows["speedup"]
    edge_colours = [colours[config] for config in rows["config"]]
    face_colours = [
        to_rgba("white" if is_noise else colour)
        for colour, is_noise in zip(edge_colours, rows["noise"], strict=True)
    ]

    by_workload = rows.groupby("workload")[["floor", "base_seconds"]].first().loc[panel.workloads]
    floors = 100 * by_workload["floor"].fillna(0)
    centres = np.arange(len(by_workload))
    axes.use_sticky_edges = False
    axes.bar(centres, 2 * floors, 0.96, -floors, color=plot.LIGHT_GREY, linewidth=0)
    axes.bar(x, height, 0.86 * width, color=face_colours, edgecolor=edge_colours, linewidth=1)
    errors = [height - 100 * rows["low"], 100 * rows["high"] - height]
    axes.errorbar(x, height, errors, fmt="none", ecolor=plot.BLACK, elinewidth=0.8, capsize=1.5)
    axes.axhline(0, color=plot.BLACK, linewidth=0.8)

    labels = [
        make_printable(names.strip_suite(str(workload)))
        + ("" if pd.isna(seconds) else f"\n({numbers.format_duration(seconds)})")
        for workload, seconds in by_workload["base_seconds"].items()
    ]
    axes.set_xticks(centres, labels)
    axes.tick_params("x", length=0)
