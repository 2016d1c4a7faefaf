"""Build the kernels that contain driver.c, run them, and parse their output."""

import shlex
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from jumpswitch.errors import LabError
from jumpswitch.kernel import uml
from jumpswitch.native import driver
from jumpswitch.native.host_cpu import HostCpu
from jumpswitch.native.trials import Trial
from jumpswitch.system import cache
from jumpswitch.system.process import run_command

SOURCE = Path(__file__).with_name("driver.c")
PADDING_SEEDS = range(1, 9)
"""One for each layout."""

BOOT_PARAMETERS = (
    *("mem=64M", "lpj=1000", "con=null", "stderr=1", "quiet"),
    # With this clock source, time stops when the kernel disables its timer.
    "clocksource=jiffies",
)


@dataclass
class PathOutput:
    """What one run of the driver printed about a path."""

    name: str
    is_held_out: bool
    branch_count: int
    """Indirect branches in one pass."""
    return_count: int
    pass_count: int
    """Passes in one trial or region."""
    trials: list[tuple[str, Trial]] = field(default_factory=list)
    """Pairs of a mode and a trial of it, in which `cycles` is for one pass."""
    region_modes: list[str] = field(default_factory=list)
    """The mode of each marked region."""


def build_kernels() -> list[Path]:
    """Return the executable of each layout."""
    headers = (*driver.HEADERS, uml.DRIVER_HEADER)

    def compile_driver(directory: Path) -> None:
        includes = [f"-I{header.parent}" for header in headers]
        run_command(
            ["gcc", *driver.FLAGS, "-fno-pie", *includes, "-c", SOURCE],
            cwd=directory,
            description="compiling the kernel's driver",
        )

    key = cache.compute_digest(SOURCE, headers, driver.FLAGS, driver.get_compiler_version())
    directory = cache.get_or_build("native", key, compile_driver)
    return uml.build_uml(directory / "driver.o", PADDING_SEEDS)


def format_arguments(kernel: str | Path, round_count: int) -> list[str]:
    """Return the command line of `kernel`, which writes only to its working directory."""
    return ["env", f"ROUNDS={round_count}", str(kernel), "uml_dir=.", *BOOT_PARAMETERS]


def format_model_script(kernel_name: str) -> str:
    """Return a shell command that marks one region for each path and mode."""
    return f"{shlex.join(format_arguments(f'./{kernel_name}', 0))} 2>&1"


def parse_output(output: str) -> list[PathOutput]:
    """Parse the lines that driver.c prints. Others, such as the kernel's messages, are ignored."""
    paths: list[PathOutput] = []
    for line in output.splitlines():
        try:
            match line.split():
                case ["path", name, *numbers]:
                    is_held_out, branch_count, return_count, pass_count = map(int, numbers)
                    counts = branch_count, return_count, pass_count
                    paths.append(PathOutput(name, bool(is_held_out), *counts))
                case ["trial", mode, *timings]:
                    paths[-1].trials.append((mode, Trial.parse_line(" ".join(timings))))
                case ["region", mode]:
                    paths[-1].region_modes.append(mode)
        except ValueError, IndexError, ZeroDivisionError:
            raise LabError(f"User-Mode Linux printed a malformed line: {line!r}") from None
    if not paths:
        raise LabError("User-Mode Linux ran no path")
    return paths


def time_paths(kernel: Path, host_cpu: HostCpu, round_count: int) -> list[PathOutput]:
    """Run `kernel` on `host_cpu`, for `round_count` trials of each path and mode."""
    with tempfile.TemporaryDirectory() as directory:
        argv = format_arguments(kernel, round_count)
        return parse_output(driver.run_pinned(host_cpu, argv, Path(directory), "User-Mode Linux"))
