"""The `jumpswitch` command. It registers the modules of `commands`, and reports their errors."""

import errno
import importlib
import logging
import pkgutil
import sys
from collections.abc import Callable
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer
from typer.main import get_command

from jumpswitch.cli import commands
from jumpswitch.errors import LabError
from jumpswitch.system import log

logger = logging.getLogger(__name__)

# The panels of `--help`, in order. A command that is not listed here comes last.
PANELS = {
    "Measure": ("run", "compare", "native", "trace", "list"),
    "Read a run": ("report", "profile", "sites", "counters"),
    "Work on a kernel": ("build", "shell", "selftest", "audit"),
    "Maintain this host": ("setup", "doctor", "cache", "fleet"),
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"jumpswitch {version('jumpswitch')}")
        raise typer.Exit


def _set_verbosity(is_verbose: bool) -> None:
    if is_verbose:
        log.enable_verbose_logging()


def _declare_global_options(
    show_version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose",
            "-v",
            callback=_set_verbosity,
            expose_value=False,
            help="Print each external command.",
        ),
    ] = False,
) -> None:
    """Measure what speculative-execution defences cost a Linux kernel."""


def _share_option(option: object, group: Any) -> None:
    """Add `option` to every command below `group`, so that it may follow a command's name."""
    for subcommand in getattr(group, "commands", {}).values():
        subcommand.params.append(option)
        _share_option(option, subcommand)


def _hide_flag_types(command: Any, parent_context: typer.Context | None = None) -> None:
    """Stop `--help` from showing `<bool>` after each flag, as Typer 0.37 does, in all commands."""
    context = command.context_class(command, parent_context, **command.context_settings)
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_flag_types(subcommand, context)


def create_application() -> Callable[[], object]:
    app = typer.Typer(
        callback=_declare_global_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    module_names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    panels = {
        name: title for title, names in PANELS.items() for name in names if name in module_names
    }
    for name in [*panels, *(name for name in module_names if name not in panels)]:
        command = importlib.import_module(f"{commands.__name__}.{name}").command
        panel = panels.get(name, "Other")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(command)
    root_command = get_command(app)
    (verbose,) = (option for option in root_command.params if option.name == "verbose")
    _share_option(verbose, root_command)
    _hide_flag_types(root_command)
    return root_command


def _format_os_error(error: OSError) -> str:
    message = (
        f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    )
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{message}. Free some space, and the same command resumes"
    return message


def main() -> None:
    log.configure_logging()
    try:
        create_application()()
    except (LabError, OSError) as error:
        message = _format_os_error(error) if isinstance(error, OSError) else error
        logger.error("jumpswitch: %s", message)
        sys.exit(commands.FAILED)
