"""A user-defined command in a real guest: what is measured, and what fails the cell."""

from pathlib import Path

import pytest

from boot import slow
from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.definitions.workload import define_workload
from jumpswitch.engines import model
from jumpswitch.errors import CellError
from jumpswitch.guest import image, job, workload_files
from jumpswitch.kernel.build import build_kernel

pytestmark = pytest.mark.guest

DD_COMMAND = "dd if=/dev/zero of=/dev/null bs=1 count=500 status=none"


def measure_command(
    directory, command, *, config_name="base", params=(), replayed=(), **workload_keys
):
    """Return the per-operation values of the `total` scope, by metric."""
    config = load_configuration(config_name)
    workload = define_workload("exec", {"command": command, **workload_keys}, Path("test"))
    cell = Cell(config, workload, 1, params)
    engine = model.ModelEngine(load_cpu_profile("haswell"), "haswell", replayed)
    disk_image = image.build_image(files=workload_files.collect_files([workload]))
    samples = engine.run(cell, build_kernel(config.build), disk_image, directory)
    totals = {sample.metric: sample.value for sample in samples if sample.scope == "total"}
    return {metric: value / totals["ops"] for metric, value in totals.items()}


@pytest.mark.parametrize(
    "command",
    [
        f"taskset -c 1 {DD_COMMAND}",
        f"(sleep 0.05; {DD_COMMAND}) &",
        f"[ -e out ] || {DD_COMMAND} >out",
        f"setsid {DD_COMMAND} &",
    ],
)
def test_command_counts_include_background_work_and_other_vcpus(tmp_path, command):
    assert 1000 < measure_command(tmp_path, command)["syscalls"] < 1500


def test_replayed_cpu_profiles_count_every_vcpu(tmp_path):
    per_op = measure_command(
        tmp_path, f"taskset -c 1 {DD_COMMAND}", replayed=[load_cpu_profile("haswell")]
    )
    assert per_op["replayed_seconds"] == pytest.approx(per_op["seconds"])


def test_budget_ends_the_warm_up_and_the_region_of_a_long_command(tmp_path):
    measure_command(tmp_path, "sleep 0.1; echo run", sizes={"model": {"budget_ms": 150}})
    assert (tmp_path / "output.log").read_text().split() == ["run"] * 4


def test_count_divides_the_time_of_a_restored_command(tmp_path):
    command = f"mkdir new; {DD_COMMAND}; echo 500 copied"
    sizes = {"model": {"batch": 1, "region": 1}}
    per_op = measure_command(tmp_path, command, count=r"(\d+) copied", restore=True, sizes=sizes)
    assert 2 < per_op["syscalls"] < 3


def test_sleep_counts_as_elapsed_time_and_not_as_cpu_time(tmp_path):
    per_op = measure_command(tmp_path, "sleep 2")
    assert per_op["seconds"] < 0.01
    assert per_op["elapsed_seconds"] == pytest.approx(2, rel=0.01)


def test_unpinned_command_runs_on_every_vcpu(tmp_path):
    command = f"test $(nproc) = 3; for cpu in 0 1 2; do taskset -c $cpu {DD_COMMAND} & done; wait"
    per_op = measure_command(tmp_path, command, parallel=True, params=(("vcpus", "3"),))
    assert 3000 < per_op["syscalls"] < 4500
    assert per_op["concurrent_cycles"] > per_op["cycles"] / 2


def test_state_after_setup_is_restored_before_every_run(tmp_path):
    setup = """
    mkdir -p tree/deep mounted /sys/fs/cgroup/kept
    for name in edited removed replaced linked chmodded untouched; do echo $name >tree/$name; done
    ln tree/linked tree/deep/link
    ln -s edited tree/symlink
    truncate -s 10G sparse
    mkfifo fifo
    busybox sleep 1000 >server.log &
    cat >/run/describe <<'END'
    find /tmp /dev/shm /root /var/tmp -mindepth 1 ! -name server.log \
        -printf '%p %y %m %n %s %T@ %l\\n' | sort
    cat tree/edited tree/removed tree/replaced tree/deep/link
    stat -c '%i %z' tree/untouched
    ls -d /sys/fs/cgroup/*/
    cat /proc/sysvipc/msg /proc/self/mounts
END
    sh /run/describe >/run/expected
    """
    command = """
    sh /run/describe | diff /run/expected -
    cat tree/untouched >>server.log
    echo EDITED | dd of=tree/edited conv=notrunc status=none
    rm -r tree/removed tree/symlink tree/replaced tree/deep fifo
    mkdir -p tree/replaced new/deep /sys/fs/cgroup/new
    chmod 0 tree/chmodded
    echo data >>sparse
    touch /dev/shm/new ~/new /var/tmp/new
    mount -t tmpfs none mounted
    mount -t tmpfs none new/deep
    ipcmk -Q >/dev/null
    wc -l <server.log
    """
    sizes = {"model": {"region": 1}}
    measure_command(tmp_path, command, setup=setup, sizes=sizes)
    assert (tmp_path / "output.log").read_text().split() == ["1", "2", "3", "4", "5", "6"]


def test_guest_has_the_usual_devices_mounts_and_variables(tmp_path):
    command = """
    echo first; echo second >/dev/stdout; cat <(echo third) >/dev/stderr
    test -w /dev/shm -a -d /dev/mqueue -a -k /tmp -a -w "$HOME"
    exec 3<>/dev/ptmx; test -c /dev/pts/0
    echo "$(stat -fc %T /sys/fs/cgroup) $(uname -n) $USER $LANG"
    """
    measure_command(tmp_path, command)
    events = job.Events((tmp_path / "report.log").read_bytes())
    tail = job.get_output_tail(events, (tmp_path / "output.log").read_bytes())
    assert tail == ["first", "second", "third", "cgroup2fs jumpswitch root C.UTF-8"]


@slow.SKIP_UNLESS_ENABLED
def test_default_kernel_has_the_features_of_a_distribution(tmp_path):
    program = tmp_path / "kernel_features"
    image.compile_program(program, Path(__file__).with_name("kernel_features.c"))
    measure_command(tmp_path, "./kernel_features", config_name="stock", files=[program])
    output = (tmp_path / "output.log").read_text()
    assert output.split()[-4:] == ["io_uring", "mqueue", "bpf", "transparent_hugepage"]


def test_large_output_is_truncated_and_keeps_its_end(tmp_path):
    measure_command(
        tmp_path, "head -c 5000000 /dev/zero; echo end", sizes={"model": {"timeout": 30}}
    )
    output = (tmp_path / "output.log").read_bytes()
    assert output.endswith(b"\0end\n") and b" bytes omitted]" in output and len(output) < 1e6


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ddd | wc -c", "status 127\n.*ddd: command not found"),
        ("yes | head -n 1", r"SIGPIPE.*set \+o pipefail"),
        ("sleep 1000 &", "background processes still run: 'sleep'"),
        ("dd if=/dev/zero of=/dev/null bs=1G count=1", "memory exhausted.*\n.*--memory"),
        ("echo '<4>WARNING: CPU: 0 PID: 1 at a.c:1' >/dev/kmsg", "logged: WARNING: CPU: 0 PID: 1"),
        ("echo 512 >/proc/sys/kernel/tainted", "tainted by a WARNING"),
    ],
)
def test_failure_names_its_cause(tmp_path, command, message):
    with pytest.raises(CellError, match=message):
        measure_command(tmp_path, command)


def test_oom_kill_is_quoted_and_names_the_memory_option(tmp_path):
    command = "dd if=/dev/zero of=/dev/null bs=1G count=1"
    setup, sizes = "echo 1 >/proc/sys/vm/overcommit_memory", {"model": {"memory_mb": 256}}
    with pytest.raises(CellError, match=r"out of memory.*--memory.*Killed process \d+ \(dd\)"):
        measure_command(tmp_path, command, setup=setup, sizes=sizes)


def test_real_warning_fails_the_cell_and_its_backtrace_is_logged(tmp_path):
    # rcu_init_geometry() has a WARN_ON() for a leaf fanout below 2.
    with pytest.raises(CellError, match=r"logged: WARNING: CPU: .* at .*rcu_init_geometry"):
        measure_command(tmp_path, "true", params=(("rcutree.rcu_fanout_leaf", "1"),))
    assert "Call Trace:" in (tmp_path / "console.log").read_text()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("spectre_v2", "ibrs", "spectre_v2=ibrs: .*ibrs selected but"),
        ("spectre_v2", "of", r"spectre_v2=of: .*unknown option \(of\)"),
        ("sysctl.vm.swapiness", "1", "'vm.swapiness=1': parameter not found"),
        ("spec_store_bypass_disable", "on", "did not take effect: .* reads 'Vulnerable'"),
    ],
)
def test_ineffective_boot_parameter_fails_the_cell(tmp_path, name, value, message):
    with pytest.raises(CellError, match=message):
        measure_command(tmp_path, "true", params=((name, value),))


def test_slot_count_that_the_kernel_rejects_fails_the_cell(tmp_path):
    with pytest.raises(CellError, match=r"`100' invalid for parameter `jumpswitch\.slots'"):
        measure_command(
            tmp_path, "true", config_name="outline", params=(("jumpswitch.slots", "100"),)
        )


def test_console_log_has_every_message_once_even_with_quiet(tmp_path):
    measure_command(tmp_path, "echo '<7>debug message' >/dev/kmsg", params=(("quiet", "1"),))
    console = (tmp_path / "console.log").read_text()
    assert "Linux version" in console and console.count("debug message") == 8
