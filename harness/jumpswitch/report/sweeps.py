"""Draw each sweep as curves of time, speedup and counters over the swept value."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, cycle

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D

from jumpswitch.analysis import names
from jumpswitch.analysis.counters import IPC, compute_means
from jumpswitch.analysis.pairing import SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.sweeps import CURVE_COLUMNS, Sweep, find_sweeps
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render import numbers
from jumpswitch.render.plot import LINE_STYLES, Plot
from jumpswitch.render.table import make_printable
from jumpswitch.report.metric_titles import get_metric_title
from jumpswitch.studies import get_studies, sort_configs

__all__ = ["build_plots"]

STEM_PREFIX = "sweep"
ROWS_PER_FIGURE = 4
MAX_ROWS = 32
"""For one parameter. A sweep of several parameters has a row for each combination of the others."""

_TIME, _SPEEDUP = "time", "speedup"
_CAPTION = (
    "Counters are per operation. Whiskers are 95% confidence intervals, where a point was "
    "repeated. The time axis does not start at zero."
)
_MIN_TIME_AXIS_EXTENT = 0.05
"""The time axis covers this fraction on both sides of the mean, so that noise looks flat."""
_COUNTER_COUNT = 2
_MIN_VARIATION = 0.01
_CANDIDATE_COUNTERS = (
    *("retpolines", "rsb_misses", "btb_misses", "cond_misses", "indirect_misses", "branch_misses"),
    *("icache_misses", "dcache_misses", "l2_misses", "tlb_misses", "instructions"),
)
_COUNTERS_BY_PREFIX = {
    "jumpswitch.": "retpolines",
    **{
        f"cpu.{name}_": f"{name}_misses" for name in ("rsb", "btb", "icache", "dcache", "l2", "tlb")
    },
    "cpu.indirect_": "indirect_misses",
    "cpu.direction_": "cond_misses",
}
"""The counter that a parameter affects directly, which is drawn even if it does not vary."""
_MAX_TICK_COUNT = 9
_MIN_LOG_AXIS_RATIO = 8

type _Row = tuple[str, pd.DataFrame]
"""The title and the points of one row of panels."""


def build_plots(testbeds: Sequence[Testbed], metrics: Sequence[str] = ()) -> list[Plot]:
    """Return the figures of each swept parameter, with a row of panels for each workload.

    The panels are the time, the speedup and `metrics`, by default two counters that vary.
    """
    return _number_stems(
        plot
        for testbed in testbeds
        for sweep in find_sweeps(testbed)
        for plot in _build_sweep_plots(testbed, sweep, metrics)
    )


def build_report_plots(testbeds: Sequence[Testbed]) -> list[Plot]:
    """Return the figures of `build_plots`, except those of the sweeps that a study draws."""
    return _number_stems(
        plot
        for testbed in testbeds
        for sweep in list_generic_sweeps(testbed)
        for plot in _build_sweep_plots(testbed, sweep, ())
    )


def list_generic_sweeps(testbed: Testbed) -> list[Sweep]:
    """Return the sweeps that no study draws."""
    return [
        sweep
        for sweep in find_sweeps(testbed)
        if not any(sweep.parameter in study.list_drawn_sweeps(testbed) for study in get_studies())
    ]


def _number_stems(plots: Iterable[Plot]) -> list[Plot]:
    return [replace(plot, file_stem=f"{STEM_PREFIX}{n}") for n, plot in enumerate(plots, 1)]


def _build_sweep_plots(testbed: Testbed, sweep: Sweep, metrics: Sequence[str]) -> Iterator[Plot]:
    points = _collect_points(testbed, sweep, metrics)
    rows, quantities = list(_split_rows(points)), list(points["quantity"].unique())
    title = make_printable(f"Sweep of {sweep.parameter}, {testbed.title}")
    caption = _CAPTION
    if len(rows) > MAX_ROWS:
        caption += f" Only {MAX_ROWS} of {len(rows)} cases are drawn; the tables have all."
    for batch in batched(rows[:MAX_ROWS], ROWS_PER_FIGURE, strict=False):
        size = max(7.5, 2.9 * len(quantities)), 1 + 2.3 * len(batch)
        yield Plot(
            0, title, caption, size, partial(_draw_figure, testbed, sweep, batch, quantities)
        )


def _collect_points(testbed: Testbed, sweep: Sweep, metrics: Sequence[str]) -> pd.DataFrame:
    """Return `sweep.points` for each `quantity`, with its `y`, `low` and `high`."""
    times = sweep.points.merge(testbed.timings, on=SAMPLE_GROUP_COLUMNS)
    times = times.assign(
        quantity=_TIME,
        y=times["seconds"],
        low=times["seconds"] * np.exp(-times["margin"]),
        high=times["seconds"] * np.exp(times["margin"]),
    )
    speedups = sweep.points.merge(testbed.speedups, on=SAMPLE_GROUP_COLUMNS)
    speedups = speedups.assign(quantity=_SPEEDUP, y=speedups["speedup"])
    speedups[["y", "low", "high"]] *= 100

    means = sweep.points.merge(compute_means(testbed, metrics or [*_CANDIDATE_COUNTERS, IPC]))
    means = means.assign(
        quantity=means["metric"],
        y=means["mean"],
        low=means["mean"] - means["half_width"],
        high=means["mean"] + means["half_width"],
    )
    counters = [means[means["metric"] == name] for name in metrics or _rank_counters(sweep, means)]
    columns = [*sweep.points.columns, "quantity", "y", "low", "high"]
    return pd.concat([frame[columns] for frame in (times, speedups, *counters)], ignore_index=True)


def _rank_counters(sweep: Sweep, means: pd.DataFrame) -> list[str]:
    """Return the parameter's own counter, those that vary most beyond their intervals, and IPC."""
    curves = means.assign(
        low=means["low"].fillna(means["y"]), high=means["high"].fillna(means["y"])
    ).groupby(["metric", *CURVE_COLUMNS])
    # Adding one event per operation to the denominator discounts rare events.
    variations = (curves["low"].max() - curves["high"].min()) / (curves["y"].max() + 1)
    scores = variations.groupby("metric").max()
    for prefix, metric in _COUNTERS_BY_PREFIX.items():
        if sweep.parameter.startswith(prefix) and metric in scores:
            scores[metric] = math.inf
    varying = scores[scores > _MIN_VARIATION].drop(IPC, errors="ignore")
    return [*varying.nlargest(_COUNTER_COUNT).index, IPC][:_COUNTER_COUNT]


def _split_rows(points: pd.DataFrame) -> Iterator[_Row]:
    for (workload, params), rows in points.groupby(["workload", "fixed_params"], sort=False):
        yield make_printable(names.format_case(str(workload), str(params))), rows


def _draw_figure(
    testbed: Testbed, sweep: Sweep, rows: Sequence[_Row], quantities: Sequence[str], figure: Figure
) -> None:
    styles = dict(zip(sort_configs(sweep.points["config"]), cycle(LINE_STYLES)))
    axes_rows = figure.subplots(len(rows), len(quantities), squeeze=False)
    for axes_row, (title, points) in zip(axes_rows, rows, strict=True):
        axes_row[0].set_title(title, fontweight="bold")
        for axes, quantity in zip(axes_row, quantities, strict=True):
            _draw_panel(axes, testbed, quantity, points[points["quantity"] == quantity], styles)
            _configure_x_axis(axes, sweep)
    for axes in axes_rows[-1]:
        axes.set_xlabel(make_printable(sweep.parameter))
    handles = [Line2D([], [], color=colour, marker=marker) for colour, marker in styles.values()]
    labels = [make_printable(testbed.get_label(config)) for config in styles]
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(handles), 5))


def _draw_panel(
    axes: Axes,
    testbed: Testbed,
    quantity: str,
    points: pd.DataFrame,
    styles: Mapping[str, tuple[str, str]],
) -> None:
    if points.empty:
        axes.text(0.5, 0.5, "not in this run", transform=axes.transAxes, ha="center")
        axes.set_yticks([])
        return
    label, divisor = get_metric_title(quantity), 1.0
    if quantity == _TIME:
        unit, divisor = numbers.select_time_unit(points["y"].max())
        label = f"Time per operation ({unit})"
    elif quantity == _SPEEDUP:
        baselines = dict.fromkeys(map(testbed.get_baseline, points["config"]))
        label = f"Speedup over {' or '.join(map(testbed.get_label, baselines))} (%)"
    axes.set_ylabel(make_printable(label))
    axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    for config, curve in points.groupby("config", sort=False):
        colour, marker = styles[str(config)]
        y, low, high = (curve[column] / divisor for column in ("y", "low", "high"))
        errors = [(y - low).clip(lower=0), (high - y).clip(lower=0)]
        axes.errorbar(curve["x"], y, errors, color=colour, marker=marker, markersize=4, capsize=2)
    if quantity == _TIME:
        extents = (-_MIN_TIME_AXIS_EXTENT, _MIN_TIME_AXIS_EXTENT)
        included = [(1 + extent) * points["y"].mean() / divisor for extent in extents]
    else:
        included = [0]
    axes.update_datalim([(0, y) for y in included], updatex=False)
    axes.autoscale_view()


def _configure_x_axis(axes: Axes, sweep: Sweep) -> None:
    ticks = sweep.points.drop_duplicates("x")
    x = ticks["x"].to_numpy()
    is_evenly_spaced = np.allclose(np.diff(x, 2), 0)
    if not is_evenly_spaced and x[0] > 0 and x[-1] >= _MIN_LOG_AXIS_RATIO * x[0]:
        axes.set_xscale("log")
        axes.set_xticks([], minor=True)
    if sweep.is_numeric:
        ticks = ticks.iloc[:: math.ceil(len(ticks) / _MAX_TICK_COUNT)]
    labels = list(map(make_printable, ticks["setting"]))
    is_crowded = len(labels) * max(map(len, labels)) > 22
    axes.set_xticks(
        ticks["x"], labels, rotation=40 * is_crowded, ha="right" if is_crowded else "center"
    )
