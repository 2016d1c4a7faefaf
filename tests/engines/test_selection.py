"""Engine selection, with a fake probe guest. boot/test_kvm.py boots real ones."""

from types import SimpleNamespace

import pytest

from jumpswitch import engines, qemu
from jumpswitch.engines import selection
from jumpswitch.engines.base import EngineOptions
from jumpswitch.errors import LabError, LostGuestError
from jumpswitch.qemu import kvm_probe
from jumpswitch.system import host


@pytest.fixture
def kvm(tmp_path, monkeypatch):
    state = SimpleNamespace(works=True, boot_count=0)

    def run_script(*arguments, timeout):
        state.boot_count += 1
        if not state.works:
            raise LostGuestError("the guest hung")

    monkeypatch.setenv("JUMPSWITCH_CACHE", str(tmp_path))
    monkeypatch.setattr(kvm_probe, "get_unsupported_reason", lambda: None)
    monkeypatch.setattr(qemu, "run_script", run_script)
    monkeypatch.setattr(engines, "create_engine", lambda name, options: name)
    return state


def select_engine_names(*names, cpu=None):
    return selection.select_engines(names, EngineOptions(cpu), lambda: ("kernel", "image"))


def test_auto_selects_kvm_if_the_probe_guest_boots(kvm):
    assert select_engine_names("auto") == ["kvm"]
    assert select_engine_names("auto", "model") == ["kvm", "model"]
    assert select_engine_names("model", "auto") == ["model", "kvm"]
    assert kvm.boot_count == 1


def test_failed_probe_is_cached_until_the_host_reboots(kvm, monkeypatch, caplog):
    kvm.works = False
    assert select_engine_names("auto") == select_engine_names("auto", "model") == ["model"]
    assert kvm.boot_count == 1
    assert "the guest hung" in caplog.text

    kvm.works = True
    monkeypatch.setattr(host, "read_boot_id", lambda: "another")
    assert select_engine_names("auto") == ["kvm"]


def test_explicit_kvm_retries_a_failed_probe(kvm):
    kvm.works = False
    with pytest.raises(LabError, match="--engine model"):
        select_engine_names("kvm")
    kvm.works = True
    assert select_engine_names("kvm") == select_engine_names("auto") == ["kvm"]


def test_cpu_profile_makes_auto_select_the_model(kvm):
    assert select_engine_names("auto", cpu="zen2") == ["model"]
    with pytest.raises(LabError, match="kvm does not use --cpu"):
        select_engine_names("kvm", cpu="zen2")
    assert kvm.boot_count == 0


def test_probe_is_skipped_without_the_kvm_device(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(kvm_probe, "DEVICE", tmp_path / "kvm")
    (engine,) = selection.select_engines(["auto"], EngineOptions(), pytest.fail)
    assert engine.name == "model"
    assert "there is no" in caplog.text
