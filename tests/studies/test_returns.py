"""The share of safe RET's overhead that JumpSwitches remove, on synthetic samples."""

from jumpswitch.analysis.testbed import split
from jumpswitch.studies import returns


def build_lines(synthetic, seconds_by_config):
    rows = [
        (config, "nginx", "", repetition, None, {"ops": 1, "seconds": seconds})
        for config, times in seconds_by_config.items()
        for repetition, seconds in enumerate(times, 1)
    ]
    [testbed] = split(synthetic.make_samples(rows))
    return [table.get_lines()[1] for table in returns.build_tables(testbed, None)]


def test_share_is_relative_to_overhead_in_time(synthetic):
    seconds = {"safe-ret": [3], "safe-ret-jumpswitch": [2.25], "safe-ret-off": [2]}
    assert build_lines(synthetic, seconds) == [["nginx", "50.0", "12.5"], ["nginx", "75.0"]]


def test_interval_is_from_pairs_of_one_repetition(synthetic):
    seconds = {"safe-ret": [3, 6], "safe-ret-jumpswitch": [2.25, 4.52], "safe-ret-off": [2, 4]}
    # The shares are 75% and 74%, and t is 12.7 for one degree of freedom.
    assert build_lines(synthetic, seconds)[1] == ["nginx", "74.5 ±6.4"]


def test_no_share_without_overhead(synthetic):
    seconds = {"safe-ret": [1.9], "safe-ret-jumpswitch": [2.25], "safe-ret-off": [2]}
    assert build_lines(synthetic, seconds)[1] == ["nginx", "-"]


def test_no_table_without_undefended_kernel(synthetic):
    assert not build_lines(synthetic, {"safe-ret": [3], "safe-ret-jumpswitch": [2.25]})
