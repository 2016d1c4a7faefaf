"""A table of formatted text, independent of the output format."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jumpswitch.render import html


class Entry(NamedTuple):
    text: str
    style: str = ""
    """A CSS class. `text` must convey the same information without it."""


MISSING = Entry("-", "noise")


def format_optional(value: float | None, formatter: Callable[[float], str]) -> Entry:
    return MISSING if value is None or math.isnan(value) else Entry(formatter(value))


def pivot_entries(
    row_keys: Iterable[str],
    column_keys: Iterable[str],
    entries: Iterable[Entry],
    columns: Sequence[str],
) -> list[list[Entry]]:
    """Return a row for each distinct row key: the key, and then its entry in each of `columns`."""
    rows: dict[str, dict[str, Entry]] = {}
    for row_key, column_key, entry in zip(row_keys, column_keys, entries, strict=True):
        rows.setdefault(row_key, {})[column_key] = entry
    return [
        [Entry(key), *(row.get(column, MISSING) for column in columns)] for key, row in rows.items()
    ]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    note: str = ""
    key_column_count: int = 1
    """The number of leading columns that identify a row."""
    optional_column_count: int = 0
    """The number of trailing columns that a narrow terminal may omit."""
    prose_columns: Sequence[int] = ()
    """The indexes of the columns that contain sentences, which may wrap."""
    summary: Sequence[str] = ()
    """Sentences that summarise the table, and precede it."""

    def is_text(self, column: int) -> bool:
        return column < self.key_column_count or column in self.prose_columns

    def get_lines(self) -> list[list[str]]:
        """Return the printable text of the header and of each row."""
        rows = ([entry.text for entry in row] for row in self.rows)
        return [[make_printable(text) for text in line] for line in (self.header, *rows)]

    def _repr_html_(self) -> str:
        return html.render_template(__package__, "table.html", table=self)


def make_printable(text: str) -> str:
    """Replace line breaks, terminal control codes and other unprintable characters with spaces."""
    return "".join(char if char.isprintable() else " " for char in text)
