"""Run the kernel paths under the model, and compare its estimates with the measurements."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd

from jumpswitch import program
from jumpswitch.definitions.cpu_profile import CpuProfile
from jumpswitch.definitions.model_error import ModelError
from jumpswitch.errors import LabError
from jumpswitch.native.kernel import driver, speedups
from jumpswitch.native.kernel.measure import KEY_COLUMNS, KernelMeasurements
from jumpswitch.native.kernel.speedups import BASELINE_MODE
from jumpswitch.system.process import get_cpu_count

EVENT_COLUMNS = {"estimated": "cycles", "instructions": "instructions", "retpolines": "retpolines"}
"""The event of the model that each column of kernel.csv holds, for one pass."""


def _estimate_layout(
    layout: int, kernel: Path, cpu_profile: CpuProfile
) -> Iterator[tuple[str | float, ...]]:
    with tempfile.TemporaryDirectory() as directory:
        script = driver.format_model_script("linux")
        result = program.run(cpu_profile, script, {"linux": kernel}, Path(directory))
    paths = driver.parse_output(result.output)
    regions = [(path, mode) for path in paths for mode in path.region_modes]
    if len(regions) != len(result.intervals):
        raise LabError(
            f"User-Mode Linux marked {len(regions)} regions, "
            f"but the model counted {len(result.intervals)}"
        )
    for (path, mode), events in zip(regions, result.intervals, strict=True):
        counts = (events[event] / path.pass_count for event in EVENT_COLUMNS.values())
        yield (path.name, layout, mode, *counts)


def add_estimates(
    measurements: KernelMeasurements, kernels: Sequence[Path], cpu_profile: CpuProfile
) -> KernelMeasurements:
    """Return `measurements` with `EVENT_COLUMNS`, from one run of each of `kernels`."""

    def list_rows(layout: int) -> list[tuple[str | float, ...]]:
        return list(_estimate_layout(layout, kernels[layout], cpu_profile))

    with ThreadPoolExecutor(get_cpu_count()) as pool:
        rows = [row for rows in pool.map(list_rows, range(len(kernels))) for row in rows]
    estimates = pd.DataFrame(rows, columns=[*KEY_COLUMNS, *EVENT_COLUMNS])
    return replace(measurements, frame=measurements.frame.merge(estimates, on=KEY_COLUMNS))


def compute_path_errors(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the errors of each path, from its cycles averaged over the layouts.

    `cycles` is the mean over the modes, in percent. `overhead` is that of retpolines, in percent
    of the measured overhead. Both are signed. `cycles_size` is the mean of the absolute errors,
    and `distance` is the same for the overheads of the other defences, in percentage points.
    """
    measured, estimated = (
        speedups.pivot_cycles(frame, column).groupby("path", sort=False).mean()
        for column in ("cycles", "estimated")
    )
    measured_overheads, estimated_overheads = map(speedups.compute_overheads, (measured, estimated))
    differences = estimated_overheads - measured_overheads
    cycle_errors = 100 * (estimated / measured - 1)
    return pd.DataFrame(
        {
            "cycles": cycle_errors.mean(axis=1),
            "cycles_size": cycle_errors.abs().mean(axis=1),
            "overhead": 100 * differences[BASELINE_MODE] / measured_overheads[BASELINE_MODE],
            "distance": differences.drop(columns=BASELINE_MODE).abs().mean(axis=1),
        }
    )


def compute_model_error(frame: pd.DataFrame, cpu_name: str) -> ModelError:
    """Return the mean absolute errors over the paths in `frame`."""
    errors = compute_path_errors(frame).abs().mean().round(1)
    return ModelError(
        cpu=cpu_name,
        path_count=frame["path"].nunique(),
        cycles_percent=errors["cycles_size"],
        overhead_percent=errors["overhead"],
        distance_points=errors["distance"],
    )
