"""`run --scheduler`, with real Dask over TLS and a fake engine."""

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
import yaml
from dask_jobqueue.local import LocalCluster
from distributed.comm.addressing import get_address_host_port

from fakes.fleet import TIMEOUT_SECONDS, LocalFleet
from fakes.lab import CELLS
from jumpswitch import engines, paths, store
from jumpswitch.fleet import cluster, dispatch, node, playbooks, tls_key, transfer
from jumpswitch.fleet.host_lock import lock_host
from jumpswitch.kernel.binary import Kernel
from jumpswitch.qemu import kvm_probe
from jumpswitch.runner import artifacts
from jumpswitch.system.process import get_cpu_count

pytestmark = pytest.mark.integration

# Together, these scripts ensure that the second host is killed in mid-run under any CPU load.
WAIT_FOR_KILL_SCRIPT = "def boot(number, cell, directory): wait_for_file('killed')"
KILL_IN_THIRD_CELL_SCRIPT = "def boot(number, cell, directory): number < 3 or kill_worker()"

EXCLUSIVE_HOST_SCRIPT = """
def boot(number, cell, directory):
    os.mkdir(busy := f"{platform.node()} is busy")
    Path(f"{platform.node()} began").touch()
    wait_for_file("a began"), wait_for_file("b began")
    time.sleep(0.02)
    os.rmdir(busy)
"""


@pytest.fixture
def key_path(tmp_path, monkeypatch):
    monkeypatch.setenv(tls_key.ENVIRONMENT_VARIABLE, str(tmp_path / "keys" / "fleet.pem"))
    return tls_key.ensure_key()


@pytest.fixture
def fake_artifacts(lab, tmp_path, monkeypatch):
    disk, kernel = tmp_path / "cache/image/i1/disk.img", Kernel(tmp_path / "cache/kernels/k1")
    files = {
        disk: os.urandom(2500),
        kernel.vmlinux: b"elf",
        kernel.directory / "kernel.release": b"",
    }
    for file, content in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    monkeypatch.setattr(artifacts, "build_kernel", lambda spec, name: kernel)
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 120)


@pytest.fixture
def fleet(lab, fake_artifacts, key_path, tmp_path):
    with LocalFleet(tmp_path) as nodes:
        nodes.run = lambda *arguments, engine="fake", out=lab.out: lab.command(
            "run",
            "trial.toml",
            "--engine",
            engine,
            "--out",
            out,
            "--scheduler",
            nodes.address,
            *arguments,
        )
        yield nodes


def test_host_loss_changes_no_sample(lab, fleet, tmp_path):
    survivor = fleet.start_worker("a", WAIT_FOR_KILL_SCRIPT, jobs=2)
    fleet.start_worker("b", KILL_IN_THIRD_CELL_SCRIPT)
    status, text = fleet.run()
    assert status == 0, text
    lab.run(out=tmp_path / "local")
    distributed, local = store.load(lab.out), store.load(tmp_path / "local")
    assert distributed.samples.drop(columns="host").equals(local.samples.drop(columns="host"))

    cells = {"a": CELLS - 2, "b": 2}
    assert dict(distributed.samples.query("metric == 'ops'").host.value_counts()) == cells
    assert {
        worker.name: sum(worker.measured["fake"].values()) for worker in distributed.info.workers
    } == cells
    assert len(list(lab.out.glob("cells/fake/*/*/*/console.log"))) == CELLS
    assert "workers" not in (local.directory / store.INFO).read_text()

    sent = [line for line in text.splitlines() if line.startswith("Sending")]
    assert len(sent) == len(set(sent)) == 4
    (uploaded,) = tmp_path.glob("cache of a/received/*/disk.img")
    assert uploaded.read_bytes() == Path("cache/image/i1/disk.img").read_bytes()
    status, text = fleet.run(out=tmp_path / "second")
    assert (status, "Sending" in text) == (0, False)

    for process in (fleet.scheduler, survivor):
        sockets = psutil.Process(process.pid).net_connections()
        assert sum(entry.status == psutil.CONN_LISTEN for entry in sockets) == 1


def test_host_dependent_workload_runs_on_one_host_one_cell_at_a_time(lab, fleet):
    for name in "aab":
        fleet.start_worker(name, EXCLUSIVE_HOST_SCRIPT, jobs=2)
    status, text = fleet.run(engine="timed")
    assert (status, "Not using" in text) == (0, False), text
    run = store.load(lab.out)
    hosts = run.samples[["workload", "host", "cpu"]].drop_duplicates()
    assert hosts.workload.is_unique
    assert set(zip(hosts.host, hosts.cpu, strict=True)) == {("a", "CPU of a"), ("b", "CPU of b")}
    assert [worker.engines[0].cpu for worker in run.info.workers] == ["CPU of a", "CPU of b"]


def test_workload_of_a_lost_host_is_timed_again_in_full(lab, fleet):
    fleet.start_worker("a", WAIT_FOR_KILL_SCRIPT)
    fleet.start_worker("b", KILL_IN_THIRD_CELL_SCRIPT)
    status, text = fleet.run(engine="timed")
    assert status == 0, text
    run = store.load(lab.out)
    assert (run.info.measured, set(run.samples.host)) == (CELLS, {"a"})
    assert len(list(lab.out.glob("set-aside/b/cells/timed/*/*/*/readings.json"))) == 2
    assert f"{CELLS}/{CELLS} cells, done" in text


def test_host_dependent_run_resumes_only_on_the_unchanged_host(lab, fleet):
    failing_script = """
from jumpswitch.errors import CellError
Fake.describe = lambda engine: {"governor": Path("governor").read_text()}
def boot(number, cell, directory):
    if number == 2: raise CellError(f"see {directory}/qemu.log")
"""
    Path("governor").write_text("performance")
    fleet.start_worker("b", failing_script)
    assert fleet.run(engine="timed")[0] == 1
    (failure,) = store.load(lab.out).failures
    assert (failure.host, failure.error, failure.console) == ("b", "see qemu.log", "booted inline")

    Path("governor").write_text("powersave")
    status, text = fleet.run(engine="timed")
    assert status == 1
    assert "governor is powersave, not performance" in text

    Path("governor").write_text("performance")
    fleet.start_worker("a")
    assert fleet.run(engine="timed")[0] == 0
    assert set(store.load(lab.out).samples.host) == {"b"}


def test_incompatible_workers_are_rejected_with_the_reason(lab, fleet):
    reasons = {
        "its jumpswitch is version old": "node.remote.VERSION = 'old'",
        "its QEMU is 3.1": "node.remote.get_qemu_version = lambda: '3.1'",
        "its fake engine's version is 2, not 1": "Fake.describe = lambda engine: {'version': 2}",
        "No space left": "def boot(*_): raise OSError(28, 'No space left on device')",
    }
    for number, script in enumerate(reasons.values()):
        fleet.start_worker(f"incompatible{number}", script)
    status, text = fleet.run()
    assert status == 1
    assert all(reason in text.partition("no worker can run fake")[2] for reason in reasons), text

    fleet.start_worker("compatible")
    assert fleet.run()[0] == 0
    assert set(store.load(lab.out).samples.host) == {"compatible"}


@pytest.mark.skipif(get_cpu_count() < 2, reason="the kvm engine pins 2 vCPUs")
def test_kvm_is_probed_on_the_workers(lab, fleet):
    lab.monkeypatch.setattr(kvm_probe, "DEVICE", Path("absent"))
    fleet.start_worker(
        "a", "from jumpswitch.qemu import kvm_probe; kvm_probe.DEVICE = Path('absent')"
    )
    status, text = fleet.run(engine="kvm")
    assert (status, lab.out.exists()) == (1, False)
    assert "on a, there is no absent" in text

    working_kvm_script = """
from jumpswitch.engines import kvm
from jumpswitch.qemu import kvm_probe
kvm_probe.get_unsupported_reason = kvm_probe.find_problem = lambda *_, **__: ""
kvm.KvmEngine.run = Fake().run
host.Host.cpu = "CPU of b"
"""
    fleet.start_worker("b", working_kvm_script)
    assert fleet.run(engine="auto")[0] == 0
    hosts = store.load(lab.out).samples[["engine", "host", "cpu"]].drop_duplicates()
    assert hosts.to_numpy().tolist() == [["kvm", "b", "CPU of b"]]


def test_duplicate_host_name_is_rejected(lab, fleet):
    for boot in ("first", "second"):
        script = f"host.read_boot_id = lambda: {boot!r}\ndef boot(*_): wait_for_file('refused')"
        fleet.start_worker("debian", script)
    reject_worker = dispatch.Dispatcher._reject_worker
    lab.monkeypatch.setattr(
        dispatch.Dispatcher,
        "_reject_worker",
        lambda *arguments: (reject_worker(*arguments), Path("refused").touch()),
    )
    status, text = fleet.run(engine="timed")
    assert status == 0
    assert "Not using debian: another host has the same name" in text


def test_cell_that_kills_workers_fails(lab, fleet):
    lab.monkeypatch.setattr(dispatch, "MAX_WORKER_LOSSES", 2)
    killing_script = (
        "def boot(number, cell, directory): cell.config.name == 'base' or kill_worker()"
    )
    for name in "ab":
        fleet.start_worker(name, killing_script)
    status, text = fleet.run("--config=unsafe", "--workload=lmbench.null", "--repeat=1")
    assert status == 1
    assert "2 workers were lost while they ran this cell" in text


def test_scheduler_loss_ends_the_run_and_keeps_finished_cells(lab, fleet):
    stop = f"os.kill({fleet.scheduler.pid}, 9), wait_for_file('never')"
    fleet.start_worker("a", f"def boot(number, cell, directory): number < 3 or ({stop})")
    status, text = fleet.run()
    assert (status, store.load(lab.out).info.measured) == (1, 2)
    assert "is lost; the same command resumes" in text
    assert lab.run()[0] == 0
    assert len(lab.booted) == CELLS - 2


def test_dask_jobqueue_workers_run_cells_unmodified(lab, fake_artifacts, key_path):
    """Use dask-jobqueue's LocalCluster, which runs the same job script as Slurm."""
    Path("fakes.py").write_text(f"import jumpswitch.engines as e; e.__path__ = {engines.__path__}")
    options = node.jobqueue_options()
    options["worker_extra_args"] += ["--preload", "fakes.py", "--host", "127.0.0.1"]
    loopback = {"host": "127.0.0.1"}
    with LocalCluster(cores=2, memory="2GB", scheduler_options=loopback, **options) as jobs:
        jobs.scale(1)
        jobs.wait_for_workers(1, TIMEOUT_SECONDS)
        status, text = lab.run("--scheduler", jobs.scheduler_address)
    assert (status, lab.booted) == (0, []), text
    assert store.load(lab.out).info.measured == CELLS


def test_connection_requires_the_fleet_key(lab, fleet, key_path):
    assert key_path.stat().st_mode & 0o777 == 0o600
    lab.monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 1)
    assert "cannot reach" in lab.run("--scheduler", fleet.address.replace("tls", "tcp"))[1]
    key_path.unlink()
    assert "there is no key" in fleet.run()[1]
    tls_key.ensure_key()
    assert "cannot reach" in fleet.run()[1]
    key_path.write_text("not a key")
    assert "in PEM form" in fleet.run()[1]
    key_path.chmod(0o644)
    assert "chmod 600" in fleet.run()[1]
    assert not lab.out.exists()


def test_exclusive_host_lock_waits_for_shared_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("JUMPSWITCH_CACHE", str(tmp_path))
    order = []

    def lock_exclusively():
        with lock_host(exclusive=True):
            order.append("timed")

    waiter = threading.Thread(target=lock_exclusively)
    with lock_host(exclusive=False), lock_host(exclusive=False):
        waiter.start()
        waiter.join(0.2)
        order.append("shared")
    waiter.join()
    assert order == ["shared", "timed"]


def run_tasks_locally(tmp_path, tasks, *arguments):
    """Run Ansible tasks on the local host, with the fleet's variables."""
    variables = str(paths.IMAGES / "ansible/fleet-vars.yml")
    play = {"hosts": "all", "gather_facts": False, "vars_files": [variables], "tasks": tasks}
    (playbook := tmp_path / "play.yml").write_text(json.dumps([play]))
    command = [sys.executable, "-m", "ansible", "playbook", "--connection=local", "-i", "node,"]
    result = subprocess.run(
        [*command, *arguments, playbook],
        env=os.environ | playbooks.ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_scheduler_address_has_no_user_and_brackets_ipv6(tmp_path):
    expected_hosts = {
        "localhost": ("localhost", "0.0.0.0"),
        "me@127.0.0.1": ("127.0.0.1", "0.0.0.0"),
        "::1": ("::1", "::"),
        "[::1]": ("::1", "::"),
        "me@example.org@::1": ("::1", "::"),
    }
    tasks = []
    for index, name in enumerate(expected_hosts):
        content = "{{ address }} {{ listen_address }}"
        tasks += [
            {"set_fact": {"ansible_host": name}},
            {"copy": {"content": content, "dest": str(tmp_path / str(index))}},
        ]
    run_tasks_locally(tmp_path, tasks)
    for index, hosts in enumerate(expected_hosts.values()):
        addresses = (tmp_path / str(index)).read_text().split()
        assert list(map(get_address_host_port, addresses)) == [(host, 8786) for host in hosts]


def test_python_packages_install_with_only_the_standard_library(tmp_path):
    """Debian 13's python3 has neither packaging nor setuptools, like a new virtual environment."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (directory := tmp_path / "fleet/node/lab").mkdir(parents=True)
    (directory / "requirements.txt").write_text("--no-index\npip\n")
    play = yaml.safe_load((paths.IMAGES / "ansible/fleet-up.yml").read_text())[-1]
    tasks = [task for task in play["tasks"] if "venv" in str(task)]
    variables = {
        "ansible_python_interpreter": str(tmp_path / "bare/bin/python"),
        "lab_folder": str(tmp_path),
        "lab_python": sys.executable,
    }
    run_tasks_locally(tmp_path, tasks, "--extra-vars", json.dumps(variables))
    assert (directory / "../venv/bin/pip").exists()


def test_cells_run_over_ipv6(lab, fake_artifacts, key_path, tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("the loopback interface has no IPv6 address")
    with LocalFleet(tmp_path, "tls://[::1]:0") as nodes:
        assert nodes.start_worker("a").poll() is None
        status, text = lab.run("--scheduler", nodes.address)
    assert status == 0, text
    assert set(store.load(lab.out).samples.host) == {"a"}
