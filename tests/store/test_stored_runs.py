"""Validation and repair of a run's directory."""

import errno
import json
import lzma
import shutil
from pathlib import Path

import pytest

from fakes import linux
from fakes.lab import CELLS
from jumpswitch import store
from jumpswitch.analysis.testbed import split
from jumpswitch.errors import CellError, LabError
from jumpswitch.runner import site_summary
from jumpswitch.sites import table as site_table

pytestmark = pytest.mark.integration

FIRST_CELL = "cells/fake/lmbench.null/base/1"


def edit_rows(edit):
    """Return a function that applies `edit` to the data rows of a CSV text."""

    def edit_text(text):
        header, *rows = text.splitlines(keepends=True)
        return "".join([header, *edit(rows)])

    return edit_text


def round_values(digit_count):
    def round_row(row):
        key, _, value = row.rpartition(",")
        return f"{key},{float(value):.{digit_count}G}\n"

    return edit_rows(lambda rows: map(round_row, rows))


def use_decimal_commas(text):
    rows = (line.rpartition(",") for line in text.replace(", Inc", "| Inc").splitlines())
    lines = (f"{key.replace(',', ';')};{value.replace('.', ',')}\n" for key, _, value in rows)
    return "".join(lines).replace("|", ",")


# Each edit, with the error that it gives with checksums in run.json, and without.
DAMAGE = {
    "empty": (lambda text: "", "it is empty", None),
    "no header": (lambda text: text.partition("\n")[2], "no header line", None),
    "last cell lost": (edit_rows(lambda rows: rows[:-2]), "17 cells, but run.json", None),
    "last row lost": (edit_rows(lambda rows: rows[:-1]), "35 rows, but run.json", "1 rows of"),
    "partial number": (lambda text: text[:-14], "checksum", "no line terminator"),
    "partial row": (lambda text: text.rpartition(",total")[0], "line 37 is incomplete", None),
    "duplicate": (edit_rows(lambda rows: [*rows, rows[0]]), "line 38 duplicates", None),
    "unknown config": (lambda text: text.replace("unsafe", "other"), "config 'other'", None),
    "unknown cpu": (lambda text: text.replace("9000", "9001"), "has the cpu", None),
    "unknown repetition": (
        edit_rows(lambda rows: [*rows, rows[0].replace(",1,", ",4,")]),
        "19 cells, but run.json records 18",
        None,
    ),
    "not a number": (lambda text: text.replace(",1000", ",#N/A"), "line 2 has an invalid", None),
}
EQUIVALENT = {
    "reversed": edit_rows(reversed),
    "sorted by value": edit_rows(lambda rows: sorted(rows, key=lambda row: row.split(",")[-1])),
    "header sorted last": lambda text: "".join(reversed(text.splitlines(keepends=True))),
    "title row": lambda text: "My results\n\n" + text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: text + ",,,,,,,,,,,\n\n",
    "decimal commas": use_decimal_commas,
}


def remove_new_keys(directory):
    """Reduce run.json to the keys that the first release wrote."""
    info = json.loads((directory / store.INFO).read_text())
    del info["samples"], info["cell_order"]
    for config in info["configurations"]:
        del config["baseline"], config["patches"]
    (directory / store.INFO).write_text(json.dumps(info))


def get_baselines(directory):
    run = store.load(directory)
    return [
        dict(zip(testbed.speedups["config"], testbed.speedups["baseline"], strict=True))
        for testbed in split(run.samples, run.info)
    ]


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("stored") / "run"


@pytest.fixture
def samples_path(lab, template_directory):
    """The samples.csv of a finished run in `lab.out`, which is measured once for the module."""
    if not template_directory.exists():
        assert lab.run(out=template_directory)[0] == 0
    shutil.copytree(template_directory, lab.out)
    lab.booted.clear()
    return lab.out / store.SAMPLES


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("name", DAMAGE)
def test_damaged_samples_are_rebuilt_or_rejected(lab, samples_path, caplog, name, has_checksums):
    edit, message, legacy_message = DAMAGE[name]
    if not has_checksums:
        remove_new_keys(lab.out)
        message = legacy_message or message
    original, expected = samples_path.read_text(), store.load(lab.out).samples

    samples_path.write_text(edit(original))
    assert store.load(lab.out).samples.equals(expected)
    assert samples_path.read_text() == original
    [backup] = (lab.out / store.BACKUPS).iterdir()
    assert backup.read_text() == edit(original)
    assert message in caplog.text and str(backup) in caplog.text

    shutil.rmtree(lab.out / "cells")
    samples_path.write_text(edit(original))
    with pytest.raises(LabError, match=message):
        store.load(lab.out)
    assert samples_path.read_text() == edit(original)


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("name", EQUIVALENT)
def test_equivalent_samples_load_unchanged(lab, samples_path, name, has_checksums):
    expected = store.load(lab.out).samples
    if not has_checksums:
        remove_new_keys(lab.out)
    shutil.rmtree(lab.out / "cells")
    samples_path.write_text(EQUIVALENT[name](samples_path.read_text()))
    before = lab.snapshot()
    assert store.load(lab.out).samples.equals(expected)
    assert lab.snapshot() == before


def test_checksum_accepts_15_digits_and_rejects_other_changes(lab, samples_path):
    original, expected = samples_path.read_text(), store.load(lab.out).samples
    samples_path.write_text(round_values(15)(original))
    assert store.load(lab.out).samples.equals(expected), "cells/ has the exact values"

    shutil.rmtree(lab.out / "cells")
    samples_path.write_text(round_values(15)(original))
    assert list(store.load(lab.out).samples["value"]) == pytest.approx(list(expected["value"]))
    swapped = original.replace("base", "@").replace("unsafe", "base").replace("@", "unsafe")
    for text in (round_values(6)(original), original.replace(",1000", ",1001", 1), swapped):
        samples_path.write_text(text)
        with pytest.raises(LabError, match="checksum"):
            store.load(lab.out)


def test_read_only_directory_is_read_from_its_cells(lab, samples_path, caplog):
    def raise_read_only(path, *arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    expected = store.load(lab.out).samples
    samples_path.write_text("")
    # File modes do not restrict root.
    lab.monkeypatch.setattr(Path, "mkdir", raise_read_only)
    assert store.load(lab.out).samples.equals(expected)
    assert samples_path.read_text() == "" and "Read-only file system" in caplog.text


@pytest.mark.parametrize("command", ["run", "counters"])
def test_commands_rebuild_missing_samples_without_measuring(lab, samples_path, command):
    original = samples_path.read_text()
    samples_path.unlink()
    status, _ = lab.run() if command == "run" else lab.command(command, lab.out, "--metric=seconds")
    assert (status, lab.booted, samples_path.read_text()) == (0, [], original)


@pytest.mark.parametrize("content", ["", "[]", '[["total", "ops"]]', "\0" * 100])
def test_damaged_cell_file_is_restored_from_samples_csv(lab, samples_path, content):
    path = lab.out / FIRST_CELL / "readings.json"
    original = path.read_text()
    path.write_text(content)
    assert (lab.run()[0], lab.booted, path.read_text()) == (0, [], original)


def test_cell_lost_from_both_files_is_measured_again(lab, samples_path):
    original = samples_path.read_text()
    samples_path.write_text(original[:-14])
    (lab.out / FIRST_CELL / "readings.json").write_text("")
    status, text = lab.command("counters", lab.out)
    assert status == 1 and f"{FIRST_CELL}/readings.json is damaged" in text

    assert (lab.run()[0], len(lab.booted), samples_path.read_text()) == (0, 1, original)
    assert [path.read_text() for path in (lab.out / store.BACKUPS).iterdir()] == [original[:-14]]


def test_edited_cell_file_does_not_replace_lost_samples_csv(lab, samples_path):
    samples_path.unlink()
    path = lab.out / FIRST_CELL / "readings.json"
    path.write_text(path.read_text().replace("1000", "2000"))
    status, text = lab.run()
    assert status == 1 and "checksum" in text


def test_killed_run_is_read_from_its_cells_and_not_modified(lab, samples_path):
    update = {"measured": 0, "samples": None, "finished": None}
    store.write_info(lab.out, store.read_info(lab.out).model_copy(update=update))
    samples_path.unlink()
    shutil.rmtree(lab.out / FIRST_CELL)
    before = lab.snapshot()
    run = store.load(lab.out)
    assert (run.info.measured, len(run.samples)) == (CELLS - 1, 2 * (CELLS - 1))
    assert lab.snapshot() == before

    (lab.out / "cells/fake/lmbench.null/base/2/readings.json").write_text("")
    assert (lab.run()[0], len(lab.booted)) == (0, 2)


def test_order_of_matrices_and_sweeps_comes_from_run_json(lab):
    Path("trial.toml").write_text("""
        [[matrix]]
        configs = ["tree", "stubs"]
        workloads = ["lmbench.read", "lmbench.null"]
        sweep.vcpus = [4, 2]
        [[matrix]]
        configs = ["inline"]
        workloads = ["lmbench.read"]
    """)
    assert lab.run("--repeat=1")[0] == 0
    path = lab.out / store.SAMPLES
    original = path.read_text()
    path.write_text(edit_rows(reversed)(original))
    assert list(store.load(lab.out).samples["params"].unique()) == ["vcpus=4", "vcpus=2", ""]
    assert get_baselines(lab.out) == [{"stubs": "tree"}]
    path.unlink()
    store.load(lab.out)
    assert path.read_text() == original


def test_baseline_of_an_older_run_is_independent_of_row_order(lab):
    lab.run("--config=unsafe,inline")
    remove_new_keys(lab.out)
    path = lab.out / store.SAMPLES
    first = store.read_info(lab.out).configurations[0].name
    path.write_text(edit_rows(reversed)(path.read_text()))
    assert [set(baselines.values()) for baselines in get_baselines(lab.out)] == [{first}]


def test_baseline_is_kept_when_its_cells_fail(lab):
    def fail_on_base(cell, directory):
        if cell.config.name == "base":
            raise CellError("the guest's kernel crashed")

    lab.on_boot(fail_on_base)
    assert "there is no result on base" in " ".join(lab.run()[1].split())
    assert {config.baseline for config in store.read_info(lab.out).configurations} == {"base"}
    assert get_baselines(lab.out) == [{}]


def compare_with_base(lab):
    arguments = "compare --engine=fake --config=unsafe,base --workload=read --repeat=2 --out"
    return lab.command(*arguments.split(), lab.out)


def test_baseline_of_a_comparison_is_its_first_kernel(lab):
    assert compare_with_base(lab)[0] == 0
    assert [config.baseline for config in store.read_info(lab.out).configurations] == ["unsafe"] * 2
    lab.write_report(lab.out)
    assert "speedup over unsafe" in (lab.out / "tables/speedups.md").read_text()
    remove_new_keys(lab.out)
    assert get_baselines(lab.out) == [{"base": "unsafe"}]


def test_compare_rebuilds_sites_after_an_interrupt_or_damage(lab):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    path, content = lab.out / site_table.FILE, lzma.compress(b"sites")
    lab.monkeypatch.setattr(site_summary, "write_site_table", raise_interrupt)
    assert compare_with_base(lab)[0] == 130
    lab.booted.clear()

    lab.monkeypatch.setattr(
        site_summary, "write_site_table", lambda *arguments: path.write_bytes(content)
    )
    assert (compare_with_base(lab)[0], path.read_bytes()) == (0, content)
    path.write_bytes(content[:-5])
    assert (compare_with_base(lab)[0], path.read_bytes(), lab.booted) == (0, content, [])


def test_patch_names_are_recorded(lab):
    Path("fix.patch").write_text(linux.make_read_patch())
    arguments = "compare --engine=fake --patch=fix.patch --workload=read --repeat=2 --out"
    assert lab.command(*arguments.split(), lab.out)[0] == 0
    configs = json.loads((lab.out / store.INFO).read_text())["configurations"]
    assert [config["patches"] for config in configs] == [[], ["fix.patch"]]


def test_numeric_names_stay_text(lab):
    Path("trial.toml").write_text("""
        config."6.10".extends = "base"
        [[matrix]]
        configs = ["6.10"]
        workloads = ["lmbench.null"]
    """)
    status, text = lab.run()
    assert status == 0, text
    assert set(store.load(lab.out).samples["config"]) == {"6.10"}
