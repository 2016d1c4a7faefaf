"""Build the microbenchmarks as one program, and run it."""

import functools
from collections.abc import Sequence
from pathlib import Path

from jumpswitch import paths
from jumpswitch.native import assembly, branch_benchmarks, front_end_benchmarks, pipeline_benchmarks
from jumpswitch.native.assembly import Benchmark
from jumpswitch.native.host_cpu import HostCpu
from jumpswitch.system import cache
from jumpswitch.system.process import run_command

SOURCE, PROBE_HEADER = (Path(__file__).with_name(name) for name in ("driver.c", "probe.h"))
HEADERS = (PROBE_HEADER, paths.IMAGES / "mark.h")

# Link statically, so that a guest can run the same file. That also keeps every target below 2 GiB,
# within reach of a compare's 32-bit immediate, as in the kernel.
FLAGS = ("-std=gnu23", "-O2", "-Wall", "-Wextra", "-Werror", "-fcf-protection=none", "-static")


@functools.cache
def get_compiler_version() -> str:
    return run_command(["gcc", "--version"], description="querying gcc's version").splitlines()[0]


def link_program(inputs: Sequence[Path], program: Path) -> None:
    """Link `program` from `inputs`: objects, assembly, and C that may include `HEADERS`."""
    includes = [f"-I{header.parent}" for header in HEADERS]
    run_command(
        ["gcc", *FLAGS, *includes, *inputs, "-lm", "-o", program],
        description=f"linking {program.name}",
    )


def list_benchmarks(host_cpu: HostCpu) -> list[Benchmark]:
    return [
        *branch_benchmarks.generate_call_benchmarks(),
        *branch_benchmarks.generate_overlap_benchmarks(),
        *branch_benchmarks.generate_dispatch_benchmarks(),
        *branch_benchmarks.generate_rsb_benchmarks(),
        *branch_benchmarks.generate_retpoline_benchmarks(),
        *branch_benchmarks.generate_direction_benchmarks(),
        *branch_benchmarks.generate_history_benchmarks(),
        *pipeline_benchmarks.generate_instruction_benchmarks(),
        *front_end_benchmarks.generate_front_end_benchmarks(host_cpu),
        *pipeline_benchmarks.generate_scheduler_benchmarks(),
        *pipeline_benchmarks.generate_jump_benchmarks(),
        *pipeline_benchmarks.generate_memory_benchmarks(host_cpu),
    ]


def build_driver(benchmarks: Sequence[Benchmark]) -> Path:
    """Return the cached driver program for `benchmarks`, building it if necessary."""
    source_text = assembly.generate_source(benchmarks)

    def build_entry(directory: Path) -> None:
        (directory / "benchmarks.s").write_text(source_text)
        link_program([SOURCE, directory / "benchmarks.s"], directory / "driver")

    key = cache.compute_digest(source_text, SOURCE, HEADERS, FLAGS, get_compiler_version())
    return cache.get_or_build("native", key, build_entry) / "driver"


def run_pinned(
    host_cpu: HostCpu, argv: Sequence[str | Path], cwd: Path | None = None, name: str = ""
) -> str:
    """Run `argv` pinned to `host_cpu`, and return its output. `name` is for error messages."""
    pinned = ["taskset", "--cpu-list", str(host_cpu.index), *argv]
    return run_command(pinned, cwd=cwd, description=f"timing {name or argv[0]}")
