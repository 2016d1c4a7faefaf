"""The kvm engine's accounting, with multi-threaded TCG in place of KVM.

Each vCPU is a pinned host thread there too, so idle polling and steal time are real.
"""

import logging
import math
import subprocess

import pandas as pd
import pytest

from boot import slow
from jumpswitch import qemu
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines import kvm
from jumpswitch.engines.kvm.counters import GENERIC_EVENTS, PERF_TYPE_SOFTWARE, PerfEvent
from jumpswitch.engines.kvm.samples import VCPUS_FILE, DisturbedCellError
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel
from jumpswitch.system.process import build_command_line

pytestmark = [pytest.mark.guest, slow.SKIP_UNLESS_ENABLED]

SLOWDOWN = 4
CPU_CLOCK_AS_CYCLES = PerfEvent("cycles", PERF_TYPE_SOFTWARE, 0)


@pytest.fixture
def run_cell(monkeypatch, tmp_path):
    monkeypatch.setattr(
        qemu, "KVM_ARGUMENTS", ("-accel", "tcg,thread=multi", "-cpu", "qemu64,+rdrand")
    )
    config = load_configuration("base")

    def run_cell(engine, workload_name, params=()):
        cell = Cell(config, load_builtin_workloads()[workload_name], 1, params)
        samples = engine.run(cell, build_kernel(config.build), image.build_image(), tmp_path)
        return {(sample.scope, sample.metric): sample.value for sample in samples}

    return run_cell


def test_softirqs_count_and_polling_does_not(run_cell, tmp_path, caplog):
    events = [CPU_CLOCK_AS_CYCLES, GENERIC_EVENTS[1]]
    engine = kvm.KvmEngine("model", SLOWDOWN, events, max_steal_share=math.inf)
    with caplog.at_level(logging.INFO):
        values = run_cell(engine, "nginx-virtio", (("idle", "poll"),))
    server = pd.read_csv(tmp_path / VCPUS_FILE).iloc[0]
    assert server["task_ns"] < server["busy_ns"] < server["wall_ns"]
    # The CPU clock counts nanoseconds, including those of the polling loop.
    assert values["total", "cycles"] == pytest.approx(server["busy_ns"], rel=0.01)
    assert "does not record instructions" in caplog.text
    assert "perf_event_open: No such file" in caplog.text


def test_busy_loop_on_the_measured_cpu_fails_the_cell(run_cell, monkeypatch):
    monkeypatch.setattr(kvm, "MAX_ATTEMPTS", 1)
    engine = kvm.KvmEngine("model", SLOWDOWN)
    measured_cpu = str(engine.describe()["pinned_cpus"][0])
    command = build_command_line("taskset", "-c", measured_cpu, "sh", "-c", "while :; do :; done")
    with subprocess.Popen(command) as busy_loop:
        try:
            with pytest.raises(DisturbedCellError, match="steal time exceeds 1%"):
                run_cell(engine, "lmbench.null")
        finally:
            busy_loop.kill()
