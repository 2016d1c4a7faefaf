"""Present the times of the kernel paths as a table, a figure and a CSV file."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jumpswitch.native import output
from jumpswitch.native.kernel import speedups
from jumpswitch.native.kernel.measure import KernelMeasurements
from jumpswitch.native.kernel.speedups import BASELINE_MODE, GEOMETRIC_MEAN
from jumpswitch.render.plot import LINE_STYLES, Plot
from jumpswitch.render.table import MISSING, Entry, Table

LIMITS = (
    "This is User-Mode Linux. Unlike a real kernel, it has no privilege changes, no PTI and no "
    "interrupts, and it runs on one CPU. So a path is shorter than its system calls would be, and "
    "its speedups are greater."
)


def format_intervals(summary: pd.DataFrame) -> dict[Hashable, Entry]:
    """Format each row of a result of `speedups.average_layouts`, by its index."""
    return {
        key: Entry(f"{row['mean']:z.1f} ±{row['margin']:.1f}") for key, row in summary.iterrows()
    }


def build_table(measurements: KernelMeasurements) -> Table:
    frame = measurements.frame
    cycles = speedups.append_geometric_mean(speedups.pivot_cycles(frame))
    baseline_cycles = cycles[BASELINE_MODE].groupby("path").mean()
    branch_counts = frame.groupby("path")["branches"].first()
    mode_speedups = speedups.compute_speedups(cycles)
    entries, recovery_entries = (
        format_intervals(speedups.average_layouts(values))
        for values in (mode_speedups, speedups.compute_recovery(cycles))
    )

    rows = [
        [
            Entry(path),
            Entry(str(branch_counts[path])) if path in branch_counts else MISSING,
            Entry(f"{baseline_cycles[path]:,.0f}"),
            *(entries[path, mode] for mode in mode_speedups),
        ]
        for path in cycles.index.unique("path")
    ]
    recovery = (recovery_entries.get((GEOMETRIC_MEAN, mode), MISSING) for mode in mode_speedups)
    return Table(
        f"Speedup of kernel paths over retpolines in percent, {measurements.title}",
        ["path", "branches", "cycles", *mode_speedups.columns],
        [*rows, [Entry("cost recovered"), MISSING, MISSING, *recovery]],
        f"Means of {frame['layout'].nunique()} code layouts, with 95% intervals. The indirect "
        "branches and the cycles with retpolines are those of one pass. The last row is the "
        f"percentage of the retpolines' cost that a mode avoids, in the geometric mean. {LIMITS}",
    )


def create_plot(measurements: KernelMeasurements) -> Plot:
    cycles = speedups.append_geometric_mean(speedups.pivot_cycles(measurements.frame))
    summary = speedups.average_layouts(speedups.compute_speedups(cycles))
    paths, modes = (list(summary.index.unique(level)) for level in ("path", "mode"))

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        height = 0.8 / len(modes)
        for index, (mode, (colour, _)) in enumerate(zip(modes, LINE_STYLES, strict=False)):
            rows = summary.xs(mode, level="mode")
            positions = np.arange(len(paths)) + (index + 0.5) * height - 0.4
            style = {"elinewidth": 0.8}
            axes.barh(
                positions,
                rows["mean"],
                height,
                xerr=rows["margin"],
                color=colour,
                label=mode,
                error_kw=style,
            )
        axes.set_yticks(range(len(paths)), paths)
        axes.set_ylim(len(paths) - 0.4, -0.6)
        axes.set_xlabel("Speedup over retpolines (%), with 95% intervals over code layouts")
        axes.set_title(measurements.title)
        axes.grid(axis="x")
        axes.grid(visible=False, axis="y")
        figure.legend(loc="outside lower center", ncols=len(modes))

    size = (8.0, 1.5 + 0.42 * len(paths))
    return Plot(0, "Kernel paths in User-Mode Linux", LIMITS, size, draw_figure)


def write_csv(measurements: KernelMeasurements, directory: Path) -> None:
    measurements.frame.round(2).to_csv(directory / "kernel.csv", index=False)


def write_results(measurements: KernelMeasurements, directory: Path) -> None:
    write_csv(measurements, directory)
    output.write_plot(directory / "kernel", create_plot(measurements))
