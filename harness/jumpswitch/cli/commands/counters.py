"""`jumpswitch counters`."""

from typing import Annotated

import typer
from rich.console import Console

from jumpswitch.cli.commands import AsJson, Configs, RunDirectory, Workloads, split_names
lazy from jumpswitch import store
lazy from jumpswitch.report.terminal import print_counters


def command(
    directory: RunDirectory,
    config: Configs = None,
    workload: Workloads = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="M,N",
            help="Metrics of samples.csv, ipc, btb_mpki and the like, or all of mpki or miss_rate.",
        ),
    ] = None,
    scope: Annotated[str, typer.Option(metavar="S", help="total, kernel or client.")] = "total",
    changes: Annotated[
        bool,
        typer.Option(
            "--changes",
            help="Add each change from the first of --config, or else from the baseline.",
            show_default="with two configurations",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print counters per operation, IPC, MPKI and miss rates, by configuration."""
    print_counters(
        store.load(directory),
        Console(),
        configs=split_names("--config", config),
        workloads=split_names("--workload", workload),
        metrics=split_names("--metric", metric),
        scope=scope,
        changes=changes,
        as_json=as_json,
    )
