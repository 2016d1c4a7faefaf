"""Plan a comparison, build its kernels and measure them. The result is an ordinary run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jumpswitch.analysis.testbed import split
from jumpswitch.compare import layouts, variants
from jumpswitch.compare.cached_engine import CachedEngine
from jumpswitch.compare.prefetch import PrefetchingExecutor
from jumpswitch.compare.summary import ComparedKernel, ComparisonSummary
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import Configuration, load_configuration
from jumpswitch.definitions.workload import Workload
from jumpswitch.engines import get_engine_spec
from jumpswitch.engines.base import Engine, EngineOptions
from jumpswitch.runner import artifacts
from jumpswitch.runner.artifacts import Artifacts
from jumpswitch.runner.executor import LocalExecutor
from jumpswitch.runner.journal import Task
from jumpswitch.runner.orchestration import execute_run
from jumpswitch.runner.plan import RunPlan
from jumpswitch.runner.repetitions import Sampling, repeat_task


@dataclass(frozen=True)
class Comparison:
    kernels: Sequence[Configuration]
    workloads: Sequence[Workload]
    repetition_count: int | None
    """`--repeat`, or None for each engine's default."""
    cell_params: tuple[tuple[str, str], ...]
    sampling: Sampling
    engine_names: Sequence[str]
    engine_options: EngineOptions
    limit: float | None
    """`--fail-above`."""
    is_chain: bool = False
    """Whether each kernel's baseline is the previous kernel, instead of the first."""

    def _get_baseline(self, index: int) -> Configuration:
        return self.kernels[max(index - 1, 0) if self.is_chain else 0]

    def _is_relinked(self, engine_name: str) -> bool:
        return self.sampling.layout == "varied" and not get_engine_spec(engine_name).varies_layout

    def _get_repetition_count(self, engine_name: str) -> int:
        return self.repetition_count or get_engine_spec(engine_name).default_repetitions

    def _repeat_task(self, first_task: Task, repetition: int) -> Task:
        task = repeat_task(first_task, repetition)
        if not self._is_relinked(task.engine.name):
            return task
        config = layouts.get_layout(task.cell.config, repetition)
        return replace(task, cell=replace(task.cell, config=config))

    def _create_tasks(self, engine: Engine) -> Iterator[Task]:
        engine = CachedEngine(engine) if get_engine_spec(engine.name).caches_cells else engine
        is_extensible = self.sampling.is_extensible(engine.name, self.repetition_count is None)
        for workload in self.workloads:
            for index, kernel in enumerate(
                variants.align_boot_parameters(self.kernels, engine.name)
            ):
                relations = {"baseline": self._get_baseline(index).name, "layout_control_for": None}
                config = layouts.get_layout(kernel.model_copy(update=relations), 1)
                task = Task(engine, Cell(config, workload, 1, self.cell_params), is_extensible)
                for repetition in range(1, self._get_repetition_count(engine.name) + 1):
                    yield self._repeat_task(task, repetition)

    def _build_artifacts(self, configs: Iterable[Configuration]) -> Artifacts:
        """Build `configs`. The baseline is last, since another kernel is more likely to fail."""
        names = [kernel.name for kernel in self.kernels]
        ordered_configs = sorted(configs, key=lambda config: -names.index(config.name))
        return artifacts.build_artifacts(ordered_configs, self.workloads)

    def build_kernel(self, kernel: Configuration) -> None:
        """Build the first link of `kernel`, or raise BuildError."""
        artifacts.build_configuration_kernel(layouts.get_layout(kernel, 1))

    def _get_boot_files(self) -> tuple[Path, Path]:
        built = self._build_artifacts(layouts.get_layout(kernel, 1) for kernel in self.kernels)
        for kernel in self.kernels:
            if not kernel.build.has_initramfs:
                return built.kernels[kernel.name].vmlinux, built.image
        return artifacts.build_boot_files(load_configuration(variants.STOCK))

    def _create_plan(self) -> RunPlan:
        """Select the engines, and build the kernels that they need."""
        selected_engines = LocalExecutor().select_engines(
            self.engine_names, self.engine_options, self._get_boot_files
        )
        tasks = [task for engine in selected_engines for task in self._create_tasks(engine)]
        baseline, *variant_names = (kernel.name for kernel in self.kernels)
        relation = "in series after" if self.is_chain else "against"
        return RunPlan(
            "compare",
            f"{', '.join(variant_names)} {relation} {baseline}",
            tasks,
            self._build_artifacts(task.cell.config for task in tasks),
            self.sampling,
            self._repeat_task,
        )

    def _list_cautions(self, plan: RunPlan) -> Iterator[str]:
        digests = {name: kernel.digest for name, kernel in plan.artifacts.kernels.items()}
        unrelinkable = dict.fromkeys(
            task.cell.config.name
            for task in plan.tasks
            if self._is_relinked(task.engine.name)
            and task.cell.repetition == 2
            and plan.artifacts.get_kernel(task.cell).digest == digests[task.cell.config.name]
        )
        if unrelinkable and len(set(digests.values())) > 1:
            yield (
                f"{' and '.join(unrelinkable)} cannot be relinked, so the intervals lack that "
                "noise. A small change may be due to code layout alone."
            )
        for index, kernel in enumerate(self.kernels[1:], 1):
            baseline = self._get_baseline(index)
            if (digests[kernel.name], kernel.cmdline) == (digests[baseline.name], baseline.cmdline):
                module_hint = " If it changes a module, load that with --module."
                yield (
                    f"{kernel.name} is the same binary as {baseline.name}. If it changes code that "
                    "this configuration does not compile, enable that with --base-kconfig."
                    f"{module_hint if kernel.build.dotconfig else ''}"
                )

    def execute(self, directory: Path | None) -> ComparisonSummary:
        """Build and measure the kernels. `directory` is the run's, or None for the default."""
        plan = self._create_plan()
        repetition_count = self._get_repetition_count(plan.tasks[0].engine.name)
        executor = PrefetchingExecutor(repetition_count)
        # A comparison needs all its kernels, so the first failed cell ends it.
        with execute_run(plan, executor, directory, fail_fast=True) as run:
            return ComparisonSummary(
                [ComparedKernel(config.name, run, config) for config in run.info.configurations],
                [workload.name for workload in run.info.workloads],
                split(run.samples, run.info),
                list(self._list_cautions(plan)),
                self.limit,
                repetition_count,
            )
