"""Print a table in a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from jumpswitch.render.table import Table, make_printable

_MIN_WRAPPED_WIDTH = 24


def print_table(table: Table, console: Console) -> None:
    """Print `table`, split by columns into as many parts as the console's width requires."""
    lines = table.get_lines()
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if len(widths) - 1 in table.prose_columns and not table.optional_column_count:
        # A final prose column takes the remaining width, and wraps if it is longer.
        widths[-1] = 0
    console.print(Text(make_printable(table.title), "bold"))
    for columns in _split_columns(table, widths, console.width):
        content_width = sum(widths[column] for column in columns)
        separator = " " * (2 if content_width + 2 * (len(columns) - 1) <= console.width else 1)
        for index, line in enumerate(lines):
            texts = []
            for column in columns:
                is_dim = index > 0 and table.rows[index - 1][column].style == "noise"
                text = Text(line[column], "dim" if is_dim else "" if index else "underline")
                if widths[column]:
                    text.align("left" if table.is_text(column) else "right", widths[column])
                texts.append(text)
            indent = content_width + len(separator) * (len(columns) - 1)
            if console.is_terminal and not widths[columns[-1]]:
                texts[-1].plain = _wrap_text(texts[-1].plain, indent, console.width)
            console.print(Text(separator).join(texts), soft_wrap=True)
        console.print()
    if table.note:
        console.print(Text(make_printable(table.note), "dim"), end="\n\n")


def _wrap_text(text: str, indent: int, max_width: int) -> str:
    """Wrap `text`, which starts at column `indent`, so that its lines stay right of that column."""
    if (width := max_width - indent) < _MIN_WRAPPED_WIDTH:
        return text
    lines = textwrap.wrap(text, width, subsequent_indent=" " * 4, break_on_hyphens=False)
    return ("\n" + " " * indent).join(lines)


def _split_columns(table: Table, widths: Sequence[int], max_width: int) -> Iterator[list[int]]:
    """Yield each part's columns. All repeat the key columns; none starts with an optional one."""
    key_columns = list(range(table.key_column_count))
    part: list[int] = []
    for column in range(table.key_column_count, len(widths)):
        used_width = sum(widths[index] + 1 for index in (*key_columns, *part))
        if part and used_width + widths[column] > max_width:
            if column >= len(widths) - table.optional_column_count:
                break
            yield key_columns + part
            part = []
        part.append(column)
    yield key_columns + part
