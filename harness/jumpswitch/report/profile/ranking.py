"""Tables and JSON of the costliest functions or lines, and of their changes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from jumpswitch.analysis import names
from jumpswitch.analysis.profiles import CaseProfile, Ranking
from jumpswitch.render import numbers
from jumpswitch.render.table import MISSING, Entry, Table

DEFAULT_ROW_LIMIT = 10
NOTE = (
    "Per operation, with 95% intervals. Self is a function's own code, with what is inlined into "
    "it. Inclusive adds what it calls. A change in parentheses has an interval that includes zero."
)


def describe_subject(case: CaseProfile, configs: Sequence[str], metric: str) -> str:
    """Return a title that names the case, the configurations, the metric and the testbed."""
    labels = [names.get_label(config) for config in configs]
    subject = f"{metric} on {', '.join(labels)}"
    if len(configs) == 2:
        subject = f"the change in {metric} from {labels[0]} to {labels[1]}"
    return f"{names.format_case(case.workload, case.params)}: {subject}, {case.testbed.title}"


def format_change(value: float, half_width: float) -> Entry:
    text = numbers.format_signed(value, half_width)
    return Entry(f"({text})", "noise") if abs(value) <= half_width else Entry(text)


def _format_share(value: float, total: float) -> Entry:
    return Entry(f"{value / total:z.1%}") if total else MISSING


def _format_amount(value: float) -> Entry:
    return Entry(numbers.format_amount(value))


def build_table(
    title: str,
    ranking: Ranking,
    limit: int = DEFAULT_ROW_LIMIT,
    order: str = "self",
    noun: str = "function",
    format_row: Callable[[Any], str] = str,
) -> Table:
    """Return the first `limit` rows by `order`, which is `self` or `inclusive`, and the total."""
    keys, means = ranking.sort_rows(order), ranking.compute_means()
    estimates, inclusive = ranking.estimate_rows(), ranking.estimate_rows("inclusive")
    total, config_count = ranking.estimate_total(), len(ranking.configs)
    is_total_known = not abs(total["value"]) <= total["half_width"]

    def format_costs(estimate: Any, row_means: Any, inclusive_estimate: Any) -> list[Entry]:
        if config_count > 2:
            return list(map(_format_amount, row_means))
        share = _format_share(estimate["value"], total["value"] * is_total_known)
        if config_count == 2:
            changes = [format_change(*row) for row in (estimate, inclusive_estimate)]
            return [changes[0], share, *map(_format_amount, row_means), changes[1]]
        texts = [numbers.format_estimate(*row) for row in (estimate, inclusive_estimate)]
        return [Entry(texts[0]), share, Entry(texts[1])]

    rows = [
        [
            *format_costs(estimates.loc[key], means.loc[key], inclusive.loc[key]),
            Entry(format_row(key)),
        ]
        for key in keys[:limit]
    ]
    rows.append([*format_costs(total, means.sum(), total), Entry(f"all {len(keys):,} {noun}s")])
    headers = {
        1: ["self", "of all", "inclusive"],
        2: ["self", "of change", "before", "after", "inclusive"],
    }
    header = headers.get(config_count, list(map(names.get_label, ranking.configs)))
    return Table(title, [*header, noun], rows, key_column_count=0, prose_columns=[len(header)])


def _serialise_estimate(estimate: dict[Any, float]) -> dict[str, float | None]:
    return {key: None if math.isnan(value) else value for key, value in estimate.items()}


def serialise_rows(
    ranking: Ranking,
    limit: int | None,
    order: str,
    describe_row: Callable[[Any], dict[str, object]],
) -> list[dict[str, object]]:
    """Return the rows of `ranking` as JSON objects, in the order of its table."""
    keys = ranking.sort_rows(order)[:limit]
    records = [describe_row(key) for key in keys]
    for kind in ("self", "inclusive"):
        means = ranking.compute_means(kind).loc[keys].to_dict("records")
        estimates = ranking.estimate_rows(kind).loc[keys].to_dict("records")
        for record, row_means, estimate in zip(records, means, estimates, strict=True):
            record[kind] = row_means
            if len(ranking.configs) <= 2:
                suffix = "change" if len(ranking.configs) == 2 else "estimate"
                record[f"{kind}_{suffix}"] = _serialise_estimate(estimate)
    return records
