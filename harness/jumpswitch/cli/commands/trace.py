"""`jumpswitch trace`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from jumpswitch.cli import completion
from jumpswitch.cli.commands import AsJson, Config, ConfigFile, Cpu, find_config
from jumpswitch.errors import LabError
lazy from jumpswitch.definitions.cell import Cell
lazy from jumpswitch.definitions.cpu_profile import DEFAULT_CPU_PROFILE, load_cpu_profile
lazy from jumpswitch.definitions.workload import select_workloads
lazy from jumpswitch.engines.model import ModelEngine, tracing
lazy from jumpswitch.runner import artifacts
lazy from jumpswitch.runner.experiment import load_experiment


def command(
    config: Config,
    workload: Annotated[
        str,
        typer.Option(
            metavar="X", help="One workload.", autocompletion=completion.complete_workloads
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The trace. The suffix .xz or .gz compresses it.",
            show_default="WORKLOAD-CONFIG.champsimtrace.xz",
        ),
    ] = None,
    vcpu: Annotated[
        int, typer.Option(metavar="N", help="The vCPU to trace. A load generator runs on 1.")
    ] = 0,
    seed: Annotated[int, typer.Option(metavar="N", min=1, help="The repetition's number.")] = 1,
    cpu: Cpu = None,
    experiment: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Write a workload's measured region, with the kernel, as a trace for ChampSim."""
    configuration = find_config(config, experiment)
    user_workloads = load_experiment(experiment).workload if experiment else {}
    first, *others = select_workloads([workload], user_workloads)
    if others:
        raise LabError(
            f"{workload} has {1 + len(others)} workloads; select one, such as {first.name}"
        )
    cpu_profile = load_cpu_profile(cpu or DEFAULT_CPU_PROFILE)
    path = out or Path(f"{first.name}-{configuration.name}.champsimtrace.xz")
    tracing.check_trace_path(path)

    cell = Cell(configuration, first, seed)
    built = artifacts.build_cell_artifacts([cell])
    engine = ModelEngine(cpu_profile, cpu_profile.name)
    ops, instructions, branches = engine.write_trace(
        cell, built.get_kernel(cell), built.image, path, vcpu
    )
    if as_json:
        record = {"file": str(path), "ops": ops, "instructions": instructions, "branches": branches}
        typer.echo(json.dumps(record, indent=2))
    else:
        typer.echo(
            f"{path}: {instructions:,} instructions and {branches:,} branches in {ops:,} operations"
        )
