"""`--version`, `--verbose` and `--help`."""

import importlib.metadata
import logging

import pytest

RUN = ("run", "trial.toml", "--engine=fake", "--config=base", "--workload=lmbench.null")


@pytest.fixture
def list_logged_commands(lab, caplog):
    """Return a function that runs `jumpswitch`, and lists the external commands that it printed."""
    # On teardown, caplog restores the level that --verbose changes.
    caplog.set_level(logging.INFO, "jumpswitch")
    lab.on_boot(lambda cell, directory: lab.engine.sleep_in_directory(directory, 0))

    def run_and_filter(*arguments):
        status, text = lab.command(*arguments)
        assert status == 0, text
        return [line for line in text.splitlines() if line.startswith("$ ")]

    return run_and_filter


def test_version_prints_the_package_version(lab):
    expected = f"jumpswitch {importlib.metadata.version('jumpswitch')}\n"
    assert lab.command("--version") == (0, expected)


@pytest.mark.parametrize("arguments", [("--verbose", *RUN), (*RUN, "--verbose"), (*RUN, "-v")])
def test_verbose_prints_external_commands(list_logged_commands, arguments):
    assert sum(line.endswith(" sleep 0") for line in list_logged_commands(*arguments)) == 3


def test_external_commands_are_not_printed_by_default(lab, list_logged_commands):
    assert list_logged_commands(*RUN) == []
    assert len(lab.booted) == 3


def test_verbose_is_accepted_after_a_nested_command(lab, list_logged_commands):
    assert list_logged_commands("cache", "list", "--verbose") == []


@pytest.mark.parametrize("command", [(), ("counters",), ("compare",), ("cache", "list")])
def test_help_shows_no_type_after_flags(lab, command):
    status, text = lab.command(*command, "--help")
    assert (status, "--verbose" in text, "<bool>" in text) == (0, True, False)
