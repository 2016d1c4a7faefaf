"""One gem5 stage, with a script as a fake gem5."""

from pathlib import Path

import pytest

from jumpswitch.engines.gem5 import stage
from jumpswitch.engines.gem5.binary import Gem5Binary
from jumpswitch.errors import LostGuestError
from jumpswitch.guest import log_monitor
from jumpswitch.system.run_clock import TimeLimit

PANIC = """\
#!/bin/sh
exec >&2
echo 'base.cc:1: warn: unrelated'
echo 'base.cc:1: panic: {}'
echo '--- BEGIN LIBC BACKTRACE ---'
seq -f 'gem5.fast(+0x%g)' 100
echo '--- END LIBC BACKTRACE ---'
exit 134
"""


def run_until_panic(directory: Path, message: str) -> None:
    gem5 = Gem5Binary(directory / "gem5", "26.0.0.0", has_kvm=False)
    gem5.path.write_text(PANIC.format(message))
    gem5.path.chmod(0o755)
    (directory / log_monitor.REPORT_LOG).touch()
    settings = stage.Stage("atomic", directory, directory, "", 256, 1_000_000)
    stage.run_stage(gem5, settings, directory, TimeLimit(10, "the limit"))


def test_latest_panic_is_reported_without_its_backtrace(tmp_path):
    for cause in ("the first", "the second"):
        with pytest.raises(LostGuestError, match=f"^gem5 ended with status 134: panic: {cause}$"):
            run_until_panic(tmp_path, cause)


def test_cpuid2_panic_is_reported_with_its_cause(tmp_path):
    with pytest.raises(LostGuestError, match=r"CPUID2.*Debian 12.*__DECLARE_FLEX_ARRAY"):
        run_until_panic(tmp_path, "KVM: Failed to set guest CPUID2 (errno: 22)")
