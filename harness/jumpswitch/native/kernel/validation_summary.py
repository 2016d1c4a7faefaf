"""Present the model's errors on the kernel paths as tables, a figure and a TOML file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jumpswitch.definitions.model_error import MODEL_ERROR_FILE
from jumpswitch.native import output
from jumpswitch.native.kernel import speedups, validation
from jumpswitch.native.kernel.measure import KernelMeasurements
from jumpswitch.native.kernel.speedups import BASELINE_MODE, UNPROTECTED_MODE
from jumpswitch.native.kernel.summary import format_intervals
from jumpswitch.native.validation.summary import GROUPS
from jumpswitch.render.plot import BLUE, GREY, ORANGE, Plot
from jumpswitch.render.table import Entry, Table, make_printable


def _split_groups(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for title, is_held_out in GROUPS.items():
        if not (group := frame[frame["held_out"] == is_held_out]).empty:
            yield title, group


def _average_overheads(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    overheads = speedups.compute_overheads(speedups.pivot_cycles(frame, column))
    return speedups.average_layouts(overheads)


def _average_cycles(frame: pd.DataFrame) -> pd.DataFrame:
    """Return each path's measured and estimated cycles with plain indirect branches."""
    rows = frame[frame["mode"] == UNPROTECTED_MODE]
    return rows.groupby("path", sort=False)[["cycles", "estimated"]].mean()


def _build_table(title: str, frame: pd.DataFrame, cpu_name: str) -> Table:
    cycles = _average_cycles(frame)
    measured, estimated = (_average_overheads(frame, column) for column in ("cycles", "estimated"))
    measured_entries = format_intervals(measured)
    errors = validation.compute_path_errors(frame)
    rows = [
        [
            Entry(path),
            *(Entry(f"{cycles[column][path]:,.0f}") for column in cycles),
            measured_entries[path, BASELINE_MODE],
            Entry(f"{estimated['mean'][path, BASELINE_MODE]:.1f}"),
            Entry(f"{errors['cycles'][path]:+z.1f}"),
            Entry(f"{errors['overhead'][path]:+z.1f}"),
            Entry(f"{errors['distance'][path]:.1f}"),
        ]
        for path in map(str, errors.index)
    ]
    return Table(
        f"{title}: kernel paths, measured and estimated",
        [
            *("path", "cycles", "estimated", "overhead, %", "estimated"),
            *("cycle error, %", "overhead error, %", "promotion error, points"),
        ],
        rows,
        "The cycles are those with plain indirect branches, and the overhead is that of "
        f"retpolines. {validation.compute_model_error(frame, cpu_name).format_sentence()}",
    )


def build_tables(measurements: KernelMeasurements) -> Iterator[Table]:
    for title, group in _split_groups(measurements.frame):
        yield _build_table(title, group, measurements.cpu_name)


def _create_plot(measurements: KernelMeasurements) -> Plot:
    def list_points(frame: pd.DataFrame) -> dict[str, list[pd.Series]]:
        overheads = [_average_overheads(frame, name)["mean"] for name in ("cycles", "estimated")]
        is_baseline = overheads[0].index.get_level_values("mode") == BASELINE_MODE
        cycles = _average_cycles(frame)
        return {
            "Cycles of one pass": [cycles[column] for column in cycles],
            "Overhead of retpolines (%)": [values[is_baseline] for values in overheads],
            "Overhead of promotion (%)": [values[~is_baseline] for values in overheads],
        }

    def draw_figure(figure: Figure) -> None:
        panels = figure.subplots(1, 3)
        styles = ((BLUE, "o"), (ORANGE, "s"))
        for (label, group), (colour, marker) in zip(
            _split_groups(measurements.frame), styles, strict=False
        ):
            for axes, (title, points) in zip(panels, list_points(group).items(), strict=True):
                axes.scatter(*points, s=16, color=colour, marker=marker, label=label)
                axes.set(title=title, xlabel="Measured", ylabel="Estimated")
        for axes in panels:
            scale = {"value": "symlog", "linthresh": 10} if axes is panels[-1] else {"value": "log"}
            axes.set_xscale(**scale)
            axes.set_yscale(**scale)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter("{x:,.0f}")
                axis.set_minor_formatter("")
            axes.autoscale_view()
            limits = np.array([axes.get_xlim(), axes.get_ylim()])
            diagonal = (limits.min(), limits.max())
            axes.plot(diagonal, diagonal, color=GREY, linewidth=0.8, zorder=0)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)

    title = f"The model's estimates for kernel paths, and their times {measurements.title}"
    return Plot(0, title, "The line is an error of zero.", (11.0, 4.2), draw_figure)


def write_results(measurements: KernelMeasurements, directory: Path) -> None:
    """Write the figure, and the error on the held-out paths."""
    *_, (_, held_out) = _split_groups(measurements.frame)
    error = validation.compute_model_error(held_out, make_printable(measurements.cpu_name))
    header = "# Written by `jumpswitch native --kernel --validate`, for the held-out paths.\n"
    (directory / MODEL_ERROR_FILE.name).write_text(header + error.format_toml())
    output.write_plot(directory / "kernel-validation", _create_plot(measurements))
