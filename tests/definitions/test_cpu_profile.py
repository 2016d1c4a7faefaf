import json

import pytest

from jumpswitch.definitions.cpu_profile import (
    CPU_PROFILE_DIRECTORY,
    check_cpu_override,
    get_host_profile_path,
    load_builtin_cpu_profiles,
    load_cpu_profile,
)
from jumpswitch.errors import LabError


def test_overrides_apply_only_cpu_parameters():
    haswell = load_cpu_profile("haswell")
    changed = haswell.apply_overrides([("cpu.rsb_entries", "4"), ("jumpswitch.slots", "3")])
    assert changed == haswell.model_copy(update={"rsb_entries": 4})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("cpu.rsb_entires", "4", "did you mean 'rsb_entries'"),
        ("cpu.btb_sets", "1000", "power of two"),
        ("cpu.btb_ways", "1.5", "btb_ways"),
        ("cpu.history_length", "256", "255"),
        ("cpu.mispredict_cycles", "-1", "mispredict_cycles"),
        ("cpu.mispredict_cycles", "nan", "mispredict_cycles"),
        ("cpu.frequency_ghz", "0", "frequency_ghz"),
        ("cpu.description", "custom", "cannot be set"),
        ("cpu.predictor", "perceptron", "tage-sc-l"),
    ],
)
def test_invalid_override_is_rejected(key, value, message):
    with pytest.raises(LabError, match=message):
        check_cpu_override(key, value)


def test_mispredict_override_also_shifts_return_penalty():
    zen3, override = load_cpu_profile("zen3"), ("cpu.mispredict_cycles", "26.5")
    assert (
        zen3.apply_overrides([override]).return_mispredict_cycles
        == zen3.return_mispredict_cycles + 10
    )
    both_overridden = zen3.apply_overrides([override, ("cpu.return_mispredict_cycles", "5")])
    assert (both_overridden.mispredict_cycles, both_overridden.return_mispredict_cycles) == (
        26.5,
        5,
    )


def test_predictor_can_be_overridden():
    haswell, swept = load_cpu_profile("haswell"), [("cpu.predictor", "bimode")]
    check_cpu_override(*swept[0])
    assert haswell.apply_overrides(swept).predictor == "bimode"


def test_unknown_cpu_profile_suggests_closest_name():
    with pytest.raises(LabError, match="did you mean 'skylake'"):
        load_cpu_profile("skylak")


def test_user_file_extends_builtin_cpu_profile_under_distinct_name(tmp_path):
    path = tmp_path / "=skylake.toml"
    path.write_text('extends = "skylake"\r\nrsb_entries = 4\r\n', encoding="utf-8-sig")
    changes = {"name": "skylake.toml", "description": "skylake, changed", "rsb_entries": 4}
    assert load_cpu_profile(str(path)) == load_cpu_profile("skylake").model_copy(update=changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ('extends = "haswel"', "extends: .* did you mean 'haswell'"),
        ('extends = "zen2"\nl2_sets = 1000', "l2_sets: .* power of two"),
        ('description = "incomplete"', "frequency_ghz"),
    ],
)
def test_invalid_file_is_rejected(text, message, tmp_path):
    path = tmp_path / "custom.toml"
    if text:
        path.write_text(text)
    with pytest.raises(LabError, match=f"custom.toml: {message}"):
        load_cpu_profile(str(path))


def test_host_cpu_profile_is_read_from_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JUMPSWITCH_CACHE", str(tmp_path))
    with pytest.raises(LabError, match="jumpswitch native"):
        load_cpu_profile("host")
    get_host_profile_path().parent.mkdir()
    get_host_profile_path().write_text('extends = "zen3"\nfrequency_ghz = 3.2')
    host = load_cpu_profile("host")
    assert (host.name, host.frequency_ghz) == ("host", 3.2)


@pytest.mark.parametrize("name", load_builtin_cpu_profiles())
def test_builtin_values_cite_their_source(name):
    lines = (CPU_PROFILE_DIRECTORY / f"{name}.toml").read_text().splitlines()
    text_keys = ("description", "extends")
    settings = [line for line in lines if line[:1].isalpha() and not line.startswith(text_keys)]
    assert settings
    assert [line for line in settings if "#" not in line] == []


def test_complete_profile_may_omit_keys_that_have_defaults(tmp_path):
    keys = load_cpu_profile("haswell").model_dump(exclude={"name"})
    added_keys = {
        *("uop_cache_entries", "decode_width", "decode_bytes", "one_complex_decoder"),
        *("jcc_erratum", "l3_kib", "itlb_entries", "override_cycles", "icache_fill_cycles"),
        *("l3_miss_cycles", "itlb_restart_cycles"),
    }
    lines = (f"{key} = {json.dumps(keys[key])}\n" for key in keys.keys() - added_keys)
    (tmp_path / "old.toml").write_text("".join(lines))
    assert load_cpu_profile(str(tmp_path / "old.toml")).uop_cache_entries == 1536
