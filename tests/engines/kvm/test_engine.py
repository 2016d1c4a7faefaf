"""The kvm engine's arithmetic and policy, with a fake guest. boot/test_kvm.py boots real ones."""

import json
import logging
import os
from types import SimpleNamespace

import pytest

from fakes.topology import Thread, create_mock_host, write_files
from jumpswitch import qemu
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines import kvm
from jumpswitch.engines.kvm import host_usage
from jumpswitch.engines.kvm.samples import DisturbedCellError
from jumpswitch.guest import job
from jumpswitch.system import host

MS = 1_000_000
ZEN_CPUINFO = "vendor_id : AuthenticAMD\ncpu family : 25\nmodel : 1\nflags : fpu"


def create_reading(first_vcpu_count, enabled_ns=1000 * MS):
    return {"counts": [first_vcpu_count, 0], "enabled_ns": [enabled_ns, enabled_ns]}


class FakeGuest:
    """Replaces `qemu.measure_cell`. vCPU 0 is busy for 600 ms of the region's 1000."""

    def __init__(self):
        self.machines, self.steal_ns_by_boot, self.counters, self.events = [], [], {}, []
        self.schedstat = (0, 0)

    def execute_command(self, command, arguments=None):
        if command == "query-cpus-fast":
            return [{"qom-path": f"/cpu{vcpu}", "thread-id": vcpu} for vcpu in range(2)]
        exit_count = self.schedstat[0] // MS
        return [{"qom-path": "/cpu0", "stats": [{"name": "exits", "value": exit_count}]}]

    def __call__(self, cell, kernel, image, directory, machine, size):
        self.machines.append(machine)
        steal_ns = self.steal_ns_by_boot.pop(0) if self.steal_ns_by_boot else 0
        for self.schedstat in [(0, 0), (50 * MS, 90 * MS), (1050 * MS, 90 * MS + steal_ns)]:
            machine.on_pause(self)
        clocks = {"wall_ns": 1000 * MS, "busy_ns": [500 * MS, 0], "system_ns": 0, "elapsed_ns": 0}
        events = [
            {"event": "usage", "busy_ns": [600 * MS, 0], "ipis": [3, 4], "counters": self.counters},
            {"event": "interval", "ops": 10, "gauges": {}, **clocks},
            {"event": "mitigation", "name": "meltdown", "text": "Mitigation: PTI"},
            *self.events,
        ]
        report = "".join(f"{json.dumps(event)}\n" for event in events).encode()
        return job.parse_report(cell.workload, job.Events(report), b"")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    mock_host = create_mock_host(tmp_path, [Thread(core) for core in range(4)])
    vulnerability = "sys/devices/system/cpu/vulnerabilities/vmscape"
    write_files(tmp_path, {"proc/cpuinfo": ZEN_CPUINFO, vulnerability: "Mitigation: IBPB"})
    guest = FakeGuest()
    monkeypatch.setenv("JUMPSWITCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(host, "Host", lambda: mock_host)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None)
    monkeypatch.setattr(qemu, "measure_cell", guest)
    monkeypatch.setattr(host_usage, "_read_schedstat", lambda _: guest.schedstat)
    engine = kvm.KvmEngine()

    def run_cell(workload="redis.get", params=()):
        cell = Cell(load_configuration("base"), load_builtin_workloads()[workload], 1, params)
        samples = engine.run(cell, None, None, tmp_path)
        return {sample.metric: sample.value for sample in samples if sample.scope == "total"}

    return SimpleNamespace(engine=engine, guest=guest, run_cell=run_cell)


def test_seconds_come_from_the_idle_clock(lab):
    lab.guest.steal_ns_by_boot = [2 * MS]
    expected = {"ops": 10, "seconds": 0.6, "steal_seconds": 0.002, "ipis": 3, "vm_exits": 1000}
    assert lab.run_cell() == expected


def test_mitigations_of_host_and_guest_are_recorded(lab, tmp_path):
    lab.run_cell()
    assert lab.engine.describe()["mitigation.vmscape"] == "Mitigation: IBPB"
    recorded = json.loads((tmp_path / kvm.MITIGATIONS_FILE).read_text())
    assert recorded == {"meltdown": "Mitigation: PTI"}


def test_disturbed_cell_is_repeated_and_then_fails(lab):
    lab.guest.steal_ns_by_boot = [30 * MS, 30 * MS, MS]
    assert lab.run_cell()["steal_seconds"] == 0.001
    lab.guest.steal_ns_by_boot = [30 * MS] * 3
    with pytest.raises(DisturbedCellError, match=r"30\.0 ms of steal time exceeds 1%"):
        lab.run_cell()
    assert len(lab.guest.machines) == 6


@pytest.mark.parametrize(
    ("workload", "params", "polls"),
    [
        ("redis.get", (), True),
        ("lmbench.pipe", (), False),
        ("redis.get", (("idle", "halt"),), False),
    ],
)
def test_vcpus_poll_only_if_they_wake_each_other(lab, workload, params, polls):
    lab.run_cell(workload, params)
    (machine,) = lab.guest.machines
    assert ("idle=poll" in machine.cmdline) == bool(machine.job_settings["polls_idle"]) == polls


def test_polling_loop_is_subtracted_from_cycles_only(lab):
    lab.guest.counters = {"cycles": create_reading(3000 * MS), "rsb_misses": create_reading(70)}
    lab.guest.events = [
        {
            "event": "idle",
            "counters": {"cycles": create_reading(cycles, MS), "rsb_misses": create_reading(9, MS)},
        }
        for cycles in (4 * MS, 3 * MS)
    ]
    values = lab.run_cell()
    assert (values["cycles"], values["rsb_misses"]) == (1800 * MS, 70)


def test_missing_pmu_is_reported_once(lab, caplog):
    lab.guest.events = [{"event": "counter_error", "name": "cycles", "message": "No such file"}]
    with caplog.at_level(logging.INFO):
        lab.run_cell()
        lab.run_cell()
    assert caplog.text.count("the guest has no PMU (perf_event_open: No such file)") == 1


@pytest.mark.parametrize(
    ("cycle_count", "expected"), [(5, {"cycles", "indirect_misses"}), (0, set())]
)
def test_counter_that_the_host_does_not_run_is_omitted(lab, cycle_count, expected):
    counts = {"cycles": cycle_count, "indirect_misses": 0, "returns": 0}
    lab.guest.counters = {metric: create_reading(count) for metric, count in counts.items()}
    assert lab.run_cell().keys() & counts.keys() == expected
