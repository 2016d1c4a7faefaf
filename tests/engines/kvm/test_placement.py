"""Pinning, on mock hosts."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fakes.topology import Thread, create_mock_host
from jumpswitch.cli.host_checks import get_placement_advice
from jumpswitch.engines.kvm.placement import plan_placement
from jumpswitch.errors import UnsupportedError
from jumpswitch.system.host import Host

# Even CPUs are on one socket and odd CPUs on the other, and CPU N + 8 is the sibling of N.
TWO_SOCKETS = [Thread(core=cpu % 8, l3=cpu % 2, package=cpu % 2) for cpu in range(16)]
# Two performance cores with SMT, and eight efficiency cores.
HYBRID = [Thread(cpu // 2) for cpu in range(4)] + [
    Thread(cpu, is_efficient=True) for cpu in range(4, 12)
]
# Four complexes of three cores, and CPU N + 12 is the sibling of N.
MULTI_CCD = [Thread(core=cpu % 12, l3=cpu % 12 // 3) for cpu in range(24)]
# One L3 cache, split into two NUMA nodes whose CPUs alternate.
SUB_NUMA = [Thread(core=cpu, node=cpu % 2) for cpu in range(6)]


def place_vcpus(root, threads, vcpu_count=2, allowed=None):
    host = create_mock_host(root, threads)
    return plan_placement(host, allowed or set(range(len(threads))), vcpu_count)


@pytest.mark.parametrize(
    ("threads", "pinned_cpus", "housekeeping_cpus"),
    [
        pytest.param(TWO_SOCKETS, [1, 3], {5, 7, 13, 15}, id="two sockets"),
        pytest.param(HYBRID, [2, 0], set(range(4, 12)), id="hybrid"),
        pytest.param(MULTI_CCD, [3, 4], {5, 17}, id="multi-CCD"),
        pytest.param(SUB_NUMA, [1, 3], {5}, id="sub-NUMA"),
        pytest.param([Thread(cpu % 2) for cpu in range(4)], [1, 0], {2}, id="two cores with SMT"),
    ],
)
def test_vcpus_share_a_cache_and_qemu_runs_elsewhere(
    tmp_path, threads, pinned_cpus, housekeeping_cpus
):
    placement = place_vcpus(tmp_path, threads)
    assert (placement.pinned_cpus, placement.housekeeping_cpus) == (pinned_cpus, housekeeping_cpus)
    assert len(placement.cache_domains) == 1
    assert placement.is_exclusive


def test_two_cpus_share_the_client_cpu_with_qemu(tmp_path):
    placement = place_vcpus(tmp_path, [Thread(0), Thread(1)])
    assert (placement.pinned_cpus, placement.housekeeping_cpus) == ([1, 0], {0})
    assert not placement.is_exclusive


def test_vcpus_on_sibling_threads_are_not_exclusive(tmp_path):
    assert not place_vcpus(tmp_path, HYBRID, vcpu_count=3).is_exclusive


def test_hybrid_host_never_mixes_core_types(tmp_path):
    assert sorted(place_vcpus(tmp_path, HYBRID, vcpu_count=4).pinned_cpus) == [0, 1, 2, 3]
    with pytest.raises(UnsupportedError, match=r"8 vCPUs .* 4 CPUs of the type `performance`"):
        place_vcpus(tmp_path, HYBRID, vcpu_count=8)


def test_two_efficiency_cores_are_preferred_to_one_performance_core(tmp_path):
    assert place_vcpus(tmp_path, HYBRID, allowed={0, 1, 6, 7}).pinned_cpus == [6, 7]


def test_large_guest_fills_one_package_before_the_next(tmp_path):
    threads = [Thread(core=cpu, l3=cpu % 4, package=cpu % 2) for cpu in range(8)]
    placement = place_vcpus(tmp_path, threads, vcpu_count=4)
    assert {cpu.package for cpu in placement.vcpus} == {"1"}
    assert len(placement.cache_domains) == 2


@settings(max_examples=25)
@given(st.sampled_from([TWO_SOCKETS, HYBRID, MULTI_CCD]), st.data())
def test_any_affinity_yields_one_cache_and_core_type_if_possible(threads, data):
    allowed = data.draw(st.sets(st.integers(0, len(threads) - 1), min_size=3))
    with TemporaryDirectory() as root:
        placement = place_vcpus(Path(root), threads, allowed=allowed)

    def is_ideal_pair(first, second):
        return first.core != second.core and first._replace(core=0) == second._replace(core=0)

    first, second = (threads[cpu] for cpu in placement.pinned_cpus)
    assert {*placement.pinned_cpus, *placement.housekeeping_cpus} <= allowed
    assert first.is_efficient == second.is_efficient
    assert is_ideal_pair(first, second) == any(
        is_ideal_pair(threads[left], threads[right]) for left in allowed for right in allowed
    )


@pytest.mark.parametrize(
    ("threads", "allowed", "expected"),
    [
        (TWO_SOCKETS, {0, 2, 4}, []),
        (TWO_SOCKETS, {0, 1}, ["share no L3", "idle vCPUs halt"]),
        (HYBRID, {0, 4}, ["cannot pin 2 vCPUs"]),
    ],
)
def test_doctor_describes_unsuitable_cpus(tmp_path, threads, allowed, expected):
    advice = get_placement_advice(create_mock_host(tmp_path, threads), allowed)
    for text, phrase in zip(advice, expected, strict=True):
        assert phrase in text


def test_child_process_inherits_the_housekeeping_cpus():
    allowed = os.sched_getaffinity(0)
    placement = plan_placement(Host(), allowed, 1)
    with (
        placement.restrict_current_thread(),
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat,
    ):
        assert os.sched_getaffinity(cat.pid) == placement.housekeeping_cpus
        placement.pin_vcpu_threads([cat.pid])
        assert os.sched_getaffinity(cat.pid) == set(placement.pinned_cpus)
    assert os.sched_getaffinity(0) == allowed
