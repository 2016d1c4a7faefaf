"""The statistics parser, on output that was recorded from gem5 26.0."""

import lzma
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.engines.gem5 import predictor_check, read_samples, stats
from jumpswitch.errors import CellError

RECORDED = Path(__file__).with_name("recorded")
OPERATION_COUNT = 2000
"""The number of lmbench.read operations in each recording."""


@pytest.fixture
def read_recording(tmp_path):
    """Return a function that reads a recording, changed by `edit`, by scope and metric."""

    def read_counts(config, edit=lambda text: text, scopes=("total", "client")):
        text = lzma.decompress((RECORDED / f"{config}.{stats.STATS_FILE}.xz").read_bytes()).decode()
        (tmp_path / stats.STATS_FILE).write_text(edit(text))
        counts = (RECORDED / f"{config}.{stats.RETPOLINES_FILE}").read_text()
        (tmp_path / stats.RETPOLINES_FILE).write_text(counts)
        samples = read_samples(tmp_path, load_cpu_profile("haswell"), scopes)
        return {(sample.scope, sample.metric): sample.value for sample in samples}

    return read_counts


def test_retpoline_misses_the_return_stack(read_recording):
    base = read_recording("base")
    assert base["total", "retpolines"] / OPERATION_COUNT == pytest.approx(4, abs=0.05)
    assert base["total", "rsb_misses"] / OPERATION_COUNT == pytest.approx(4, abs=0.05)
    assert base["total", "direct_misses"] / OPERATION_COUNT < 0.05
    assert base["total", "seconds"] == pytest.approx(base["total", "cycles"] / 2.3e9)


def test_btb_lookups_exclude_wrong_paths_returns_and_untaken_branches(read_recording):
    counts = {
        metric: value / OPERATION_COUNT
        for (scope, metric), value in read_recording("base").items()
        if scope == "total"
    }
    # The model counts 52 for this kernel. gem5's microcode adds two.
    assert counts["btb_lookups"] == pytest.approx(52 + 2, abs=0.1)
    assert counts["fetched_branches"] > counts["cond_branches"] + counts["returns"]
    assert "indirect_misses" not in counts, "that name is for the kernel's alone"


def test_counts_cover_only_the_measured_region(read_recording, tmp_path):
    samples = read_recording("base")
    *_, begin, end, last = (
        int(dump["simInsts"])
        for dump in stats.parse_dumps((tmp_path / stats.STATS_FILE).read_text())
    )
    instruction_count = samples["total", "instructions"] + samples["client", "instructions"]
    assert instruction_count == pytest.approx(end - begin, rel=0.05)
    assert instruction_count < 0.8 * last


@pytest.mark.parametrize(
    ("transition_counts", "expected_halts"), [((3, 3), 0), ((3, 17), 7), ((None, 4), 2)]
)
def test_halts_are_pairs_of_power_state_transitions(
    read_recording, transition_counts, expected_halts
):
    def replace_transition_counts(text):
        name = stats.TRANSITIONS_STATISTIC.format(cpu=0)
        lines = ("" if count is None else f"{name} {count}" for count in transition_counts)
        # The first dump lacks the statistic. The next two are the region's.
        return re.sub(rf"^{re.escape(name)} .*", lambda _: next(lines), text, count=2, flags=re.M)

    counts = read_recording("base", replace_transition_counts)
    assert (counts["total", "halts"], counts["client", "halts"]) == (expected_halts, 0)


def test_total_includes_both_cpus_without_a_client(read_recording):
    def copy_cycles_to_idle_cpu(text):
        text = re.sub(r"^\S+cores1\.core\.numCycles .*\n", "", text, flags=re.M)
        return re.sub(r"^(\S+cores)0(\.core\.numCycles .*\n)", r"\g<0>\g<1>1\2", text, flags=re.M)

    separate = read_recording("base", copy_cycles_to_idle_cpu)
    summed = read_recording("base", copy_cycles_to_idle_cpu, scopes=("total", "total"))
    assert separate["client", "cycles"] == separate["total", "cycles"] > 0
    assert summed["total", "cycles"] == 2 * separate["total", "cycles"]


@pytest.mark.parametrize(
    "name", sorted({name for names in stats.METRICS.values() for name in names})
)
def test_missing_statistic_is_named(read_recording, name):
    name = name.format(cpu=0)
    with pytest.raises(CellError, match=f"lack {re.escape(name)}$"):
        read_recording("base", lambda text: text.replace(f"\n{name} ", "\nrenamed "))


def test_truncated_file_is_rejected(read_recording):
    with pytest.raises(CellError, match="dumps for 3 marks"):
        read_recording("base", lambda text: text[: len(text) // 2])


def test_non_integer_statistic_is_rejected(read_recording):
    with pytest.raises(CellError, match="numCycles as nan"):
        read_recording("base", lambda text: re.sub(r"(numCycles +)\d+", r"\1nan", text))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"rsb_misses": predictor_check.CALL_COUNT}, "1000 returns"),
        ({"direct_misses": predictor_check.CALL_COUNT}, "1000 direct calls"),
        ({"returns": 0}, "return stack 0 times"),
    ],
)
def test_faulty_predictors_are_rejected(fault, message):
    valid_counts = {"returns": predictor_check.CALL_COUNT + 2, "rsb_misses": 1, "direct_misses": 3}
    predictor_check.check_predictors(valid_counts)
    with pytest.raises(CellError, match=message):
        predictor_check.check_predictors(valid_counts | fault)


names = st.from_regex(r"[a-z][a-zA-Z0-9_.:]{0,60}", fullmatch=True)


@given(st.lists(st.dictionaries(names, st.integers(0, 2**64).map(str), max_size=5), max_size=4))
def test_dumps_round_trip(dumps):
    def format_line(name, value):
        return f"{name:<40} {value:>12}  12.5%  50.0% # A count (Count)\n"

    text = "".join(
        "\n---------- Begin Simulation Statistics ----------\n"
        + "".join(format_line(*item) for item in dump.items())
        + "\n---------- End Simulation Statistics   ----------\n"
        for dump in dumps
    )
    assert stats.parse_dumps(text) == dumps
