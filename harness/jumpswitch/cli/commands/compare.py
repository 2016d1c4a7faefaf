"""`jumpswitch compare`."""

import json
import logging
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from jumpswitch.cli import completion
from jumpswitch.cli.commands import (
    AsJson,
    Cpu,
    LayoutName,
    Precision,
    parse_percentage,
    parse_sampling,
    split_names,
)
from jumpswitch.errors import LabError
lazy from jumpswitch import store
lazy from jumpswitch.compare import bisection_output, stored_runs, text, variants
lazy from jumpswitch.compare.bisection import Bisection, bisect_series
lazy from jumpswitch.compare.comparison import Comparison
lazy from jumpswitch.compare.dry_run import DryRunPlan
lazy from jumpswitch.compare.per_commit import compare_commits
lazy from jumpswitch.compare.series import select_series
lazy from jumpswitch.compare.summary import ComparisonSummary
lazy from jumpswitch.compare.workloads import (
    UserCommand,
    get_cell_params,
    override_sizes,
    parse_memory,
    select_builtin_workloads,
)
lazy from jumpswitch.engines.base import EngineOptions
lazy from jumpswitch.engines.selection import AUTO, create_named_engines
lazy from jumpswitch.runner import journal

logger = logging.getLogger(__name__)

REGRESSED = 3
DEFAULT_WORKLOADS = ("lmbench.read", "lmbench.open", "lmbench.pipe", "lmbench.udp")
RUN_PARAMETERS = {"runs", "config", "workload", "fail_above", "as_json", "verbose"}
"""The parameters that apply to a comparison of two finished runs."""

CHANGES_PANEL = "Changes: each is one more kernel, the baseline with that change"
KERNELS_PANEL = "Kernels: the first is the baseline (default: stock, retpolines forced)"
SERIES_PANEL = "Series: the patches of --patch, or the commits of --rev A..B"
COMMON_PANEL = "Changes to every kernel"
WORKLOAD_PANEL = "Workloads"

Paths = list[Path] | None
Texts = list[str] | None


def _declare_option(
    panel: str, metavar: str | None, help_text: str, *flags: str, **settings: Any
) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help_text, rich_help_panel=panel, **settings)


def _check_run_options(context: typer.Context, runs: list[Path]) -> None:
    if len(runs) != 2:
        raise LabError(
            f"compare takes two run directories, not {len(runs)}; for a patch, pass --patch FILE"
        )
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name not in RUN_PARAMETERS and source and source.name == "COMMANDLINE":
            raise LabError(
                f"{parameter.opts[0]} does not apply to two finished runs; "
                "only --config, --workload, --fail-above and --json do"
            )


def _print_result(
    as_json: bool, get_json_object: Callable[[], object], format_text: Callable[[], str]
) -> None:
    typer.echo(json.dumps(get_json_object(), indent=2) if as_json else format_text())


def _suggest_profile(summary: ComparisonSummary) -> None:
    directory = summary.kernels[0].run.directory
    logger.info("\nFor causes: jumpswitch profile %s", shlex.quote(str(directory)))


def _apply_gate(summary: ComparisonSummary) -> None:
    """Log the times that are undecided or above `--fail-above`, and exit if any is above."""
    limit = f"{100 * (summary.limit or 0):g}%"
    for message in summary.undecided_messages:
        logger.warning("jumpswitch: --fail-above %s is undecided: %s", limit, message)
    for regression in summary.regressions:
        logger.error("jumpswitch: %s, which is above %s", regression, limit)
    if summary.regressions:
        raise typer.Exit(REGRESSED)


def _report_bisection(bisection: Bisection, as_json: bool) -> None:
    _print_result(
        as_json,
        lambda: bisection_output.get_json_object(bisection),
        lambda: bisection_output.format_text(bisection),
    )
    _suggest_profile(bisection.summary)
    if bisection.candidates:
        logger.error("%s", bisection_output.describe_outcome(bisection))
        raise typer.Exit(REGRESSED)
    _apply_gate(bisection.summary)


def command(
    context: typer.Context,
    runs: Annotated[
        Paths,
        typer.Argument(
            metavar="OLD NEW",
            help="Two finished runs to compare, instead of building and measuring kernels.",
        ),
    ] = None,
    patch: Annotated[
        Paths,
        _declare_option(
            CHANGES_PANEL, "FILE", "A diff, a mail thread, or a directory with a series."
        ),
    ] = None,
    kconfig: Annotated[Paths, _declare_option(CHANGES_PANEL, "FILE", "A Kconfig fragment.")] = None,
    cmdline: Annotated[Texts, _declare_option(CHANGES_PANEL, "TEXT", "Boot parameters.")] = None,
    together: Annotated[
        bool,
        _declare_option(CHANGES_PANEL, None, "Apply all the changes to one kernel.", "--together"),
    ] = False,
    config: Annotated[
        Texts,
        _declare_option(
            KERNELS_PANEL,
            "A,B",
            "Named configurations.",
            autocompletion=completion.complete_configurations,
        ),
    ] = None,
    source: Annotated[
        Paths, _declare_option(KERNELS_PANEL, "PATH", "Your tree or tarball. It is only read.")
    ] = None,
    rev: Annotated[
        Texts, _declare_option(KERNELS_PANEL, "REV", "A git revision of --source, or A..B.")
    ] = None,
    kernel: Annotated[
        Paths,
        _declare_option(KERNELS_PANEL, "FILE", "A prebuilt bzImage, vmlinux or Debian package."),
    ] = None,
    per_commit: Annotated[
        bool,
        _declare_option(SERIES_PANEL, None, "Compare each commit with its parent.", "--per-commit"),
    ] = False,
    bisect: Annotated[
        bool,
        _declare_option(
            SERIES_PANEL, None, "Find the first commit above --fail-above.", "--bisect"
        ),
    ] = False,
    base_patch: Annotated[Paths, _declare_option(COMMON_PANEL, "FILE", "As --patch.")] = None,
    base_kconfig: Annotated[Paths, _declare_option(COMMON_PANEL, "FILE", "As --kconfig.")] = None,
    base_cmdline: Annotated[Texts, _declare_option(COMMON_PANEL, "TEXT", "As --cmdline.")] = None,
    dotconfig: Annotated[
        Path | None,
        _declare_option(COMMON_PANEL, "FILE", "A complete .config, such as a distribution's."),
    ] = None,
    module: Annotated[
        Texts, _declare_option(COMMON_PANEL, "A,B", "Modules of --dotconfig to load at boot.")
    ] = None,
    workload: Annotated[
        Texts,
        _declare_option(
            WORKLOAD_PANEL,
            "X,Y",
            "Built-in workloads, by name, label or group.",
            autocompletion=completion.complete_workloads,
            show_default=", ".join(DEFAULT_WORKLOADS),
        ),
    ] = None,
    command_text: Annotated[
        str | None,
        _declare_option(
            WORKLOAD_PANEL, "COMMAND", "Your command. One execution is one operation.", "--exec"
        ),
    ] = None,
    count: Annotated[
        str | None,
        _declare_option(
            WORKLOAD_PANEL, "REGEX", "Captures the operation count from your command's output."
        ),
    ] = None,
    setup: Annotated[
        str | None,
        _declare_option(
            WORKLOAD_PANEL, "COMMAND", "Runs once before your command, and is not measured."
        ),
    ] = None,
    file: Annotated[
        Paths, _declare_option(WORKLOAD_PANEL, "PATH", "A file or a directory for your command.")
    ] = None,
    package: Annotated[
        Texts, _declare_option(WORKLOAD_PANEL, "P,Q", "Debian packages for your command.")
    ] = None,
    timeout: Annotated[
        float | None,
        _declare_option(
            WORKLOAD_PANEL,
            "SECONDS",
            "Host time for one step, such as one execution.",
            show_default="1200",
        ),
    ] = None,
    memory: Annotated[
        str | None,
        _declare_option(
            WORKLOAD_PANEL,
            "SIZE",
            "The guest's memory, as in 1024 (MiB) or 2G.",
            show_default="768",
        ),
    ] = None,
    vcpus: Annotated[
        int | None,
        _declare_option(
            WORKLOAD_PANEL,
            "N",
            "The guest's CPUs. With this, your command is not pinned to one.",
            show_default="2",
        ),
    ] = None,
    engine: Annotated[
        Texts,
        typer.Option(
            metavar="E,F",
            help="kvm, model, or auto: kvm if a probe guest boots, and otherwise model.",
            show_default="auto",
        ),
    ] = None,
    cpu: Cpu = None,
    repeat: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=2,
            max=100,
            help="Repetitions. Each is a separate boot, with other layouts.",
            show_default="5 under kvm; under the model, as --precision needs",
        ),
    ] = None,
    precision: Precision = None,
    layout: LayoutName = "varied",
    fail_above: Annotated[
        str | None,
        typer.Option(metavar="P%", help=f"Exit with status {REGRESSED} if a time grows by more."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the inputs, list the patches, build nothing.")
    ] = False,
    as_json: AsJson = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The run's directory.", show_default="results/compare-DIGEST"
        ),
    ] = None,
) -> None:
    """Measure how a patch, revision, Kconfig option or boot parameter changes kernel speed."""
    limit = None if fail_above is None else parse_percentage("--fail-above", fail_above)
    config_names, workload_names = (
        split_names("--config", config),
        split_names("--workload", workload),
    )
    if runs:
        _check_run_options(context, runs)
        summary = stored_runs.compare_runs(runs, config_names, workload_names, limit)
        _print_result(as_json, summary.get_json_object, lambda: text.format_summary(summary))
        _apply_gate(summary)
        return

    if sum((together, per_commit, bisect)) > 1:
        raise LabError("--together, --per-commit and --bisect exclude each other")
    if bisect and limit is None:
        raise LabError("--bisect needs --fail-above, which says when a commit is bad")
    sampling = parse_sampling(layout, precision, repeat)
    origins = variants.KernelOrigins(config_names, source or (), rev or (), kernel or ())
    modules = split_names("--module", module)
    common = variants.Change(
        base_patch or (), base_kconfig or (), base_cmdline or (), dotconfig, modules
    )
    changes = variants.Change(patch or (), kconfig or (), cmdline or ())
    series = select_series(origins, common, changes) if per_commit or bisect else None
    if series:
        kernels = [series.base, series.commits[-1].kernel]
    else:
        kernels = variants.select_variants(origins, common, changes, together)
    if series and per_commit and len(series.commits) >= variants.MAX_KERNELS:
        raise LabError(
            f"--per-commit takes at most {variants.MAX_KERNELS - 1} commits, "
            f"not {len(series.commits)}; --bisect takes any number"
        )

    workloads = select_builtin_workloads(
        workload_names or (DEFAULT_WORKLOADS if command_text is None else ())
    )
    if command_text is not None:
        packages, is_parallel = split_names("--package", package), vcpus is not None
        user_command = UserCommand(
            command_text, setup or "", file or (), packages, is_parallel, count
        )
        workloads.append(user_command.define_workload())
    elif setup or file or package or count:
        raise LabError("--count, --setup, --file and --package require --exec")
    if timeout is not None and not timeout > 0:
        raise LabError(f"--timeout takes a positive number of seconds, not {timeout:g}")
    memory_mb = None if memory is None else parse_memory(memory)
    workloads = [
        override_sizes(selected, timeout=timeout, memory_mb=memory_mb) for selected in workloads
    ]
    cell_params = get_cell_params(vcpus, workloads)
    engines = split_names("--engine", engine) or [AUTO]
    options = EngineOptions(cpu, layout=sampling.layout, replays_cpu_profiles=False)
    if out and not bisect:
        journal.check_run_directory(out)
    elif out and (out / store.INFO).exists():
        raise LabError(f"{out} is a run, but --bisect writes several runs below --out")
    if dry_run or per_commit:
        # Otherwise the engines are created, and so checked, before any kernel is built.
        create_named_engines(engines, options)

    if dry_run:
        plan = DryRunPlan(kernels, workloads, series.commits if series else ())
        plan.check_kernels()
        _print_result(as_json, plan.get_json_object, plan.format_text)
        return

    baseline = kernels[0]
    logger.info("The baseline is %s: %s; %s", baseline.name, baseline.description, baseline.cmdline)
    comparison = Comparison(
        kernels, workloads, repeat, cell_params, sampling, engines, options, limit
    )
    if series and bisect:
        _report_bisection(bisect_series(series, comparison, out), as_json)
        return
    if series:
        result = compare_commits(series, comparison, out)
        summary = result.summary
        _print_result(as_json, result.get_json_object, result.format_text)
    else:
        summary = comparison.execute(out)
        _print_result(as_json, summary.get_json_object, lambda: text.format_summary(summary))
    _suggest_profile(summary)
    _apply_gate(summary)
