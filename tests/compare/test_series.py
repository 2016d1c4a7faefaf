"""`compare --per-commit` and `--bisect`, with a fake engine and fake builds.

Each commit's subject gives its effect on the kernel: see `get_state`.
"""

import json
import math
import random
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import linux
from jumpswitch import store
from jumpswitch.analysis.testbed import split
from jumpswitch.compare import bisection
from jumpswitch.definitions.cell import Sample
from jumpswitch.errors import BuildError, CellError
from jumpswitch.kernel import patch
from jumpswitch.kernel.binary import Kernel
from jumpswitch.kernel.build import build_kernel
from jumpswitch.runner import artifacts
from jumpswitch.system import cache

pytestmark = pytest.mark.integration

FAULTS = ("break", "crash", "noise")


def get_state(subjects):
    """Return the factor of `read`'s time, and the fault that no later "fix" has removed."""
    factor = math.prod(1 + float(text[5:]) / 100 for text in subjects if text.startswith("slow "))
    events = [text for text in subjects if text in (*FAULTS, "fix")]
    return factor, events[-1] if events else None


def create_repository(subjects):
    """Commit `subjects` to ./linux after the tag `start`, and export them to ./patches."""
    tree = linux.write_source_tree(Path("linux").absolute())
    linux.commit_all(tree, "Linux")
    linux.run_git(tree, "tag", "start")
    for number, subject in enumerate(subjects):
        (tree / f"fs/file{number}.c").write_text(f"int symbol{number};\n")
        linux.commit_all(tree, subject)
    linux.run_git(tree, "format-patch", "start", "-o", "../patches")
    return tree


def write_mailbox(subjects):
    mails = (
        f"From a Mon Sep 17 00:00:00 2001\nFrom: a@example.invalid\n"
        f"Subject: [PATCH {number}/{len(subjects)}] {subject}\n\n"
        + linux.make_read_patch(f"return {number + 1};", f"return {number};")
        for number, subject in enumerate(subjects, 1)
    )
    Path("series.mbox").write_text("\n".join(mails))


@pytest.fixture
def run_compare(lab, monkeypatch):
    def build_fake_kernel(spec, name):
        lab.built.append(spec)
        subjects = [diff.name for diff in patch.read_build_patches(spec)]
        if spec.revision:
            log = linux.run_git(spec.source, "log", "--reverse", "--format=%s", spec.revision)
            subjects = log.decode().splitlines() + subjects
        if get_state(subjects)[1] == "break":
            raise BuildError(
                "the kernel does not build:\n  fs/read.c:3: error: no such thing", Path()
            )

        def build_entry(directory):
            (directory / "vmlinux").write_text(json.dumps([subjects, spec.padding_seed]))
            (directory / "kernel.release").write_text("6.1")

        key = cache.compute_digest(subjects, spec.padding_seed)
        return Kernel(cache.get_or_build("kernels", key, build_entry))

    def run_cell(engine, cell, kernel, image, directory):
        engine.boot(cell, directory)
        factor, fault = get_state(json.loads(kernel.vmlinux.read_text())[0])
        if fault == "crash":
            raise CellError("the guest panicked")
        noise = random.Random(kernel.digest + cell.workload.name).gauss(1, 0.0002)
        noise *= 1 + 0.01 * (cell.repetition - 2) * (fault == "noise")
        seconds = noise * (factor if cell.workload.name == "lmbench.read" else 1)
        return [Sample("total", "ops", "count", 1), Sample("total", "seconds", "s", seconds)]

    monkeypatch.setattr(artifacts, "build_kernel", build_fake_kernel)
    monkeypatch.setattr(lab.engine.Fake, "run", run_cell)

    def run_command(arguments, subjects=None):
        if subjects:
            write_mailbox(subjects)
        series = ["--patch=series.mbox"] if subjects else []
        options = ["--engine=fake", "--out", lab.out, *series, *arguments.split()]
        return lab.command("compare", *options)

    return run_command


def parse_json(text):
    return json.JSONDecoder().raw_decode(text)[0]


def get_verdicts(result):
    return {(row["baseline"], row["kernel"]): row["verdict"] for row in result["differences"]}


def test_each_patch_is_compared_with_its_parent_and_the_report_agrees(run_compare, lab):
    status, text = run_compare("--per-commit --workload read --json", ["a", "slow 5", "slow -3"])
    result = parse_json(text)
    assert status == 0
    assert get_verdicts(result) == {
        ("stock", "patch-1"): "no difference",
        ("patch-1", "patch-2"): "slower",
        ("patch-2", "patch-3"): "faster",
        ("stock", "patch-3"): "slower",
    }
    assert [commit["subject"] for commit in result["commits"]] == ["a", "slow 5", "slow -3"]
    assert result["kernels"][2]["patches"] == ["a", "slow 5"]
    run = store.load(lab.out)
    [testbed] = split(run.samples, run.info)
    speedups = [row["speedup"] for row in result["differences"][:3]]
    assert list(testbed.speedups["speedup"]) == pytest.approx(speedups)


def test_per_commit_gates_the_whole_series_and_prints_one_legend(run_compare):
    status, text = run_compare("--per-commit --workload read --fail-above 2%", ["slow 1.5"] * 2)
    table = text[: text.index("The baseline is")]
    assert status == 3
    assert re.findall(r"jumpswitch: (.*)", text) == [
        "patch-2 takes 3.0% longer than stock in lmbench.read, which is above 2%"
    ]
    assert table.count("CPU time per operation") == 3 and table.count("Parentheses:") == 1
    assert table.count("retpolines forced") == 1
    assert table.isascii() and max(map(len, table.splitlines())) <= 72


def test_per_commit_skips_a_commit_that_does_not_build(run_compare):
    status, text = run_compare("--per-commit --workload read --json", ["a", "break", "fix"])
    result = parse_json(text)
    assert status == 0 and ("patch-1", "patch-3") in get_verdicts(result)
    assert [bool(commit["skipped"]) for commit in result["commits"]] == [False, True, False]
    assert "does not build, so the change to patch-3 includes it" in result["cautions"][0]


def test_range_starts_at_the_first_parent_and_keeps_base_patches(run_compare, lab):
    tree = create_repository(["a", "slow 5"])
    linux.run_git(tree, "branch", "topic")
    linux.run_git(tree, "checkout", "-qb", "upstream", "start")
    (tree / "fs/upstream.c").write_text("int upstream;\n")
    linux.commit_all(tree, "slow 50")
    Path("common.patch").write_text(linux.make_read_patch())

    options = "--source linux --rev upstream..topic --base-patch common.patch --workload read"
    result = parse_json(run_compare(f"--per-commit --json {options}")[1])
    ids = linux.run_git(tree, "rev-list", "--reverse", "topic").decode().split()
    assert [commit["id"] for commit in result["commits"]] == ids[1:]
    assert [kernel["name"] for kernel in result["kernels"]] == [name[:12] for name in ids]
    assert list(get_verdicts(result).values()) == ["no difference", "slower", "slower"]
    assert all(kernel["patches"] == ["common.patch"] for kernel in result["kernels"])


def test_base_patches_precede_the_series(run_compare):
    Path("common.patch").write_text(linux.make_read_patch())
    text = run_compare("--per-commit --base-patch common.patch --workload read --json", "ab")[1]
    assert [kernel["patches"] for kernel in parse_json(text)["kernels"]] == [
        ["common.patch"],
        ["common.patch", "a"],
        ["common.patch", "a", "b"],
    ]


def test_bisection_finds_one_percent_among_16_commits(run_compare, lab):
    subjects = [*"abcdefghij", "slow 1", *"klmno"]
    options = "--bisect --fail-above 0.5% --workload read,null"
    status, text = run_compare(f"{options} --json", subjects)
    result = parse_json(text)
    assert (status, result["outcome"], result["cautions"]) == (3, "found", [])
    assert [commit["subject"] for commit in result["candidates"]] == ["slow 1"]
    steps = [(step["number"], step["result"]) for step in result["steps"]]
    assert steps == [(16, "bad"), (8, "good"), (12, "bad"), (10, "good"), (11, "bad")]
    assert get_verdicts(result["comparison"]) == {("patch-10", "patch-11"): "slower"}
    null_kernels = {cell.config.name for cell in lab.booted if "null" in cell.workload.name}
    assert null_kernels == {"stock", "patch-16"}

    lab.booted.clear()
    text = run_compare(options, subjects)[1]
    assert text.startswith('The first commit above 0.5% is patch-11 ("slow 1").')
    assert re.search(r"^patch-11 +11 +bad +-1\.0\+/-0\.\d +lmbench.read$", text, re.MULTILINE)
    assert not lab.booted, "the finished steps are resumed"


@pytest.mark.parametrize(
    ("subjects", "candidates", "caution"),
    [
        (["slow 5"], [1], None),
        (["slow 5", "a"], [1], None),
        (["a", "break", "fix", "slow 5"], [4], "patch-2 was skipped: the kernel does not build"),
        (["a", "break", "slow 5", "fix", "a"], [2, 3, 4], "patch-3 was skipped"),
        (["a", "crash", "fix", "slow 5"], [4], "the guest panicked"),
        (["noise", "slow 1.5", "fix", "a"], [1, 2, 3], "patch-1 is undecided: patch-1 may take"),
        (["slow 0.7", "slow 0.7"], [2], "is not by itself a regression"),
    ],
)
def test_bisection_names_every_candidate(run_compare, subjects, candidates, caution):
    status, text = run_compare("--bisect --fail-above 1% --workload read --json", subjects)
    result = parse_json(text)
    assert [commit["number"] for commit in result["candidates"]] == candidates
    assert (status, result["outcome"]) == (3, "found" if len(candidates) == 1 else "ambiguous")
    assert caution in " ".join(result["cautions"]) if caution else not result["cautions"]


def test_inconclusive_step_within_the_limit_is_good_with_a_caution(run_compare):
    text = run_compare("--bisect --fail-above 10% --workload read", ["noise", "slow 30"])[1]
    assert text.startswith("The first commit above 10% is patch-2")
    assert re.search(r"patch-1 is good: .* which is within the limit", " ".join(text.split()))


@pytest.mark.parametrize(
    ("last_subject", "outcome"), [("slow 0.5", "no regression"), ("noise", "undecided")]
)
def test_nothing_is_bisected_unless_the_last_commit_is_bad(run_compare, last_subject, outcome):
    options = "--bisect --fail-above 1% --workload read --json"
    status, text = run_compare(options, ["a", last_subject])
    result = parse_json(text)
    assert (status, result["outcome"], len(result["steps"])) == (0, outcome, 1)
    assert ("--fail-above 1% is undecided" in text) == (outcome == "undecided")


@pytest.mark.parametrize("mode", ["--per-commit", "--bisect"])
def test_last_commit_must_build(run_compare, lab, mode):
    status, text = run_compare(f"{mode} --fail-above 1%", ["slow 5", "break"])
    assert (status, lab.booted) == (1, []) and "error: no such thing" in text


@given(st.integers(1, 64).flatmap(lambda n: st.tuples(st.just(n), st.integers(1, n))), st.data())
def test_candidates_are_the_culprit_and_its_skipped_neighbours(count_and_culprit, data):
    count, culprit = count_and_culprit
    skipped = data.draw(st.sets(st.integers(1, count))) - {count}

    def create_step(number):
        result = "skipped" if number in skipped else "bad" if number >= culprit else "good"
        return SimpleNamespace(commit=SimpleNamespace(number=number), result=result)

    steps = [create_step(count)]
    while number := bisection._select_next_number(steps):
        steps.append(create_step(number))
    good, bad = bisection._get_bounds(steps)
    assert good < culprit <= bad and skipped >= set(range(good + 1, bad))
    assert len({step.commit.number for step in steps}) == len(steps)
    assert skipped or len(steps) <= 1 + math.ceil(math.log2(count))


def test_compiler_error_in_a_real_build_is_skipped(run_compare, lab, monkeypatch):
    tree = create_repository([])
    for subject, source in (("Break", "int a = b;"), ("Fix", "int a;")):
        (tree / "fs/a.c").write_text(source)
        linux.commit_all(tree, subject)
    samples = [Sample("total", "ops", "count", 1), Sample("total", "seconds", "s", 1)]
    monkeypatch.setattr(lab.engine.Fake, "run", lambda *_: samples)
    monkeypatch.setattr(artifacts, "build_kernel", build_kernel)
    options = "--per-commit --source linux --rev start.. --layout linked --workload read --json"
    broken, fixed = parse_json(run_compare(options)[1])["commits"]
    assert "undeclared" in broken["skipped"] and fixed["skipped"] is None


def test_dry_run_lists_the_commits(run_compare, lab):
    create_repository(["a", "b"])
    options = "--per-commit --source linux --rev start --patch patches --dry-run"
    status, text = run_compare(options)
    assert (status, lab.built) == (0, []) and 'Commit 2: patch-2 ("b")' in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--bisect --patch series.mbox", "--bisect needs --fail-above"),
        ("--per-commit --bisect --patch series.mbox", "exclude each other"),
        ("--per-commit --together --patch series.mbox", "exclude each other"),
        ("--per-commit --patch series.mbox", "at most 31 commits, not 32"),
        ("--per-commit --patch patches --cmdline nosmt", "use --base-kconfig and --base-cmdline"),
        ("--per-commit --patch patches --config base,inline", "to one kernel, not to 2"),
        ("--per-commit --patch patches --engine modle", "did you mean 'model'"),
        ("--per-commit --config base", "need a series"),
        ("--per-commit --source linux --rev HEAD", "need a series"),
        ("--per-commit --rev start..HEAD", "--rev needs one --source"),
        ("--per-commit --source linux --rev HEAD..start", "has no commit"),
        ("--per-commit --source linux --rev strat..", "has no revision 'strat'"),
    ],
)
def test_invalid_series_is_reported_before_any_build(run_compare, lab, arguments, message):
    create_repository(["a"])
    write_mailbox(["a"] * 32)
    status, text = run_compare(arguments)
    assert (status, lab.built) == (1, []) and message in text
