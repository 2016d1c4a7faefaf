"""`jumpswitch selftest`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from jumpswitch.cli.commands import FAILED, split_names
lazy from jumpswitch import qemu
lazy from jumpswitch.definitions.configuration import load_configuration
lazy from jumpswitch.definitions.linux_versions import DEFAULT_LINUX
lazy from jumpswitch.definitions.schema import format_unknown_name
lazy from jumpswitch.errors import CellError, LabError
lazy from jumpswitch.qemu import kvm_probe
lazy from jumpswitch.runner import artifacts
lazy from jumpswitch.selftest import guest, suite
lazy from jumpswitch.system.progress import announce_if_slow


def command(
    short: Annotated[
        bool, typer.Option("--short", help="Run fewer checks, with fewer code patches.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Build with lockdep and KASAN.")] = False,
    stubs: Annotated[
        bool, typer.Option("--stubs", help="Build without the compiler plugin.")
    ] = False,
    cfi: Annotated[
        bool, typer.Option("--cfi", help="Build the newest Linux with clang's kCFI.")
    ] = False,
    check: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Run only these checks.")
    ] = None,
    linux: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION", help="The Linux version to build.", show_default="that of base"
        ),
    ] = None,
    kernel: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A prebuilt kernel: an installed bzImage, or a .deb."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The directory for logs.")] = Path(
        "out/selftest"
    ),
) -> None:
    """Stress-test a kernel on 4 vCPUs: under KVM if that works, and otherwise emulated."""
    with announce_if_slow("Preparing the test kernel; a build can take minutes"):
        test_kernel = guest.build_test_kernel(kernel, linux, debug=debug, stubs=stubs, cfi=cfi)
    build_probe_files = partial(artifacts.build_boot_files, load_configuration("base"))
    problem = kvm_probe.find_problem(build_probe_files, retry_failed=False)
    typer.echo(f"Under multi-threaded TCG, not KVM: {problem}" if problem else "Under KVM")

    is_default_build = not (kernel or stubs or cfi) and linux in (None, DEFAULT_LINUX)
    options = suite.SelftestOptions(short, debug, is_default_build)
    accelerator = guest.TCG_ARGUMENTS if problem else qemu.KVM_ARGUMENTS
    checks = suite.create_checks(test_kernel, accelerator, options)
    selected_names = split_names("--check", check) or suite.select_default_checks(
        list(checks), options
    )
    for name in selected_names:
        if name not in checks:
            raise LabError(f"for this kernel, {format_unknown_name('check', name, checks)}")

    has_failed = False
    for name in selected_names:
        try:
            typer.echo(f"ok      {name:18} {checks[name](out / name)}")
        except CellError as error:
            typer.echo(f"FAILED  {name:18} see {out / name}\n{error}")
            has_failed = True
    if has_failed:
        raise typer.Exit(FAILED)
