import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.topology import write_files
from jumpswitch.cli import host_checks
from jumpswitch.engines.model import plugin
from jumpswitch.errors import LabError
from jumpswitch.system.host import Host, parse_cpu_list
from jumpswitch.system.process import find_executable, run_command


def create_fake_host(root, files, flags="fpu pcid"):
    (root / "proc").mkdir()
    (root / "proc/cpuinfo").write_text(f"model\t: 63\nmodel name\t: Xeon  E5\nflags\t: {flags}\n")
    write_files(root / "sys/devices/system/cpu", files)
    return Host(root)


@pytest.mark.parametrize(
    ("files", "turbo"),
    [
        ({"intel_pstate/no_turbo": 0}, "on"),
        ({"intel_pstate/no_turbo": 1}, "off"),
        ({"cpufreq/boost": 1}, "on"),
        ({"cpufreq/boost": 0}, "off"),
        ({}, "unknown"),
    ],
)
def test_turbo_is_read_from_either_driver(tmp_path, files, turbo):
    assert create_fake_host(tmp_path, files).turbo == turbo


def test_cpu_name_and_flags_are_parsed(tmp_path):
    host = create_fake_host(tmp_path, {}, flags="invpcid")
    assert (host.cpu, host.has_cpu_flag("pcid"), host.has_cpu_flag("invpcid")) == (
        "Xeon E5",
        False,
        True,
    )


def test_pinning_prefers_separate_cores_and_avoids_first_core(tmp_path):
    siblings = {
        f"cpu{cpu}/topology/thread_siblings_list": f"{cpu & ~1}-{cpu | 1}" for cpu in range(6)
    }
    host = create_fake_host(tmp_path, siblings)
    assert host.order_cpus_for_pinning(set(range(6)))[:2] == [2, 4]
    assert host.order_cpus_for_pinning({0, 1, 2, 3})[:2] == [2, 0]
    assert host.order_cpus_for_pinning({4, 5}) == [4, 5]


@given(st.sets(st.integers(0, 40)))
def test_cpu_list_with_ranges_is_parsed(cpus):
    first_cpus = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    last_cpus = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    items = (
        str(first) if first == last else f"{first}-{last}"
        for first, last in zip(first_cpus, last_cpus, strict=True)
    )
    assert parse_cpu_list(",".join(items)) == cpus


def test_disabled_huge_pages_produce_timing_advice(tmp_path):
    host = create_fake_host(tmp_path, {})
    write_files(tmp_path, {"sys/kernel/mm/transparent_hugepage/enabled": "always madvise [never]"})
    (advice,) = host_checks.get_timing_advice(host)
    assert "huge pages" in advice


def test_governor_and_smt_produce_timing_advice(tmp_path):
    governor = f"cpu{min(os.sched_getaffinity(0))}/cpufreq/scaling_governor"
    host = create_fake_host(tmp_path, {governor: "powersave", "smt/active": 1, "cpufreq/boost": 0})
    governor_advice, smt_advice = host_checks.get_timing_advice(host)
    assert "powersave" in governor_advice
    assert "SMT" in smt_advice


@pytest.fixture(scope="module")
def model_plugin():
    return plugin.build_plugin()


@pytest.fixture
def lab(model_plugin, lab):
    """Reuse the plugin from the user's cache, since the lab's private cache is empty."""
    lab.monkeypatch.setattr(plugin, "build_plugin", lambda: model_plugin)
    return lab


def test_doctor_reports_plugin_that_qemu_cannot_load(lab, tmp_path):
    source = tmp_path / "plugin.c"
    source.write_text("void removed_from_qemu(void);\nvoid (*pointer)(void) = removed_from_qemu;\n")
    run_command(["gcc", "-shared", "-fPIC", source, "-o", tmp_path / "p.so"], description="gcc")
    lab.monkeypatch.setattr(plugin, "build_plugin", lambda: tmp_path / "p.so")
    status, text = lab.command("doctor")
    assert status == 1
    assert "broken  model" in text
    assert "undefined symbol: removed_from_qemu" in text


def test_doctor_reports_missing_program_and_continues(lab):
    def find_except_flex(program):
        if program == "flex":
            raise LabError("flex is not installed")
        return find_executable(program)

    lab.monkeypatch.setattr(host_checks, "find_executable", find_except_flex)
    status, text = lab.command("doctor")
    assert status == 1
    assert "broken  kernel build   not installed: flex. `jumpswitch setup` installs" in text
    assert "ok      QEMU" in text
    assert "ok      model          QEMU loads its plugin" in text


def test_doctor_reports_missing_gem5_as_note(lab):
    text = lab.command("doctor", "--gem5=absent")[1]
    assert "note    gem5           only --engine gem5 needs it: absent is not a program" in text
