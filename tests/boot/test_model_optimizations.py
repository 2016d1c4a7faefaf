"""The model's optimizations change no count: snapshots, skipped TLB flushes, and replays."""

from dataclasses import replace

import pytest

from boot.extra_plugins import build_test_plugin
from jumpswitch import qemu
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.cpu_profile import GUEST_CPU_KEYS, load_cpu_profile
from jumpswitch.engines import model
from jumpswitch.engines.model import counts
from jumpswitch.errors import LostGuestError
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel
from jumpswitch.qemu import snapshot

pytestmark = pytest.mark.guest

# The processes copy, map and unmap pages, which would expose a stale TLB entry.
SCRIPT = """
taskset -pc 0 $$ >/dev/null
mark begin
for i in 1 2 3 4 5; do echo $i | cat; done
head -c 8 /dev/urandom | od -x
mark end
"""


class ScriptRunner:
    """Runs scripts on base, with snapshots in a private cache."""

    def __init__(self, directory):
        self.config = load_configuration("base")
        self.kernel, self.image = build_kernel(self.config.build), image.build_image()
        self.directory, self.snapshot_directory = (
            directory / "cell",
            directory / "a, cache" / "boots",
        )

    def run_script(self, script=SCRIPT, cpu="haswell", replayed=(), args=(), cmdline=""):
        replayed_profiles = [load_cpu_profile(name) for name in replayed]
        # Another guest CPU would run other instructions.
        guest_cpu = load_cpu_profile("haswell").model_dump(include=set(GUEST_CPU_KEYS))
        cpu_profile = load_cpu_profile(cpu).model_copy(update=guest_cpu)
        machine = model.create_machine(
            cpu_profile, self.kernel, self.directory, 1, replayed_profiles
        )
        boot, machine = qemu.prepare_boot(self.kernel, f"{self.config.cmdline} {cmdline}", machine)
        machine = replace(machine, args=[*machine.args, *args])
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JUMPSWITCH_CACHE", str(self.snapshot_directory.parent))
            script_result = qemu.run_script(script, boot, self.image, self.directory, machine)
        assert script_result.status == 0, script_result.output
        return script_result.output, counts.read_counts(self.directory)

    def list_snapshots(self):
        return set(self.snapshot_directory.glob(f"*/{snapshot.STATE}"))


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return ScriptRunner(tmp_path_factory.mktemp("optimizations"))


@pytest.fixture(scope="module")
def cold_boot(runner):
    """Return the output and the counts of a guest that had to boot, and its snapshot."""
    before = runner.list_snapshots()
    result = runner.run_script()
    (state_file,) = runner.list_snapshots() - before
    return result, state_file


def test_snapshot_is_reused_by_any_job_in_any_order(runner, cold_boot):
    result, _ = cold_boot
    before = runner.list_snapshots()
    assert runner.run_script("echo other")[0] == "other\n"
    assert runner.run_script() == result
    assert runner.list_snapshots() == before


def test_counts_are_unchanged_with_every_tlb_flush(runner, cold_boot, tmp_path):
    flushing_plugin = build_test_plugin("flushing", tmp_path)
    (output, intervals), _ = cold_boot
    assert intervals[0].kernel[0]["cr3_writes"] > 500
    assert runner.run_script(args=["-plugin", qemu.escape_option(flushing_plugin)]) == (
        output,
        intervals,
    )


def test_replay_counts_match_direct_run(runner, cold_boot):
    ((_, [haswell]), _), (_, [zen2]) = (
        cold_boot,
        runner.run_script(cpu="zen2", replayed=["haswell"]),
    )
    [replayed] = counts.read_counts(runner.directory, "haswell")
    assert replayed.sum_modes(0) == haswell.sum_modes(0) != zen2.sum_modes(0)


@pytest.mark.parametrize(
    ("cmdline", "message"),
    [
        ("init=/absent", r"crashed: Kernel panic .* init /absent failed"),
        ("debugfs=off", "cannot mount debugfs on /sys/kernel/debug"),
    ],
)
def test_failed_boot_reports_cause_and_is_not_cached(runner, cmdline, message):
    before = runner.list_snapshots()
    with pytest.raises(LostGuestError, match=message):
        runner.run_script(cmdline=cmdline)
    assert runner.list_snapshots() == before


@pytest.mark.parametrize("truncated_bytes", [1, 1 << 20], ids=["checksum", "memory"])
def test_damaged_snapshot_is_rebuilt(runner, cold_boot, truncated_bytes):
    result, state_file = cold_boot
    truncated = state_file.read_bytes()[:-truncated_bytes]
    state_file.write_bytes(truncated)
    assert runner.run_script() == result
    assert state_file.read_bytes() != truncated
