"""`jumpswitch sites` on a run with many configurations and a sweep."""

import io

import pytest
from rich.console import Console

from jumpswitch import paths, store
from jumpswitch.report.terminal import print_sites


@pytest.fixture(scope="module")
def reference_run():
    return store.load(paths.ROOT / "results/reference")


def capture_sites(run, **options):
    output = io.StringIO()
    console = Console(file=output, width=80, force_terminal=True, color_system=None)
    print_sites(run, console, workloads=["nginx"], **options)
    return output.getvalue()


def test_default_output_is_short_and_names_every_row(reference_run):
    text = capture_sites(reference_run)
    lines = text.splitlines()
    assert len(lines) < 120 and max(map(len, lines)) <= 80
    headers = [line.split() for line in lines if line.startswith("function ")]
    assert len(headers) == sum(line.startswith("x64_sys_call ") for line in lines) > 2
    assert "nginx on +outline by jumpswitch.slots" in text
    assert headers[-1] == ["function", *"123456"]


def test_one_configuration_lists_each_swept_case(reference_run):
    text = capture_sites(reference_run, configs=["outline"])
    assert "nginx jumpswitch.slots=6 on +outline: the costliest sites" in text
