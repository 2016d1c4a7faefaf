"""The selection of the boot CPU and its fallback, with a fake that replaces gem5's stages."""

from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import pytest

from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.workload import load_builtin_workloads
from jumpswitch.engines import gem5
from jumpswitch.engines.base import EngineOptions
from jumpswitch.engines.gem5 import binary, boot_cpus, checkpoints, retpolines, stage, tsc
from jumpswitch.errors import CellError, LabError, UnsupportedError
from jumpswitch.qemu import kvm_probe
from jumpswitch.system import host

CELL = Cell(load_configuration("base"), load_builtin_workloads()["lmbench.read"], 1)
KVM_STAGES = ["kvm boot", "kvm warm-up", "kvm region"]
ATOMIC_STAGES = ["atomic boot", "atomic warm-up", "atomic region"]
STEP_BY_RESTORING_CPU = {"atomic": "warm-up", "o3": "region"}


@dataclass
class FakeGem5:
    """Runs stages that are named for the boot CPU and the step, as in `KVM_STAGES`."""

    directory: Path
    has_kvm: bool = True
    errors: dict[str, CellError] = field(default_factory=dict)
    stage_names: list[str] = field(default_factory=list)
    run_count: int = 0

    def find_binary(self, _path):
        return binary.Gem5Binary(Path(__file__), "26.0", self.has_kvm)

    def run_stage(self, _gem5, settings, directory, *_):
        if settings.restore:
            cpu = (settings.restore / "cpu").read_text()
            name = f"{cpu} {STEP_BY_RESTORING_CPU[settings.cpu]}"
        else:
            cpu, name = settings.cpu, f"{settings.cpu} boot"
        self.stage_names.append(name)
        with (directory / stage.GEM5_LOG).open("a") as log:
            print(name, file=log)
        if settings.save:
            settings.save.mkdir()
            (settings.save / "cpu").write_text(cpu)
            (settings.save / tsc.STATE_FILE).write_text(f"\nregVal=0 1 {tsc.MTRR_CAPABILITIES} 0")
        if name in self.errors:
            raise self.errors[name]

    def run_command(self, boot_cpu=None):
        """Run CELL with a new engine, as a new command does, and return the cell's directory."""
        self.run_count += 1
        self.stage_names.clear()
        (directory := self.directory / f"cell-{self.run_count}").mkdir()
        kernel = SimpleNamespace(vmlinux=self.directory / "vmlinux", digest="0")
        create_engine(boot_cpu).run(CELL, kernel, self.directory / "image", directory)
        return directory


def create_engine(boot_cpu=None):
    return gem5.SPEC.create(EngineOptions(boot_cpu=boot_cpu))


@pytest.fixture
def fake(tmp_path, monkeypatch):
    fake = FakeGem5(tmp_path)
    monkeypatch.setenv("JUMPSWITCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(binary, "find_binary", fake.find_binary)
    monkeypatch.setattr(stage, "run_stage", fake.run_stage)
    monkeypatch.setattr(kvm_probe, "get_unsupported_reason", lambda: None)
    monkeypatch.setattr(kvm_probe, "find_problem", lambda *_, **__: "")
    monkeypatch.setattr(retpolines, "find_addresses", lambda _: [])
    monkeypatch.setattr(gem5, "read_samples", lambda *_: [])
    report = SimpleNamespace(intervals=[])
    monkeypatch.setattr(checkpoints.CheckpointedGuest, "_read_report", lambda *_: report)
    return fake


def test_working_kvm_cpu_is_used_and_its_checkpoints_are_cached(fake):
    directory = fake.run_command()
    assert fake.stage_names == KVM_STAGES
    assert (directory / boot_cpus.BOOT_CPU_FILE).read_text() == "kvm\n"
    fake.run_command()
    assert fake.stage_names == ["kvm region"]


@pytest.mark.parametrize("failed_stage", KVM_STAGES)
def test_failure_falls_back_is_remembered_and_is_reported_once(fake, caplog, failed_stage):
    fake.errors[failed_stage] = CellError("only 1 CPU")
    settings = create_engine().describe()
    directory = fake.run_command()
    kvm_stages = KVM_STAGES[: KVM_STAGES.index(failed_stage) + 1]
    assert fake.stage_names == kvm_stages + ATOMIC_STAGES
    assert (directory / boot_cpus.BOOT_CPU_FILE).read_text() == "atomic\n"
    kvm_log = directory / boot_cpus.FAILED_ATTEMPT_DIRECTORY / stage.GEM5_LOG
    assert kvm_log.read_text().splitlines() == kvm_stages

    fake.run_command()
    assert fake.stage_names == ["atomic region"]
    assert caplog.text.count("KVM CPU failed: only 1 CPU") == 1
    assert create_engine().describe() == settings, "the run must remain resumable"

    fake.errors.clear()
    fake.run_command("kvm")
    assert fake.stage_names == KVM_STAGES, "no checkpoint of the failed attempt may be reused"


def test_kvm_cpu_is_tried_again_after_the_host_restarts(fake, monkeypatch):
    fake.errors["kvm boot"] = CellError("panic")
    fake.run_command()
    fake.errors.clear()
    monkeypatch.setattr(host, "read_boot_id", lambda: "another boot")
    fake.run_command()
    assert fake.stage_names == KVM_STAGES


def test_cell_that_fails_on_both_cpus_does_not_disable_kvm(fake, caplog):
    fake.errors = dict.fromkeys(["kvm warm-up", "atomic warm-up"], CellError("bad set-up"))
    with pytest.raises(CellError, match="bad set-up"):
        fake.run_command()
    fake.errors.clear()
    fake.run_command()
    assert fake.stage_names == KVM_STAGES
    assert "KVM CPU failed" not in caplog.text


@pytest.mark.parametrize(
    ("option", "error"), [("kvm", CellError("panic")), ("auto", UnsupportedError("no eIBRS"))]
)
def test_explicit_kvm_and_unsupported_cell_do_not_fall_back(fake, option, error):
    fake.errors["kvm warm-up"] = error
    with pytest.raises(type(error), match=str(error)):
        fake.run_command(option)
    assert fake.stage_names == KVM_STAGES[:2]


def test_failed_kvm_probe_selects_atomic_cpu(fake, monkeypatch):
    monkeypatch.setattr(kvm_probe, "find_problem", lambda *_, **__: "the probe timed out")
    fake.run_command()
    assert fake.stage_names == ATOMIC_STAGES


@pytest.mark.parametrize(
    ("option", "has_kvm", "host_problem", "expected"),
    [
        (None, True, None, "auto"),
        (None, False, None, "atomic"),
        ("auto", True, "there is no /dev/kvm", "atomic"),
        ("atomic", True, None, "atomic"),
        ("kvm", True, "there is no /dev/kvm", "kvm"),
    ],
)
def test_settings_record_boot_cpu(fake, monkeypatch, option, has_kvm, host_problem, expected):
    fake.has_kvm = has_kvm
    monkeypatch.setattr(kvm_probe, "get_unsupported_reason", lambda: host_problem)
    assert create_engine(option).describe()["boot_cpu"] == expected


@pytest.mark.parametrize(
    ("option", "message"),
    [("o3", "unknown boot CPU 'o3'; choose from atomic, auto, kvm"), ("kvm", "needs a gem5 with")],
)
def test_invalid_boot_cpu_is_rejected(fake, option, message):
    fake.has_kvm = False
    with pytest.raises(LabError, match=message):
        create_engine(option)
