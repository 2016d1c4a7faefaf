"""`jumpswitch profile`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from jumpswitch.cli.commands import AsJson, Configs, RunDirectory, Workloads, split_names
from jumpswitch.errors import LabError
lazy from jumpswitch import store
lazy from jumpswitch.report.profile import terminal


def command(
    directory: RunDirectory,
    config: Configs = None,
    workload: Workloads = None,
    metric: Annotated[
        str,
        typer.Option(metavar="M", help="cycles, instructions, retpolines, or such as btb_misses."),
    ] = "cycles",
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="The number of rows.", show_default="10, and all in JSON"
        ),
    ] = None,
    inclusive: Annotated[
        bool, typer.Option("--inclusive", help="Sort by the cost that includes callees.")
    ] = False,
    lines: Annotated[bool, typer.Option("--lines", help="List source lines.")] = False,
    annotate: Annotated[
        str | None,
        typer.Option(metavar="FUNCTION", help="Show this function's source and instructions."),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write pprof files and folded stacks to this directory."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the functions that cost most, or their change between two configurations."""
    modes = {"--lines": lines, "--annotate": annotate is not None, "--export": export}
    if len(chosen := [option for option, value in modes.items() if value]) > 1:
        raise LabError(f"{' and '.join(chosen)} cannot be combined")
    view = terminal.ProfileView(metric, "inclusive" if inclusive else "self", top, lines, annotate)
    selections = terminal.select_cases(
        store.load(directory), split_names("--workload", workload), split_names("--config", config)
    )
    if export:
        terminal.export_profiles(selections, metric, export)
    else:
        terminal.print_profiles(selections, view, Console(), as_json=as_json)
