"""Format the rows of a comparison as an ASCII table."""

import re
from collections.abc import Iterator, Mapping, Sequence

from jumpswitch.compare.causes import Cause
from jumpswitch.compare.differences import TIME, Row
from jumpswitch.render import numbers
from jumpswitch.studies.speedup_entries import format_verdict_entry

HEADER = ("workload", "before", "after", "speedup ", "insns", "retpolines")


def convert_to_ascii(text: str) -> str:
    return text.replace("±", "+/-").replace("µ", "u")


def _format_counts(row: Row) -> list[str]:
    instructions, retpolines = map(row.metrics.get, ("instructions", "retpolines"))
    counts = (retpolines.before, retpolines.after) if retpolines else ()
    return [
        f"{instructions.change:+z.1%}" if instructions and instructions.change is not None else "",
        " -> ".join(map(numbers.format_amount, counts)),
    ]


def format_speedup(row: Row, label: str) -> str:
    """Return the entry of the time `label` of `row`, with the mark of its verdict."""
    entry = format_verdict_entry(row.speedups[row.time_metrics[label]])
    # The space aligns the digits with those of a marked entry.
    return convert_to_ascii(entry.text if entry.style else f"{entry.text} ")


def _format_lines(row: Row) -> Iterator[list[str]]:
    for label, metric in row.time_metrics.items():
        time = row.metrics[metric]
        line = [
            label,
            *map(numbers.format_duration, (time.before, time.after)),
            format_speedup(row, label),
            *(_format_counts(row) if metric == TIME else ["", ""]),
        ]
        yield list(map(convert_to_ascii, line))


def align_columns(columns: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join(
            [label.ljust(widths[0]), *map(str.rjust, entries, widths[1:], strict=True)]
        ).rstrip()
        for label, *entries in zip(*columns, strict=True)
    ]


def _format_cause(cause: Cause, width: int) -> str:
    change = convert_to_ascii(numbers.format_signed(cause.cycles, cause.half_width))
    function = re.sub(r"[^ -~]", "?", cause.function)
    return f"    {change} cycles in {function}"[:width]


def format_table(
    rows: Sequence[Row], width: int, causes: Mapping[str, Sequence[Cause]] = frozendict()
) -> str:
    """Return the table of `rows`, with each workload's `causes` below its time.

    If it is wider than `width`, its last column goes below it.
    """
    lines = [HEADER, *(line for row in rows for line in _format_lines(row))]
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    table = align_columns(columns)
    if max(map(len, table)) > width and columns[-1][0] == HEADER[-1]:
        counted_lines = [(line[0], line[-1]) for line in lines if line[-1]]
        table = [
            *align_columns(columns[:-1]),
            "",
            *align_columns([*zip(*counted_lines, strict=True)]),
        ]
    for index, (label, *_) in reversed(list(enumerate(lines))[1:]):
        table[index + 1 : index + 1] = (_format_cause(x, width) for x in causes.get(label, ()))
    return "\n".join(table)
