"""Find when an unfinished run has the cells for a first table of speedups."""

from collections.abc import Sequence
from dataclasses import replace

from jumpswitch.analysis.names import get_suite
from jumpswitch.engines import get_engine_spec
from jumpswitch.engines.base import Engine
from jumpswitch.runner.journal import Task
from jumpswitch.store import Run


class PreviewSchedule:
    """Tracks the first repetition of each suite of workloads, without sweeps."""

    def __init__(self, engine: Engine, pending: Sequence[Task]) -> None:
        # Computing a table would disturb a measurement on the same host.
        is_measured = get_engine_spec(engine.name).kind == "measured"
        self._unfinished_keys = {
            task.key: get_suite(task.cell.workload.name)
            for task in pending
            if task.cell.repetition == 1 and not task.params and not is_measured
        }

    def record_task(self, task: Task) -> bool:
        """Mark `task` as finished, and return whether that completes its suite."""
        suite = self._unfinished_keys.pop(task.key, None)
        return suite is not None and suite not in self._unfinished_keys.values()


def select_suite_samples(run: Run, task: Task) -> Run:
    """Return `run` with only the first repetition of the engine and suite of `task`."""
    samples = run.samples
    is_selected = (
        (samples["engine"] == task.engine.name)
        & (samples["repetition"] == 1)
        & (samples["params"] == "")
        & (samples["workload"].map(get_suite) == get_suite(task.cell.workload.name))
    )
    return replace(run, samples=samples[is_selected])
