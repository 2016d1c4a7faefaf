"""Under the model, Linux detects the CPU of the CPU profile."""

import re

import pytest

from boot.model_script import run_script

pytestmark = pytest.mark.guest


@pytest.mark.parametrize(
    ("cpu", "expected_identity", "expected_bugs"),
    [
        ("haswell", ["GenuineIntel", "6", "60"], {"cpu_meltdown"}),
        ("skylake", ["GenuineIntel", "6", "94"], {"cpu_meltdown", "retbleed"}),
        ("zen2", ["AuthenticAMD", "23", "49"], {"retbleed", "srso"}),
        ("zen3", ["AuthenticAMD", "25", "1"], {"srso"}),
    ],
)
def test_linux_finds_bugs_of_cpu_profile(cpu, expected_identity, expected_bugs, tmp_path):
    output, _ = run_script("base", "cat /proc/cpuinfo", tmp_path, cpu=cpu)
    fields = dict(re.findall(r"^(.+?)\s*: (.*)", output, re.MULTILINE))
    assert [fields[key] for key in ("vendor_id", "cpu family", "model")] == expected_identity
    assert set(fields["bugs"].split()) & {"cpu_meltdown", "retbleed", "srso"} == expected_bugs
