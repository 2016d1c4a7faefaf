"""`jumpswitch native`."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

lazy from jumpswitch.definitions.configuration import load_configuration
lazy from jumpswitch.definitions.cpu_profile import HOST_CPU_PROFILE, load_cpu_profile
lazy from jumpswitch.native import barrier, calibration, driver, output, tables
lazy from jumpswitch.native.host_cpu import HostCpu
lazy from jumpswitch.native.kernel import returns, validation_summary
lazy from jumpswitch.native.kernel import summary as kernel_summary
lazy from jumpswitch.native.kernel.driver import build_kernels
lazy from jumpswitch.native.kernel.measure import measure_paths
lazy from jumpswitch.native.kernel.validation import add_estimates
lazy from jumpswitch.native.measure import Measurements, measure_benchmarks
lazy from jumpswitch.native.validation import build, compare, summary
lazy from jumpswitch.native.validation.programs import PROGRAMS
lazy from jumpswitch.program import CONFIGURATION
lazy from jumpswitch.render.terminal import print_table
lazy from jumpswitch.runner import artifacts
lazy from jumpswitch.system.host import Host
lazy from jumpswitch.system.progress import announce_if_slow

logger = logging.getLogger(__name__)


def command(
    kernel: Annotated[
        bool,
        typer.Option(
            "--kernel",
            help="Also time kernel code with and without JumpSwitches, in User-Mode Linux.",
        ),
    ] = False,
    validate: Annotated[
        bool,
        typer.Option(
            "--validate",
            help="Also time real programs, and check the model against them and any kernel code.",
        ),
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A new output directory.", show_default="results/native-TIME"
        ),
    ] = None,
) -> None:
    """Time branches and their defences on this CPU, and write the CPU profile for --cpu host."""
    host_cpu = HostCpu.from_host(Host())
    output_directory = output.create_output_directory(out)
    with announce_if_slow(f"Timing microbenchmarks on CPU {host_cpu.index}"):
        measurements = measure_benchmarks(host_cpu, driver.list_benchmarks(host_cpu))
        if reason := barrier.get_unsupported_reason():
            logger.info("IBPB is not timed: %s", reason)
        else:
            measurements = barrier.measure_barrier(measurements)
    for table in tables.build_tables(measurements):
        print_table(table, Console())
    output.write_results(measurements, output_directory)
    output.install_cpu_profile(measurements)

    _warn_if_disturbed(measurements.disturbed_count, "benchmarks")
    logger.info(
        "--cpu host now names this CPU; keys that were not measured have the values of %s",
        calibration.get_parent_cpu_profile(measurements),
    )
    for key, reason in calibration.list_unmeasured_keys(measurements).items():
        logger.warning("Warning: %s could not be measured: %s", key, reason)
    if validate:
        artifacts.build_artifacts([load_configuration(CONFIGURATION)])
    if kernel:
        _measure_kernel(host_cpu, output_directory, validate=validate)
    if validate:
        _validate_model(measurements, output_directory)
    logger.info("Figures, medians and CPU profile: %s", output_directory)


def _warn_if_disturbed(disturbed_count: int, plural_noun: str) -> None:
    if disturbed_count:
        logger.warning(
            "Warning: %s of the %s had too few undisturbed trials, so their times may be too "
            "high. Repeat the command when the host is idle.",
            disturbed_count,
            plural_noun,
        )


def _measure_kernel(host_cpu: HostCpu, output_directory: Path, *, validate: bool) -> None:
    with announce_if_slow("Building User-Mode Linux"):
        kernels = build_kernels()
    with announce_if_slow(f"Timing kernel paths on CPU {host_cpu.index}"):
        measurements = measure_paths(host_cpu, kernels)
    for table in (kernel_summary.build_table(measurements), returns.build_table(measurements)):
        print_table(table, Console())
    _warn_if_disturbed(measurements.disturbed_count, "kernel measurements")
    kernel_summary.write_results(measurements, output_directory)
    if not validate:
        return

    with announce_if_slow("Running the kernel paths under the model"):
        measurements = add_estimates(measurements, kernels, load_cpu_profile(HOST_CPU_PROFILE))
    for table in validation_summary.build_tables(measurements):
        print_table(table, Console())
    kernel_summary.write_csv(measurements, output_directory)
    validation_summary.write_results(measurements, output_directory)


def _validate_model(measurements: Measurements, output_directory: Path) -> None:
    binaries = {}
    for program in PROGRAMS:
        with announce_if_slow(f"Building {program.package} from Debian's source"):
            binaries[program] = build.build_program(program)
    with announce_if_slow("Timing the programs, then running them under the model"):
        comparisons = compare.compare_programs(
            binaries, measurements.host_cpu, load_cpu_profile(HOST_CPU_PROFILE)
        )

    console = Console(markup=False, highlight=False)
    for table in summary.build_tables(comparisons):
        print_table(table, console)
    console.print(summary.format_verdict(comparisons))
    _warn_if_disturbed(sum(not comparison.is_quiet for comparison in comparisons), "programs")
    summary.write_summary(comparisons, measurements.title, output_directory)
