"""`jumpswitch run`."""

import logging
import os
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from jumpswitch.cli.commands import (
    BootCpu,
    Configs,
    Cpu,
    Experiment,
    LayoutName,
    Precision,
    Repeat,
    Workloads,
    parse_sampling,
    split_names,
)
from jumpswitch.errors import LabError
lazy from jumpswitch import report as reporting
lazy from jumpswitch import store
lazy from jumpswitch.engines.base import EngineOptions
lazy from jumpswitch.engines.selection import AUTO, check_option_is_used
lazy from jumpswitch.fleet.executor import connect_executor
lazy from jumpswitch.report.terminal import print_preview, print_speedups
lazy from jumpswitch.runner import artifacts, journal, orchestration
lazy from jumpswitch.runner.executor import Executor, LocalExecutor
lazy from jumpswitch.runner.experiment import Selection, load_experiment
lazy from jumpswitch.runner.plan import RunPlan, plan_tasks
lazy from jumpswitch.store import Run
lazy from jumpswitch.system.log import get_console

logger = logging.getLogger(__name__)

MAX_LISTED_FAILURES = 10
GEM5_VARIABLE = "JUMPSWITCH_GEM5"


def command(
    experiment: Experiment,
    config: Configs = None,
    workload: Workloads = None,
    engine: Annotated[
        list[str] | None,
        typer.Option(
            metavar="E,F",
            help="kvm, gem5, model, or auto: kvm if a probe guest boots, and otherwise model.",
            show_default="auto",
        ),
    ] = None,
    cpu: Cpu = None,
    gem5: Annotated[
        Path | None,
        typer.Option(metavar="PATH", envvar=GEM5_VARIABLE, help="The gem5 engine's binary."),
    ] = None,
    boot_cpu: BootCpu = None,
    repeat: Repeat = None,
    precision: Precision = None,
    layout: LayoutName = "varied",
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The run's directory.", show_default="results/EXPERIMENT-DIGEST"
        ),
    ] = None,
) -> None:
    """Run an experiment, or resume it, and report on it."""
    definition = load_experiment(experiment)
    selection = Selection.from_arguments(
        split_names("--config", config), split_names("--workload", workload), repeat
    )
    sampling = parse_sampling(layout, precision, repeat)
    engine_names = split_names("--engine", engine) or [AUTO]
    if gem5 and gem5 != Path(os.environ.get(GEM5_VARIABLE, "")):
        check_option_is_used("gem5", engine_names)
    if out:
        journal.check_run_directory(out)
    get_boot_files = partial(artifacts.build_boot_files, definition.get_first_config(selection))
    with ExitStack() as stack:
        executor = stack.enter_context(_open_executor(scheduler))
        options = EngineOptions(cpu, gem5, layout=sampling.layout, boot_cpu=boot_cpu)
        engines = executor.select_engines(engine_names, options, get_boot_files)
        tasks = plan_tasks(definition, selection, engines, sampling)
        cell_artifacts = artifacts.build_cell_artifacts([task.cell for task in tasks])
        plan = RunPlan(definition.name, definition.description, tasks, cell_artifacts, sampling)
        run = stack.enter_context(
            orchestration.execute_run(
                plan, executor, out, on_partial_run=_report_run, on_preview=_print_preview
            )
        )
        _report_run(run)
    _exit_on_failures(run)


def _report_run(run: Run) -> None:
    report_path = run.directory / store.REPORT
    if run.info.measured:
        print_speedups(run, Console())
    for reason in run.info.format_skip_reasons():
        logger.info("%s", reason)
    if not report_path.exists():
        reporting.write_report(run.directory)
    logger.info("Report: %s\nFigures: %s", report_path, run.directory / "figures")


def _print_preview(run: Run) -> None:
    # Standard output is for the final tables.
    print_preview(run, get_console())


def _open_executor(scheduler: str | None) -> AbstractContextManager[Executor]:
    if scheduler is None:
        return nullcontext(LocalExecutor())
    return connect_executor(scheduler)


def _exit_on_failures(run: Run) -> None:
    if not run.failures:
        return
    lines = [f"{len(run.failures)} of {run.info.cells} cells failed:"]
    for failure in run.failures[:MAX_LISTED_FAILURES]:
        lines.append(f"  {run.directory / failure.log}: {failure.error.splitlines()[0]}")
    if len(run.failures) > MAX_LISTED_FAILURES:
        lines.append("  The report lists the rest.")
    raise LabError("\n".join([*lines, "The same command retries them."]))
