"""Present the times of the kernel paths under safe RET."""

import pandas as pd

from jumpswitch.native.kernel import speedups
from jumpswitch.native.kernel.measure import KernelMeasurements
from jumpswitch.native.kernel.speedups import SAFE_RET_MODE, UNPROTECTED_MODE
from jumpswitch.native.kernel.summary import format_intervals
from jumpswitch.render.table import MISSING, Entry, Table


def pivot_return_cycles(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `speedups.pivot_cycles` for the modes with safe RET and the unprotected one."""
    is_selected = speedups.has_safe_ret(frame) | (frame["mode"] == UNPROTECTED_MODE)
    return speedups.append_geometric_mean(speedups.pivot_modes(frame[is_selected], "cycles"))


def build_table(measurements: KernelMeasurements) -> Table:
    frame = measurements.frame
    cycles = pivot_return_cycles(frame)
    return_counts = frame.groupby("path")["returns"].first()
    recovery = speedups.compute_recovery(cycles, SAFE_RET_MODE)
    overhead_entries, recovery_entries = (
        format_intervals(speedups.average_layouts(values))
        for values in (speedups.compute_overheads(cycles), recovery)
    )
    rows = [
        [
            Entry(path),
            Entry(str(return_counts[path])) if path in return_counts else MISSING,
            overhead_entries[path, SAFE_RET_MODE],
            *(recovery_entries[path, mode] for mode in recovery),
        ]
        for path in cycles.index.unique("path")
    ]
    return Table(
        "The overhead of retpolines and safe RET, and the share removed, in percent, "
        f"{measurements.title}",
        ["path", "returns", "overhead", *recovery.columns],
        rows,
        f"Means of {frame['layout'].nunique()} code layouts, with 95% intervals. The overhead is "
        f"the time of {SAFE_RET_MODE} over that of {UNPROTECTED_MODE}, which has neither defence.",
    )
