"""The subcommands, and the options that they share.

Each module implements the command of its name, and defines `command`: a function, or a
`typer.Typer` with subcommands. All are loaded at start-up, so they import other layers lazily.
"""

import re
from pathlib import Path
from typing import Annotated, get_args

import typer

from jumpswitch.cli import completion
from jumpswitch.errors import LabError
lazy from jumpswitch.definitions.cell import Layout
lazy from jumpswitch.definitions.configuration import Configuration, load_configuration
lazy from jumpswitch.definitions.schema import format_unknown_name
lazy from jumpswitch.runner.experiment import load_experiment
lazy from jumpswitch.runner.repetitions import Sampling

FAILED = 1

RunDirectory = Annotated[Path, typer.Argument(metavar="DIR", help="A run's directory.")]
Experiment = Annotated[
    str,
    typer.Argument(
        metavar="EXPERIMENT",
        help="A built-in name, such as paper, or a TOML file.",
        autocompletion=completion.complete_experiments,
    ),
]
Config = Annotated[
    str,
    typer.Argument(
        metavar="CONFIG",
        help="A name or a label.",
        autocompletion=completion.complete_configurations,
    ),
]
ConfigFile = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="An experiment that defines CONFIG.",
        autocompletion=completion.complete_experiments,
    ),
]
Configs = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B",
        help="Configurations, by name or label.",
        autocompletion=completion.complete_configurations,
    ),
]
Workloads = Annotated[
    list[str] | None,
    typer.Option(
        metavar="X,Y",
        help="Workloads, by name, label or group.",
        autocompletion=completion.complete_workloads,
    ),
]
Cpu = Annotated[
    str | None,
    typer.Option(
        metavar="P",
        help="The model's CPU profile.",
        autocompletion=completion.complete_cpu_profiles,
    ),
]
BootCpu = Annotated[
    str | None,
    typer.Option(
        metavar="CPU",
        help="The gem5 CPU that boots the guest: kvm, atomic, or auto: kvm if it works.",
        show_default="auto",
    ),
]
Repeat = Annotated[
    int | None, typer.Option(metavar="N", help="Repetitions. Each is a separate boot.")
]
Precision = Annotated[
    str | None,
    typer.Option(
        metavar="P%",
        help="Add repetitions until each speedup's interval is within ± this.",
        show_default="under the model, 0.3% for lmbench and otherwise 0.5%",
    ),
]
LayoutName = Annotated[
    str,
    typer.Option(
        "--layout",
        metavar="L",
        help="varied: average over layouts of the kernel's code. linked: use its one link.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def split_names(option: str, values: list[str] | None) -> list[str]:
    """Return the names in `values`. An option may be repeated, and may hold a comma list."""
    names = [name.strip() for value in values or () for name in value.split(",") if name.strip()]
    if values and not names:
        raise LabError(f"{option} needs at least one name")
    return names


def parse_percentage(option: str, text: str) -> float:
    """Return the percentage `text` as a fraction."""
    if not (match := re.fullmatch(r"\s*[+±]?(\d+\.?\d*|\.\d+)\s*%\s*", text)):
        raise LabError(f"{option} takes a percentage, such as 0.5% or 2%, not {text!r}")
    return float(match[1]) / 100


def parse_sampling(layout_name: str, precision: str | None, repeat: int | None) -> Sampling:
    """Return the values of `--layout` and `--precision`. `repeat` is that of `--repeat`."""
    layouts: dict[str, Layout] = {name: name for name in get_args(Layout)}
    if layout_name not in layouts:
        raise LabError(format_unknown_name("layout", layout_name, layouts))
    half_width = None if precision is None else parse_percentage("--precision", precision)
    if half_width == 0:
        raise LabError(f"--precision takes a percentage above zero, not {precision!r}")
    if half_width and repeat == 1:
        raise LabError("--precision needs an interval, and so a --repeat of at least 2")
    return Sampling(layouts[layout_name], half_width)


def find_config(name: str, experiment: str | None) -> Configuration:
    return load_experiment(experiment).find_config(name) if experiment else load_configuration(name)
