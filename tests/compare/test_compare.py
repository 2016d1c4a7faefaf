"""`jumpswitch compare`, with a fake engine and fake builds."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

from fakes import linux
from jumpswitch import engines, store
from jumpswitch.analysis.cautions import cautions
from jumpswitch.analysis.testbed import split
from jumpswitch.compare import variants
from jumpswitch.compare.variants import Change, KernelOrigins
from jumpswitch.definitions.cell import Sample
from jumpswitch.errors import CellError
from jumpswitch.kernel.binary import Kernel
from jumpswitch.runner import artifacts
from jumpswitch.system import cache

pytestmark = pytest.mark.integration

SECONDS_BY_KERNEL = {"slow": 1.05, "fast": 0.9}
"""The time by kernel name. Other kernels take 1, and each layout adds a little noise."""


@pytest.fixture
def run_compare(lab, monkeypatch, tmp_path):
    def build_kernel(spec, name):
        lab.built.append(spec)
        inputs = [path.name for path in spec.patches if path.name != "idle.patch"]

        def build_entry(directory):
            (directory / "vmlinux").write_text(f"{inputs} {spec.padding_seed} \0nosmt\0")
            (directory / "kernel.release").write_text("6.1")

        return Kernel(
            cache.get_or_build(
                "kernels", cache.compute_digest(inputs, spec.padding_seed), build_entry
            )
        )

    def run_cell(engine, cell, kernel, image, directory):
        engine.boot(cell, directory)
        deviation = 0.1 if cell.config.name == "noisy" else 0.0005
        noise = random.Random(kernel.digest + cell.workload.name).gauss(1, deviation)
        return [
            Sample("total", "ops", "count", 1000),
            Sample(
                "total", "seconds", "s", SECONDS_BY_KERNEL.get(cell.config.name, 1) * noise / 1000
            ),
            Sample("total", "retpolines", "count", 0 if cell.config.name == "fast" else 3000),
        ]

    monkeypatch.setattr(artifacts, "build_kernel", build_kernel)
    monkeypatch.setattr(lab.engine.Fake, "run", run_cell)
    for name in ("slow", "fast", "moved", "idle", "noisy"):
        Path(f"{name}.patch").write_text(linux.make_read_patch())
    return lambda arguments: lab.command(
        "compare", "--engine=fake", "--out", lab.out, *arguments.split()
    )


def parse_summary(text):
    return json.JSONDecoder().raw_decode(text)[0]


def test_summary_fits_72_ascii_columns_and_run_is_loadable(run_compare, lab):
    status, text = run_compare("--patch fast.patch --patch moved.patch")
    table = text[: text.index("The baseline is")]
    assert status == 0
    assert table.isascii() and max(map(len, table.splitlines())) <= 72
    assert "not v4.18-style" in table and "retpolines forced" in table
    assert "fast: faster in lmbench.read," in table and "3.00 -> 0" in table
    assert "moved: no difference." in table and "Caution" not in table

    info = store.load(lab.out).info
    assert [config.name for config in info.configurations] == ["stock", "fast", "moved"]
    assert info.measured == 3 * 4 * 3
    assert len({cell.config.build for cell in lab.booted}) == 3 * 3
    assert lab.built[0].patches, "a patch that does not build should fail before the baseline"


@pytest.mark.parametrize(
    ("name", "limit", "status"),
    [("slow", "2%", 3), ("slow", "7.5%", 0), ("fast", "2%", 0), ("moved", "0%", 0)],
)
def test_fail_above_rejects_only_significant_regressions(run_compare, name, limit, status):
    actual_status, text = run_compare(
        f"--patch {name}.patch --workload read --fail-above {limit} --json"
    )
    summary = parse_summary(text)
    assert (actual_status, bool(summary["regressions"])) == (status, bool(status))
    [row] = summary["differences"]
    time = row["metrics"]["seconds"]
    assert time["low"] < SECONDS_BY_KERNEL.get(name, 1) - 1 < time["high"]


def test_patch_to_uncompiled_code_gets_a_caution(run_compare):
    assert (
        "idle is the same binary as stock" in run_compare("--patch idle.patch --workload read")[1]
    )


def test_failing_command_aborts_with_a_short_message(run_compare, lab):
    def raise_cell_error(cell, directory):
        raise CellError("the command ended with status 127\nsh: nope: not found")

    lab.on_boot(raise_cell_error)
    status, text = run_compare("--patch fast.patch --exec nope")
    assert status == 1
    assert text.count("sh: nope: not found") == 1 and len(text.splitlines()) <= 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "there is nothing to compare"),
        ("--patch fsat.patch", "fsat.patch: No such file"),
        ("--patch trial.toml", "holds no unified diff"),
        ("--config inlin", "did you mean 'inline'"),
        ("--rev HEAD", "--rev needs one --source"),
        ("--source . --rev HEAD", "not the top of a git repository"),
        ("--kernel trial.toml --patch fast.patch", "only its command line can change"),
        ("--cmdline nosmt --fail-above 0.02", "takes a percentage"),
        ("--cmdline nosmt --precision 0.5", "--precision takes a percentage"),
        ("--cmdline nosmt --precision 0%", "above zero"),
        ("--cmdline nosmt --layout linkd", "did you mean 'linked'"),
        ("--cmdline nosmt --file trial.toml", "require --exec"),
        ("--cmdline nosmt --exec true --file trail.toml", "did you mean 'trial.toml'"),
        ("--cmdline nosmt --exec true --file dos.sh", "a script saved for Windows"),
        ("--cmdline nosmt --exec true --package ?all", "is not the name of a Debian package"),
        ("--cmdline nosmt --workload iperf-relearn", "is a time series"),
        ("--cmdline nosmt --exec true --count ops", "`count` must have one group"),
        ("--cmdline nosmt --memory 4G", "--memory takes from 128 to 3072 MiB"),
        ("--cmdline nosmt --memory lots", "as in 1024, 512M or 2G, not 'lots'"),
        ("--cmdline nosmt --vcpus 17", "--vcpus takes a number from 1 to 16"),
        ("--cmdline nosmt --vcpus 1 --workload nginx", "nginx has a load generator"),
        ("--cmdline nosmt --timeout 0", "--timeout takes a positive number"),
        ("--cmdline nosmt --cpu haswel", "did you mean 'haswell'"),
        ("--cmdline nosmt --engine modle", "did you mean 'model'"),
        ("--cmdline nosmt --engine modle --dry-run", "did you mean 'model'"),
        ("--cmdline nosmt --cpu haswel --dry-run", "did you mean 'haswell'"),
        ("--cmdline nosmt --exec true --package ?all --dry-run", "not the name of a Debian"),
        ("--kconfig module.config", "no module is loaded"),
    ],
)
def test_invalid_option_is_reported_before_any_build(run_compare, lab, arguments, message):
    Path("dos.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    Path("module.config").write_text("CONFIG_VETH=m\n")
    status, text = run_compare(arguments)
    assert (status, lab.built) == (1, [])
    assert message in text


def test_unknown_boot_parameter_is_rejected(run_compare, lab):
    assert "has the boot parameter 'nosmtt'" in run_compare("--cmdline nosmtt")[1]
    assert not lab.booted


def test_jumpswitch_parameter_is_refused_on_a_kernel_without_jumpswitches(run_compare):
    status, text = run_compare("--cmdline jumpswitch.automatic=0")
    assert status == 1 and "has the boot parameter 'jumpswitch.automatic'" in text


def test_kaslr_is_accepted_although_linux_has_no_such_parameter(run_compare, lab):
    assert run_compare("--cmdline kaslr --workload read")[0] == 0
    assert all(cell.config.build.bzimage for cell in lab.booted if cell.config.name == "kaslr")


def test_memory_vcpus_and_timeout_reach_every_cell(run_compare, lab):
    options = "--memory 1.5G --vcpus 4 --timeout 77"
    assert run_compare(f"--patch fast.patch --workload read --exec true {options}")[0] == 0
    for cell in lab.booted:
        size = cell.workload.sizes["model"]
        assert (cell.vcpus, size.memory_mb, size.timeout) == (4, 1536, 77)
        assert cell.workload.parallel == (cell.workload.name == "exec")


def test_dry_run_lists_the_patches_of_a_real_run_and_builds_nothing(run_compare, lab, tmp_path):
    tree = linux.write_source_tree(tmp_path / "linux")
    options = f"--source {tree} --patch fast.patch --workload read --json"
    status, text = run_compare(f"{options} --dry-run")
    assert (status, lab.built, lab.out.exists()) == (0, [], False)
    planned = [(kernel["name"], kernel["patches"]) for kernel in json.loads(text)["kernels"]]
    assert planned == [("linux", []), ("fast", ["fast.patch"])]

    summary = parse_summary(run_compare(options)[1])
    assert [(kernel["name"], kernel["patches"]) for kernel in summary["kernels"]] == planned


def test_dry_run_fails_if_a_patch_does_not_apply(run_compare, tmp_path):
    tree = linux.write_source_tree(tmp_path / "linux")
    status, text = run_compare(
        f"--source {tree} --patch fast.patch --patch slow.patch --together --dry-run"
    )
    assert status == 1 and "slow.patch" in text and "does not apply" in text


def add_samples(lab, monkeypatch, get_samples):
    run_cell = lab.engine.Fake.run
    monkeypatch.setattr(
        lab.engine.Fake,
        "run",
        lambda engine, cell, *rest: run_cell(engine, cell, *rest) + get_samples(cell),
    )


def test_elapsed_time_is_shown_and_gated_where_it_differs_from_cpu_time(
    run_compare, lab, monkeypatch
):
    def get_samples(cell):
        seconds = 3000 if cell.config.name == "moved" else 2000
        is_command = cell.workload.name == "exec"
        return [Sample("total", "elapsed_seconds", "s", seconds)] if is_command else []

    add_samples(lab, monkeypatch, get_samples)
    status, text = run_compare("--patch moved.patch --workload read --exec true --fail-above 2%")
    assert status == 3 and "CPU time per operation" in text
    assert re.search(r"^exec elapsed +2\.00 s +3\.00 s +-33\.3\+/-0\.0", text, re.MULTILINE)
    assert "moved: slower in exec elapsed;" in text and "read elapsed" not in text


@pytest.mark.parametrize(
    ("options", "concurrent_cycles", "is_expected"),
    [("", 10, False), ("", 450, True), ("--vcpus 8", 10, True), ("--vcpus 1", 0, False)],
)
def test_contention_caution_is_given_for_several_vcpus(
    run_compare, lab, monkeypatch, options, concurrent_cycles, is_expected
):
    cycles = {"cycles": 1000, "concurrent_cycles": concurrent_cycles}
    samples = [Sample("total", metric, "cycles", value) for metric, value in cycles.items()]
    add_samples(lab, monkeypatch, lambda cell: samples)
    text = run_compare(f"--patch moved.patch --exec true {options}")[1]
    assert ("Caution: Contention is not modelled in exec" in text) == is_expected


@pytest.mark.parametrize(("call_count", "is_expected"), [(940, True), (1001, False)])
def test_unequal_work_gets_a_caution(run_compare, lab, monkeypatch, call_count, is_expected):
    def get_samples(cell):
        count = call_count if cell.config.name == "moved" else 1000
        return [Sample("total", "syscalls", "count", count)]

    add_samples(lab, monkeypatch, get_samples)
    text = run_compare("--patch moved.patch --exec true")[1]
    assert ("Caution: exec made -6.0% system calls" in text) == is_expected


def test_output_tail_is_shown_for_each_kernel(run_compare, lab):
    def write_logs(cell, directory):
        warm_up = b"warm-up\n"
        last_line = b"\x1b[1mdone\xff" + b" x" * 500 if cell.config.name == "fast" else b"skipped"
        (directory / "output.log").write_bytes(warm_up + last_line + b"\n")
        region = {"event": "region", "output_offset": len(warm_up)}
        (directory / "report.log").write_text(json.dumps(region) + "\n")

    lab.on_boot(write_logs)
    text = run_compare("--patch fast.patch --patch moved.patch --exec true")[1]
    table = text[: text.index("The baseline is")]
    assert "On stock and moved, the command's output ended with:\n  | skipped\n" in table
    assert "On fast, the command's output ended with:\n  | ?[1mdone? x x" in table
    assert "warm-up" not in table and max(map(len, table.splitlines())) <= 72


def select_kernels(origins=None, changes=None, common=None, together=False):
    kernels = variants.select_variants(
        origins or KernelOrigins(), common or Change(), changes or Change(), together
    )
    return {kernel.name: kernel for kernel in kernels}


def test_changes_are_separate_kernels_unless_together_is_set(tmp_path):
    (patch := tmp_path / "base.patch").write_text(linux.make_read_patch())
    changes = Change(patches=[patch], cmdlines=["mitigations=off nosmt"])
    stock, patched, booted = select_kernels(changes=changes).values()
    assert (patched.name, patched.expect) == ("base-2", stock.expect)
    assert (booted.cmdline, booted.expect) == ("mitigations=off nosmt", {})

    _, both = select_kernels(changes=changes, together=True).values()
    assert (both.build, both.cmdline) == (patched.build, booted.cmdline)
    for kernel in select_kernels(
        KernelOrigins(configs=["base", "+inline"]), common=changes
    ).values():
        assert kernel.build.patches == (patch,) and "nosmt" in kernel.cmdline


def test_single_revision_is_compared_with_the_working_tree(tmp_path):
    tree = linux.write_source_tree(tmp_path / "linux")
    linux.commit_all(tree, "first")
    kernels = select_kernels(KernelOrigins(sources=[tree], revisions=["HEAD"]))
    assert [(name, bool(kernel.build.revision)) for name, kernel in kernels.items()] == [
        ("HEAD", True),
        ("linux", False),
    ]
    assert all(
        not kernel.build.systems and "retpoline" in kernel.cmdline for kernel in kernels.values()
    )


def test_named_engine_is_created_once(run_compare, lab, monkeypatch):
    names = []
    monkeypatch.setattr(
        engines, "create_engine", lambda name, options: names.append(name) or lab.engine.Fake()
    )
    assert run_compare("--patch fast.patch --workload read")[0] == 0
    assert names == ["fake"]


def test_change_from_zero_is_significant_and_has_no_ratio(run_compare, lab, monkeypatch):
    def get_samples(cell):
        return [Sample("total", "syscalls", "count", 1000 * (cell.config.name == "moved"))]

    add_samples(lab, monkeypatch, get_samples)
    summary = parse_summary(run_compare("--patch moved.patch --workload read --json")[1])
    syscalls = summary["differences"][0]["metrics"]["syscalls"]
    assert (syscalls["significant"], syscalls["change"]) == (True, None)


def test_report_gives_same_speedups_and_verdicts(run_compare, lab):
    summary = parse_summary(run_compare("--patch slow.patch --patch moved.patch --json")[1])
    run = store.load(lab.out)
    [testbed] = split(run.samples, run.info)
    means = testbed.geometric_means.assign(workload="geometric mean")
    reported = {
        (row.config, row.workload): (pytest.approx(row.speedup), row.verdict)
        for frame in (testbed.speedups, means)
        for row in frame.itertuples()
    }
    assert reported == {
        (row["kernel"], row["workload"]): (row["speedup"], row["verdict"])
        for row in summary["differences"]
    }
    assert reported["slow", "lmbench.read"] == (pytest.approx(-0.048, abs=0.003), "slower")
    assert list(cautions(testbed)) == []


def test_fail_above_reports_an_inconclusive_time(run_compare):
    status, text = run_compare("--patch noisy.patch --workload read --fail-above 2% --json")
    summary = parse_summary(text)
    assert (status, summary["differences"][0]["verdict"]) == (0, "inconclusive")
    assert "--fail-above 2% is undecided: noisy may take up to" in text
    assert len(summary["undecided"]) == 1


def test_precision_adds_repetitions_with_new_links(run_compare, lab):
    text = run_compare("--patch noisy.patch --patch fast.patch --workload read --precision 1%")[1]
    builds = {name: set() for name in ("stock", "noisy", "fast")}
    for cell in lab.booted:
        builds[cell.config.name].add(cell.config.build)
    assert {name: len(specs) for name, specs in builds.items()} == {
        "stock": 12,
        "noisy": 12,
        "fast": 3,
    }
    assert set(lab.built) >= builds["noisy"]
    assert "3 to 12 pairs of boots" in " ".join(text.split())
    assert "wider than the precision" in " ".join(text.split())


def test_linked_layout_links_once_and_says_so(run_compare, lab):
    text = run_compare("--patch fast.patch --workload read --layout linked")[1]
    assert len(set(lab.built)) == 2
    assert "excludes the effect of code layout" in " ".join(text.split())


def test_wide_table_moves_retpolines_below(run_compare, lab, monkeypatch):
    add_samples(lab, monkeypatch, lambda cell: [Sample("total", "instructions", "count", 5000)])
    text = run_compare("--patch fast.patch --workload lmbench.sig-install,read")[1]
    table = text[: text.index("The baseline is")]
    assert max(map(len, table.splitlines())) <= 72
    assert re.search(r"^lmbench.sig-install .* \+11\.\d\+/-0\.\d +\+0\.0%", table, re.MULTILINE)
    assert re.search(r"^lmbench.sig-install .*3.00 -> 0$", table, re.MULTILINE)


def test_idle_jobs_cache_the_next_repetitions_and_change_no_result(run_compare, lab, monkeypatch):
    spec = replace(lab.engine.SPEC, varies_layout=True, caches_cells=True)
    monkeypatch.setitem(engines.get_engine_specs(), "fake", spec)

    def run_cell(engine, cell, kernel, image, directory):
        engine.boot(cell, directory)
        offset = 0.002 * (cell.repetition % 2) * (cell.config.name == "moved")
        return [Sample("total", "ops", "count", 1), Sample("total", "seconds", "s", 1 + offset)]

    def run_with_jobs(job_count):
        monkeypatch.setattr(lab.engine.Fake, "jobs", job_count)
        monkeypatch.setattr(lab.engine.Fake, "describe", lambda engine: {"jobs": job_count})
        lab.out, lab.booted[:] = lab.out.with_name(str(job_count)), []
        summary = parse_summary(run_compare("--patch moved.patch --workload read --json")[1])
        return summary["differences"], sorted(cell.repetition for cell in lab.booted)

    monkeypatch.setattr(lab.engine.Fake, "run", run_cell)
    [row], repetitions = run_with_jobs(1)
    assert (row["repetitions"], repetitions) == (4, sorted([1, 2, 3, 4] * 2))
    assert run_with_jobs(10) == ([row], sorted([1, 2, 3, 4, 5] * 2))
    assert run_with_jobs(64) == ([row], sorted([*range(1, 13)] * 2))
