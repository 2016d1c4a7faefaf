"""Plot the results of the microbenchmarks as one figure."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jumpswitch.native import published, structures
from jumpswitch.native.branch_benchmarks import (
    CALLS,
    CALLS_WITHOUT_SWITCH,
    CHAIN_LENGTHS,
    DISPATCH_SHAPES,
    PATTERNS,
    RSB_DEPTHS,
    TARGET_COUNTS,
)
from jumpswitch.native.measure import Measurements
from jumpswitch.native.tables import CHAIN_LABELS
from jumpswitch.native.trials import Median
from jumpswitch.render.plot import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SKY_BLUE,
    VERMILION,
    Plot,
)

COLOURS = dict(zip(DISPATCH_SHAPES, (GREY, VERMILION, ORANGE, SKY_BLUE, GREEN), strict=True))
MARKERS = dict(zip(DISPATCH_SHAPES, "osv^D", strict=True))
LAYOUT = [
    ["calls", "predictable-alone", "random-alone"],
    ["calls", "predictable-beside", "random-beside"],
    ["published", "overlap", "rsb"],
]


def split_error_bars(medians: Sequence[Median]) -> tuple[list[float], list[list[float]]]:
    """Return the values of `medians`, and the lengths of their lower and upper error bars."""
    below = [median.value - median.low for median in medians]
    above = [median.high - median.value for median in medians]
    return [median.value for median in medians], [below, above]


def _draw_curve(
    axes: Axes, measurements: Measurements, key: str, sizes: Sequence[int], shape: str, **style: str
) -> None:
    values, errors = split_error_bars([measurements.cycles[f"{key}/{size}"] for size in sizes])
    default_style = {
        "color": COLOURS[shape],
        "marker": MARKERS[shape],
        "markersize": 4,
        "label": shape,
    }
    axes.errorbar(sizes, values, errors, **(default_style | style))  # type: ignore[arg-type]


def _configure_horizontal_bars(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x")
    axes.grid(False, axis="y")


def _draw_calls(axes: Axes, measurements: Measurements) -> None:
    for offset, (chain_case, colour) in enumerate(
        zip(CHAIN_LABELS, (BLUE, SKY_BLUE, PURPLE), strict=True), -1
    ):
        values, errors = split_error_bars(
            [measurements.cycles[f"call/{call}/{chain_case}"] for call in CALLS]
        )
        positions = np.arange(len(CALLS)) + 0.28 * offset
        bars = axes.barh(
            positions, values, 0.28, xerr=errors, color=colour, label=CHAIN_LABELS[chain_case]
        )
        axes.bar_label(bars, fmt="%.0f", fontsize=8, padding=2)
    _configure_horizontal_bars(axes, list(CALLS))
    axes.margins(x=0.1)
    axes.set(title="A call and its return", xlabel="Cycles")
    axes.legend(loc="upper right")


def _draw_published(axes: Axes, measurements: Measurements) -> None:
    calls = list(dict.fromkeys(result.call for result in published.RESULTS))
    values, errors = split_error_bars([measurements.compute_call_overhead(call) for call in calls])
    axes.barh(range(len(calls)), values, 0.6, xerr=errors, color=SKY_BLUE, label="measured")
    sources = dict.fromkeys(result.source for result in published.RESULTS)
    for source, marker in zip(sources, "oxD", strict=True):
        results = [result for result in published.RESULTS if result.source == source]
        positions = [calls.index(result.call) for result in results]
        added_cycles = [result.added_cycles for result in results]
        axes.scatter(added_cycles, positions, 22, BLACK, marker=marker, label=source, zorder=3)
    _configure_horizontal_bars(axes, calls)
    axes.set_ylim(top=-1.3)
    axes.set(title="Added to an indirect call, and published results", xlabel="Cycles")
    axes.legend(loc="upper center", ncols=4, columnspacing=0.8, handletextpad=0.3)


def _draw_dispatch(axes: Axes, measurements: Measurements, pattern: str, chain_case: str) -> None:
    for shape in DISPATCH_SHAPES:
        _draw_curve(
            axes, measurements, f"dispatch/{shape}/{pattern}-{chain_case}", TARGET_COUNTS, shape
        )
    axes.set_xscale("log", base=2)
    axes.set_xticks(TARGET_COUNTS, map(str, TARGET_COUNTS))
    title = f"{pattern.capitalize()} targets, {CHAIN_LABELS[chain_case]}"
    axes.set(title=title, xlabel="Targets", ylabel="Cycles")


def _draw_overlap(axes: Axes, measurements: Measurements) -> None:
    for case, line_style in ("before", "-"), ("beside", ":"):
        for shape, call in CALLS_WITHOUT_SWITCH.items():
            label = f"{shape}, chain {case} the call"
            _draw_curve(
                axes,
                measurements,
                f"overlap/{call}/{case}",
                CHAIN_LENGTHS,
                shape,
                ls=line_style,
                label=label,
            )
    axes.set(
        title="Overlap with dependent additions", xlabel="Additions in the chain", ylabel="Cycles"
    )
    axes.set_ylim(0)
    axes.legend(loc="upper left")


def _draw_rsb(axes: Axes, measurements: Measurements) -> None:
    stack = structures.infer_return_stack(measurements)
    curves = {"nest": (BLUE, "one shared return")}
    if stack and stack.has_fallback:
        curves = {"flush/two-sites": (BLUE, "two callers"), "flush/one-site": (GREY, "one caller")}
    for name, (colour, label) in curves.items():
        style = {"color": colour, "marker": "", "label": label}
        _draw_curve(axes, measurements, f"rsb/{name}", RSB_DEPTHS, "indirect", **style)
    if stack:
        depth = stack.entry_count
        axes.axvline(depth, color=GREY, linestyle="--", label=f"{depth} entries")
    axes.legend(loc="lower right")
    axes.set(title="The depth of the RSB", xlabel="Nested calls", ylabel="Cycles")


def create_plot(measurements: Measurements) -> Plot:
    def draw_figure(figure: Figure) -> None:
        panels = figure.subplot_mosaic(LAYOUT)  # type: ignore[arg-type]
        _draw_calls(panels["calls"], measurements)
        _draw_published(panels["published"], measurements)
        first_panel = panels["predictable-alone"]
        for pattern in PATTERNS:
            for chain_case in ("alone", "beside"):
                panels[f"{pattern}-{chain_case}"].sharey(first_panel)
                _draw_dispatch(panels[f"{pattern}-{chain_case}"], measurements, pattern, chain_case)
        first_panel.set_ylim(0)
        first_panel.legend(loc="upper left", ncols=2)
        _draw_overlap(panels["overlap"], measurements)
        _draw_rsb(panels["rsb"], measurements)

    title = f"Branches and their defences, {measurements.title}"
    return Plot(0, title, "Medians with 95% intervals.", (13.5, 9.5), draw_figure)
