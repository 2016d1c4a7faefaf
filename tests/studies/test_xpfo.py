"""The XPFO table and figure, on synthetic samples."""

import pandas as pd
import pytest

from jumpswitch import report
from jumpswitch.analysis.testbed import split
from jumpswitch.studies import xpfo

pytestmark = pytest.mark.integration

SYSTEM_TIMES = {"xpfo-off": 1, "xpfo-eager": 3, "xpfo-batched": 1.4, "xpfo-best": 1.1}


@pytest.fixture
def compile_samples(synthetic):
    def make_scope_samples(scope, user_time):
        rows = [
            (config, "compile", f"vcpus={vcpus}", 1, None, metrics)
            for vcpus in (16, 4)
            for config, system in SYSTEM_TIMES.items()
            for metrics in [{"seconds": (system + user_time) / 100, "tlb_flushes": 50 * vcpus}]
        ]
        if user_time:
            rows += [(*row[:-1], {"ops": 10}) for row in rows]
        return synthetic.make_samples(rows).assign(scope=scope)

    return pd.concat(
        [make_scope_samples("total", 9), make_scope_samples("kernel", 0)], ignore_index=True
    )


def test_table_compares_system_time_with_published_ratio(compile_samples):
    (table,) = xpfo.build_tables(*split(compile_samples))
    assert [line[:2] + line[3:7] for line in table.get_lines()[1:6]] == [
        ["4", "xpfo-off", "-", "-", "-", "20.0"],
        ["4", "xpfo-eager", "3.00x", "2.61x", "1.200x", "20.0"],
        ["4", "xpfo-batched", "1.40x", "1.31x", "1.040x", "20.0"],
        ["4", "xpfo-best", "1.10x", "-", "1.010x", "20.0"],
        ["16", "xpfo-off", "-", "-", "-", "80.0"],
    ]
    assert table.summary == ["xpfo-best has 25% of the overhead of xpfo-batched."]


@pytest.mark.parametrize("configs", [list(SYSTEM_TIMES), ["xpfo-best"]])
def test_figure_is_drawn_with_or_without_baseline(synthetic, compile_samples, tmp_path, configs):
    synthetic.save(tmp_path, compile_samples[compile_samples["config"].isin(configs)])
    assert "XPFO against core count" in report.write_report(tmp_path).read_text()
    assert [file.name for file in tmp_path.glob("figures/*.png")] == ["xpfo.png"]
