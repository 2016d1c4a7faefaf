"""A run loses no result to Ctrl-C, kill -9, a full disk or a second writer."""

import contextlib
import errno
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import pytest

from fakes.lab import CELLS
from jumpswitch import store

pytestmark = pytest.mark.integration

KILL_COUNT = 20
TIMEOUT_SECONDS = 60


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def start_run(lab, *arguments):
    def run_command():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.exit(lab.run(*arguments)[0])

    process = multiprocessing.get_context("fork").Process(target=run_command, daemon=True)
    process.start()
    return process


def list_guest_processes(lab):
    """Return the processes whose working directory is in the run's directory."""
    processes = []
    for pid in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            if (pid / "cwd").readlink().is_relative_to(lab.out):
                processes.append(pid)
    return processes


def get_finished_cells(lab):
    paths = lab.out.glob("cells/*/*/*/*/readings.json")
    return {path: path.stat().st_mtime_ns for path in paths}


def test_random_kills_give_the_samples_of_an_uninterrupted_run(lab, tmp_path):
    repeat = "--repeat=40"
    lab.run(repeat, out=tmp_path / "uninterrupted")

    # The last cells never finish, so the run is still active however late a kill arrives.
    lab.on_boot(
        lambda cell, path: lab.engine.sleep_in_directory(
            path, 600 if cell.repetition == 40 else 0.01
        )
    )
    generator = random.Random(1)
    previous_cells = {}
    for _ in range(KILL_COUNT):
        process = start_run(lab, repeat)
        # Most kills arrive while cells run, and the others during start-up.
        if generator.random() < 0.7:
            wait_until(lambda: list_guest_processes(lab))
        time.sleep(generator.uniform(0, 0.04))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert get_finished_cells(lab).items() >= previous_cells.items()
        previous_cells = get_finished_cells(lab)
        wait_until(lambda: not list_guest_processes(lab))

    lab.on_boot(lambda cell, directory: None)
    assert lab.run(repeat)[0] == 0
    assert get_finished_cells(lab).items() >= previous_cells.items()
    assert (lab.out / "samples.csv").read_text() == (
        tmp_path / "uninterrupted/samples.csv"
    ).read_text()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_guests_exit_with_their_run(lab, signal_number):
    lab.on_boot(
        lambda cell, directory: (
            cell.repetition == 1 or lab.engine.sleep_in_directory(directory, 600)
        )
    )
    process = start_run(lab)
    wait_until(
        lambda: len(list_guest_processes(lab)) == 2 and len(get_finished_cells(lab)) == CELLS // 3
    )

    status, text = lab.run()
    assert status == 1
    assert "another run is writing" in text

    os.kill(process.pid, signal_number)
    process.join(TIMEOUT_SECONDS)
    assert process.exitcode == (130 if signal_number == signal.SIGINT else -signal_number)
    wait_until(lambda: not list_guest_processes(lab))

    lab.on_boot(lambda cell, directory: None)
    assert lab.run()[0] == 0
    assert {cell.repetition for cell in lab.booted} == {2, 3}


@pytest.mark.parametrize("write_count", [0, 5, CELLS + 1, CELLS + 2])
def test_full_disk_stops_the_run_and_it_resumes_afterwards(lab, tmp_path, write_count):
    lab.run(out=tmp_path / "uninterrupted")
    remaining_writes = iter(range(write_count))

    def fsync(descriptor):
        if next(remaining_writes, None) is None:
            os.ftruncate(descriptor, 3)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with lab.monkeypatch.context() as full_disk:
        full_disk.setattr(os, "fsync", fsync)
        status, text = lab.run()
    assert status == 1
    assert "No space left on device. Free some space" in text

    previous_cells = get_finished_cells(lab)
    assert lab.run()[0] == 0
    assert get_finished_cells(lab).items() >= previous_cells.items()
    assert store.load(lab.out).samples.equals(store.load(tmp_path / "uninterrupted").samples)
