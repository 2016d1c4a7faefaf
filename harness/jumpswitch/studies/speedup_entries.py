"""The table entry of a speedup, which marks its verdict, and the legend for those marks."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from jumpswitch.analysis.testbed import Testbed
from jumpswitch.analysis.verdicts import NO_DIFFERENCE
from jumpswitch.render import numbers
from jumpswitch.render.table import Entry


def format_verdict_entry(row: Mapping[Hashable, Any] | pd.Series) -> Entry:
    """Return the entry for a row of `Testbed.speedups`."""
    text = numbers.format_speedup(row["speedup"], row["low"], row["high"])
    if not row["noise"]:
        return Entry(text)
    return Entry(f"({text})" if row["verdict"] == NO_DIFFERENCE else f"{text}?", "noise")


def format_verdict_legend(testbed: Testbed) -> str:
    return (
        "Speedups are in percent, ± the 95% confidence interval; plus is faster. "
        f"Parentheses: no difference, within {100 * testbed.estimator.margin:g}%. "
        "Question mark: inconclusive."
    )


def format_percentage(row: Mapping[Hashable, Any] | pd.Series) -> str:
    """Return the speedup in a row of `Testbed.speedups` for a sentence, such as "+2.3% ±0.4"."""
    text = numbers.format_speedup(row["speedup"], row["low"], row["high"])
    return text.replace("±", "% ±") if "±" in text else f"{text}%"
