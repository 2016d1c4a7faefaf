"""Plan a run: its cells, and the run.json that describes it."""

import importlib.metadata
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jumpswitch import store
from jumpswitch.definitions.configuration import resolve_baselines
from jumpswitch.engines.base import Engine, describe_engine
from jumpswitch.errors import LabError
from jumpswitch.guest import image
from jumpswitch.kernel import patch
from jumpswitch.qemu import get_qemu_version
from jumpswitch.runner import repetitions
from jumpswitch.runner.artifacts import Artifacts, build_cell_artifacts
from jumpswitch.runner.experiment import Experiment, Selection
from jumpswitch.runner.journal import (
    Task,
    get_current_time,
)
from jumpswitch.runner.repetitions import DEFAULT_SAMPLING, Sampling, TaskRepeater
from jumpswitch.store.run_info import collect_host_info
from jumpswitch.system import cache, host


@dataclass(frozen=True)
class RunPlan:
    """The cells of one run, and the kernels and the image that they need."""

    name: str
    description: str
    tasks: Sequence[Task]
    artifacts: Artifacts
    sampling: Sampling = DEFAULT_SAMPLING
    repeat_task: TaskRepeater = repetitions.repeat_task

    def extend_tasks(self, precision: store.PrecisionInfo | None) -> RunPlan:
        """Return the plan with the repetitions that `precision` adds, and with their kernels."""
        if not precision:
            return self
        tasks = list(repetitions.extend_tasks(self.tasks, precision.repetitions, self.repeat_task))
        cells = [task.cell for task in tasks]
        if all(cell.config.build in self.artifacts.layouts for cell in cells):
            return replace(self, tasks=tasks)
        return replace(self, tasks=tasks, artifacts=build_cell_artifacts(cells))


def plan_tasks(
    experiment: Experiment,
    selection: Selection,
    engines: Sequence[Engine],
    sampling: Sampling = DEFAULT_SAMPLING,
) -> list[Task]:
    tasks = [
        Task(engine, cell, sampling.is_extensible(engine.name, has_default_count))
        for engine in engines
        for cell, has_default_count in experiment.plan_cells(engine.name, selection)
    ]
    if not tasks:
        engine_names = " or ".join(engine.name for engine in engines)
        raise LabError(
            f"no matrix of {experiment.name} runs on {engine_names}; pass another --engine"
        )
    return tasks


def _get_tool_versions(artifacts: Artifacts) -> dict[str, str]:
    return {
        "jumpswitch": importlib.metadata.version("jumpswitch"),
        "python": platform.python_version(),
        "gcc": host.get_gcc_version(),
        "qemu": get_qemu_version(),
        **image.read_package_versions(artifacts.image),
    }


def describe_run(plan: RunPlan) -> store.RunInfo:
    """Return the run.json of a run that is about to start."""
    tasks, artifacts = plan.tasks, plan.artifacts
    engines = {task.engine.name: task.engine for task in tasks}
    configs = {task.cell.config.name: task.cell.config for task in tasks}
    workloads = {task.cell.workload.name: task.cell.workload for task in tasks}
    baselines = resolve_baselines({name: config.baseline for name, config in configs.items()})
    extensible_engines = tuple(dict.fromkeys(t.engine.name for t in tasks if t.is_extensible))
    precision = store.PrecisionInfo(half_width=plan.sampling.precision, engines=extensible_engines)
    return store.RunInfo(
        experiment=plan.name,
        description=plan.description,
        experiment_digest=cache.compute_digest([str(task.path) for task in tasks]),
        image_digest=artifacts.image.parent.name,
        configurations=tuple(
            store.ConfigInfo(
                name=config.name,
                label=config.label,
                description=config.description,
                cmdline=config.cmdline,
                kernel=artifacts.kernels[config.name].digest,
                release=artifacts.kernels[config.name].release,
                text_bytes=artifacts.kernels[config.name].text_bytes
                if config.build.is_lto
                else None,
                baseline=baselines[config.name],
                layout_control_for=config.layout_control_for,
                patches=tuple(
                    applied_patch.name for applied_patch in patch.read_build_patches(config.build)
                ),
            )
            for config in configs.values()
        ),
        workloads=tuple(
            store.WorkloadInfo(
                name=workload.name,
                label=workload.label,
                groups=workload.groups,
                digest=cache.compute_digest(workload.model_dump(mode="json")),
            )
            for workload in workloads.values()
        ),
        engines=tuple(map(describe_engine, engines.values())),
        host=collect_host_info(),
        tools=_get_tool_versions(artifacts),
        started=get_current_time(),
        cells=len(tasks),
        cell_order=tuple(dict.fromkeys(task.key.sample_group for task in tasks)),
        layout=plan.sampling.layout,
        precision=precision if extensible_engines else None,
    )
