"""The model's C library, and the plugin's behaviour without a guest."""

import pytest

from jumpswitch import paths
from jumpswitch.definitions.cpu_profile import (
    DEFAULT_CPU_PROFILE,
    load_builtin_cpu_profiles,
    load_cpu_profile,
)
from jumpswitch.engines.model import machine, plugin, samples
from jumpswitch.errors import LabError
from jumpswitch.system.process import run_command

pytestmark = pytest.mark.integration

FLAGS = [*plugin.CFLAGS, "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
UNIT_TESTS = sorted((paths.QEMU_MODEL / "tests").glob("*_test.c"))


@pytest.fixture(scope="module")
def object_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("library")
    run_command(
        ["gcc", *FLAGS, "-c", *plugin.LIBRARY_DIRECTORY.glob("*.c")],
        description="compiling",
        cwd=directory,
    )
    return list(directory.iterdir())


@pytest.mark.parametrize("source", UNIT_TESTS, ids=lambda source: source.stem)
def test_library_unit_test_passes(source, object_files, tmp_path):
    program = tmp_path / "test"
    run_command(
        [
            "gcc",
            *FLAGS,
            "-I",
            plugin.LIBRARY_DIRECTORY,
            source,
            *object_files,
            *plugin.LIBRARIES,
            "-o",
            program,
        ],
        description="gcc",
    )
    run_command([program], description=source.name)


def format_option(directory, cpu=DEFAULT_CPU_PROFILE):
    return plugin.format_plugin_option(load_cpu_profile(cpu), None, directory)


@pytest.mark.parametrize("cpu", load_builtin_cpu_profiles())
def test_plugin_accepts_every_cpu_profile_and_any_directory(cpu, tmp_path):
    directory = tmp_path / "a, b=c"
    directory.mkdir()
    plugin.load_plugin(format_option(directory, cpu), machine.ARGUMENTS)
    header = (directory / "counts.csv").read_text().strip().split(",")
    assert set(samples.METRICS) <= set(header)


@pytest.mark.parametrize(
    "extra", ["btb_size=4", "btb_sets=3", "fence_cycles=x", "stubs=2-1", "timed=all", "also=../x"]
)
def test_invalid_option_fails_the_load(extra, tmp_path):
    with pytest.raises(LabError, match=f"invalid value: {extra}|option {extra.partition('=')[0]}"):
        plugin.load_plugin(f"{format_option(tmp_path)},{extra}", machine.ARGUMENTS)


def test_plugin_needs_icount(tmp_path):
    with pytest.raises(LabError, match="needs -icount"):
        plugin.load_plugin(format_option(tmp_path), ["-accel", "tcg"])


def test_plugin_stops_if_it_cannot_write(tmp_path):
    with pytest.raises(LabError, match=r"counts\.csv: No such file"):
        plugin.load_plugin(format_option(tmp_path / "missing"), machine.ARGUMENTS)


@pytest.mark.parametrize(
    ("version", "major"), [("7.2.22 (Debian 1:7.2+dfsg)", 7), ("10.0.2", 10), ("11.1.4", 11)]
)
def test_supported_qemu_release_selects_its_declarations(monkeypatch, version, major):
    monkeypatch.setattr(plugin, "get_qemu_version", lambda: version)
    assert plugin.get_qemu_define.__wrapped__() == f"-DQEMU_MAJOR={major}"


@pytest.mark.parametrize("version", ["7.20.0", "8.2.2", "10.2.0", "11.0.1", "11.2.0", "unknown"])
def test_unsupported_qemu_release_is_rejected(monkeypatch, version):
    monkeypatch.setattr(plugin, "get_qemu_version", lambda: version)
    with pytest.raises(LabError, match=rf"needs QEMU 7\.2, .* or 11\.1, not {version}"):
        plugin.get_qemu_define.__wrapped__()
