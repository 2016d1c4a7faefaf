"""The built-in workloads in a real guest, and the detection of their failures."""

import re

import pytest

from jumpswitch import qemu
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads, read_workload_file
from jumpswitch.engines import model
from jumpswitch.errors import CellError, LostGuestError
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel

pytestmark = pytest.mark.guest

SMALL_SIZE = "sizes.model.batch = 20\nsizes.model.region = 50\n"


@pytest.fixture
def measure_workload(tmp_path):
    """Return a function that measures a built-in workload, with overrides in TOML."""

    def measure_workload(name, overrides="", config="base"):
        path = tmp_path / "changed.toml"
        path.write_text(f'extends = "{name}"\n{overrides}')
        cell = Cell(load_configuration(config), read_workload_file(path), 1)
        kernel = build_kernel(cell.config.build)
        return qemu.measure_cell(
            cell, kernel, image.build_image(), tmp_path, model.create_emulator(1), "model"
        )

    return measure_workload


# The parallel workload needs a compiler in its image. test_ibpb_xpfo.py runs it.
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, workload in load_builtin_workloads().items()
        if not (workload.is_series or workload.parallel)
    ],
)
def test_workload_runs_requested_operation_count(measure_workload, name):
    report = measure_workload(name, "sizes.model.batch = 10\nsizes.model.region = 20")
    (region,) = report.intervals
    assert (region.ops, report.warmup_round_count) == (20, 4)
    assert 0 < region.busy_ns[0] <= region.wall_ns


def test_relearning_patches_sites_again(measure_workload):
    intervals = measure_workload("iperf-relearn", config="inline").intervals
    patched_counts = [
        [
            interval.gauges["patched_sites"]
            for interval in intervals
            if interval.gauges["phase"] == phase
        ]
        for phase in range(3)
    ]
    assert len({*patched_counts[0], *patched_counts[1]}) == 1, (
        "with automatic learning off, nothing changes"
    )
    assert patched_counts[2][0] < patched_counts[1][-1] / 2 < patched_counts[2][-1]


def test_nginx_error_pages_fail_the_cell(measure_workload):
    command = "command = 'ab -q -n $TOTAL -c 10 http://127.0.0.1/missing'"
    with pytest.raises(CellError, match=r"Non-2xx responses: \d+"):
        measure_workload("nginx", SMALL_SIZE + command)


def test_iperf_without_a_server_fails_with_its_error(measure_workload):
    with pytest.raises(CellError, match="unable to connect to server"):
        measure_workload("iperf-relearn", "command = 'iperf3 $OPTIONS --client ::1 --port 5299'")


def test_sysbench_stopping_early_gives_its_reported_count(measure_workload, tmp_path):
    # At 20 events a second, the default 10 s end in the region.
    command = """command = '''sysbench fileio --file-total-size=8M --file-test-mode=rndrw \
        --file-fsync-end=off --rate=20 --events=1000000 run'''
    """
    report = measure_workload(
        "sysbench", f"sizes.model = {{ batch = 1, region = 999986 }}\n{command}"
    )
    reported = re.search(r"total number of events:\s+(\d+)", (tmp_path / "output.log").read_text())
    assert 0 < report.ops == int(reported[1]) - 14 < 1000


def test_lmbench_exec_without_its_program_fails_the_cell(measure_workload):
    with pytest.raises(CellError, match="a child process failed"):
        measure_workload("lmbench.exec", "setup = 'rm /var/tmp/lmbench/hello'")


def test_unbounded_lmbench_times_out(measure_workload):
    # The tap counts a call that this benchmark does not make, so nothing ends its loop.
    overrides = "tap.calls = ['fsync']\nsizes.model.timeout = 5"
    with pytest.raises(LostGuestError, match=r"no progress in 5 s.*model\.timeout, or --timeout"):
        measure_workload("lmbench.null", overrides)


def test_redis_operation_count_ignores_progress_output(measure_workload, tmp_path):
    report = measure_workload(
        "redis.get", SMALL_SIZE + "command = 'redis-benchmark -q -n 1000000 -t get'"
    )
    assert "rps=" in (tmp_path / "output.log").read_text()
    assert report.ops == 50


def test_redis_error_reply_fails_cell(measure_workload):
    with pytest.raises(CellError, match="WRONGTYPE"):
        measure_workload("redis.rpop", "setup = 'redis-cli set mylist text'")
