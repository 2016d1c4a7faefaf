"""The results in the README and in docs/returns.md, recomputed from the stored reference runs."""

from collections import Counter

import pandas as pd
import pytest

from jumpswitch import paths, store
from jumpswitch.analysis.testbed import split
from jumpswitch.definitions.model_error import load_model_error
from jumpswitch.native.kernel import returns as native_returns
from jumpswitch.native.kernel import speedups
from jumpswitch.native.kernel.measure import KernelMeasurements
from jumpswitch.native.kernel.validation import compute_model_error
from jumpswitch.studies import modern, returns
from jumpswitch.studies.paper.findings import evaluate_claim, load_claims

REFERENCE = paths.ROOT / "results/reference"


@pytest.fixture(scope="module")
def readme():
    return " ".join((paths.ROOT / "README.md").read_text().replace("**", "").split())


def load_testbed(directory):
    run = store.load(directory)
    [testbed] = split(run.samples, run.info)
    assert (testbed.kind, testbed.cpu) == ("estimated", "haswell")
    return testbed


def format_speedup(row):
    return f"{row.speedup:.1%} ±{100 * (row.high - row.low) / 2:.1f}"


def test_stock_linux_results_match_reference_run(readme):
    testbed = load_testbed(REFERENCE / "modern")
    [version] = (version for version in modern.find_versions(testbed) if version.linux == "6.12")
    permille_removed = int(1000 * modern.compute_gains(testbed, version)["removed"].min())
    assert f"remove over {permille_removed / 10}% of retpolines" in readme

    means = testbed.geometric_means.set_index("config")
    jumpswitch, unsafe = means.loc[version.jumpswitch], means.loc[version.unsafe]
    assert f"estimated {format_speedup(jumpswitch)} faster than retpolines" in readme
    assert f"without retpolines ({format_speedup(unsafe)})" in readme
    assert unsafe.low < jumpswitch.speedup < unsafe.high, "the README calls them indistinguishable"


def test_verdict_counts_match_reference_run(readme):
    testbed = load_testbed(REFERENCE)
    findings = [(claim, evaluate_claim(claim, testbed)) for claim in load_claims().claims]
    counts = Counter(claim.get_verdict(result) for claim, result in findings)
    different = counts["smaller"] + counts["larger"] + counts["opposite"]
    undecided = counts["inconclusive"]
    assert f"{counts['reproduced']} of the paper's {len(findings)} claims reproduce" in readme
    assert f"{different} differ and {undecided} are inconclusive" in readme

    [(claim, result)] = (pair for pair in findings if "+registration gains 3%" in pair[0].text)
    assert f"is {result.value:.1f}% where the paper has {claim.published_value:g}%" in readme


def test_kernel_path_results_match_native_run(readme):
    frame = pd.read_csv(REFERENCE / "native-kernel/kernel.csv")
    cycles = speedups.append_geometric_mean(speedups.pivot_cycles(frame))
    gains, recoveries = (
        speedups.average_layouts(compute(cycles)).loc[speedups.GEOMETRIC_MEAN]
        for compute in (speedups.compute_speedups, speedups.compute_recovery)
    )
    gain, margin = gains.loc["inline-masked", ["mean", "margin"]]
    assert f"are {gain:.1f}% ±{margin:.1f} faster than retpolines" in readme
    masked, unmasked = recoveries["mean"][["inline-masked", "inline"]]
    assert f"recover {masked:.0f}% of the retpolines' cost, or {unmasked:.0f}% without" in readme


def test_model_error_matches_native_run(readme):
    frame, stated = pd.read_csv(REFERENCE / "native-kernel/kernel.csv"), load_model_error()
    assert compute_model_error(frame[frame["held_out"]], stated.cpu) == stated
    assert (
        f"{stated.cycles_percent:.1f}% of the cycles and {stated.overhead_percent:.1f}% of the"
        in readme
    )


def read_table_rows(heading):
    """Return the body of the last table below `heading` in docs/returns.md."""
    section = (paths.ROOT / "docs/returns.md").read_text().split(f"### {heading}\n")[1]
    table = section.split("\n#")[0].rpartition("--:|\n")[2].partition("\n\n")[0]
    return [line.replace("`", "").strip("| ").split(" | ") for line in table.splitlines()]


def test_measured_return_results_match_native_run(readme):
    frame = pd.read_csv(REFERENCE / "native-returns/kernel.csv")
    lines = native_returns.build_table(KernelMeasurements(frame, "", "")).get_lines()
    expected = {path: entries for path, _, *entries in lines}
    rows = read_table_rows("On hardware")
    assert [[path, *expected[path]] for path, *_ in rows] == rows
    share, margin = expected[speedups.GEOMETRIC_MEAN][2].split()
    assert f"removes {share}% {margin} of the overhead" in readme


def build_return_tables(name):
    run = store.load(REFERENCE / name)
    [testbed] = split(run.samples, run.info)
    return [table.get_lines()[1:] for table in returns.build_tables(testbed, run)]


def test_estimated_return_results_match_reference_run(readme):
    overheads, shares = build_return_tables("returns")
    expected = [
        [*overhead[:2], *share[1:]] for overhead, share in zip(overheads, shares, strict=True)
    ]
    assert read_table_rows("Whole workloads") == expected
    nginx, *others = sorted(round(float(row[2].split()[0])) for row in shares)
    assert f"{others[0]}% to {others[-1]}% on three workloads, but {nginx}% on nginx" in readme


def test_pibe_results_match_reference_run():
    (pibe, _), (overheads, _) = map(build_return_tables, ("returns-pibe", "returns"))
    expected = [[*row, overhead[3]] for row, overhead in zip(pibe, overheads, strict=True)]
    assert read_table_rows("Beside PIBE") == expected
