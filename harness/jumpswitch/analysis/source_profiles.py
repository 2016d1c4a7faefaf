"""Resolve a case's profiles to source lines and instructions."""

import difflib
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jumpswitch.analysis.profiles import CaseProfile, ProfiledCell, Ranking
from jumpswitch.profiling import cell_profile
from jumpswitch.profiling.cell_profile import METRICS, Binaries, Functions, Instructions
from jumpswitch.profiling.source import Binary, DebugInfo
from jumpswitch.sites.source_lines import Frame

INSTRUCTION_KEY = ["function", "binary", "address"]


class SourceLine(NamedTuple):
    """A line of `file`, numbered as in the last configuration unless only the first has it."""

    file: str
    number: int
    mark: str = ""
    """`+` if only the last configuration has it, `-` if only the first, and otherwise empty."""


type FunctionLine = tuple[str, SourceLine | None]
"""A function and one of its lines, or None if it has no line table."""


class _Alignment(NamedTuple):
    new_numbers: dict[int, int]
    """By the line's number in the first configuration."""
    kept: set[int]


def _read_binaries(cell: ProfiledCell) -> list[Binary]:
    """Return the binaries of `cell`, followed by the empty one that the index NO_BINARY selects."""
    columns = (column.tolist() for column in cell_profile.read_table(cell.directory, Binaries))
    return [*map(Binary, *columns, strict=True), Binary("", "", 0, "")]


class SourceProfile:
    """The instructions of one or two `configs`, with their source lines aligned by a diff.

    If `function` is given, they are only those of that function.
    """

    def __init__(
        self, case: CaseProfile, configs: Sequence[str], metric: str, function: str | None = None
    ) -> None:
        self.case, self.configs, self._metric, self._function = case, configs, metric, function
        self.get_debug_info = functools.cache(DebugInfo)
        self._read_instructions = functools.cache(self._read_cell_instructions)
        self.read_file = functools.cache(self._read_source)
        self._align_file = functools.cache(self._compute_alignment)
        self.instructions = {config: self._average_instructions(config) for config in configs}
        """By configuration: INSTRUCTION_KEY, `code`, `frames`, `count`, `self` and `callees`."""

    def _read_cell_instructions(self, cell: ProfiledCell) -> pd.DataFrame:
        table = cell_profile.read_table(cell.directory, Instructions)
        names = cell_profile.read_table(cell.directory, Functions).names[table.functions]
        binaries = _read_binaries(cell)
        rows = np.flatnonzero(names == self._function) if self._function else np.arange(len(names))
        metric_row = METRICS.index(self._metric)
        return pd.DataFrame(
            {
                "function": names[rows],
                "binary": [binaries[index] for index in table.binaries[rows].tolist()],
                "address": table.addresses[rows],
                "code": [code[1 : 1 + code[0]] for code in map(bytes, table.code[rows])],
                "count": table.self_costs[METRICS.index("instructions"), rows].astype(float),
                "self": table.self_costs[metric_row, rows].astype(float),
                "callees": table.callee_costs[metric_row, rows].astype(float),
            }
        )

    def _average_instructions(self, config: str) -> pd.DataFrame:
        repetitions = self.case.list_common_repetitions(self.configs)
        costs = ["count", "self", "callees"]
        tables = []
        for cell in (self.case.cells[config][repetition] for repetition in repetitions):
            tables.append(table := self._read_instructions(cell).copy())
            table[costs] /= cell.op_count * len(repetitions)
        groups = pd.concat(tables).groupby(INSTRUCTION_KEY, as_index=False)
        rows = groups.agg({"code": "first"} | dict.fromkeys(costs, "sum"))
        frames = {
            binary: self.get_debug_info(binary).look_up_frames(
                rows["address"][rows["binary"].isin([binary])].tolist()
            )
            for binary in set(rows["binary"])
        }
        keys = zip(rows["binary"], rows["address"].tolist(), strict=True)
        return rows.assign(
            frames=pd.Series(
                [frames[binary].get(address, []) for binary, address in keys], dtype=object
            )
        )

    def _read_source(self, config: str, file: str) -> list[str]:
        """Return the lines of `file` in `config`, or none if its source is not available."""
        cell = next(iter(self.case.cells[config].values()))
        texts = (self.get_debug_info(binary).read_lines(file) for binary in _read_binaries(cell))
        return next(filter(None, texts), [])

    @functools.cached_property
    def missing_binaries(self) -> list[str]:
        """The names of the binaries that are no longer in the cache, and so have no lines."""
        binaries = {binary for rows in self.instructions.values() for binary in rows["binary"]}
        return sorted({x.name for x in binaries if x.name and not self.get_debug_info(x).path})

    @functools.cached_property
    def _has_all_sources(self) -> bool:
        """Whether every configuration has lines, so that a file that one lacks differs."""
        return all(
            rows.empty or rows["frames"].map(bool).any() for rows in self.instructions.values()
        )

    def name_addresses(self, config: str) -> dict[tuple[Binary, int], str]:
        """Return the function of each instruction that the first cell of `config` executed."""
        cell = next(iter(self.case.cells[config].values()))
        table = cell_profile.read_table(cell.directory, Instructions)
        names = cell_profile.read_table(cell.directory, Functions).names[table.functions]
        keys = zip(
            map(_read_binaries(cell).__getitem__, table.binaries),
            table.addresses.tolist(),
            strict=True,
        )
        return dict(zip(keys, names.tolist(), strict=True))

    def _compute_alignment(self, file: str) -> _Alignment | None:
        """Return the lines of `file` that both configurations have, or None if it is the same."""
        before, after = (self.read_file(self.configs[index], file) for index in (0, -1))
        if before == after or not self._has_all_sources:
            return None
        blocks = difflib.SequenceMatcher(None, before, after).get_matching_blocks()
        numbers = {a + offset: b + offset for a, b, size in blocks for offset in range(1, size + 1)}
        return _Alignment(numbers, set(numbers.values()))

    def _align_line(self, config: str, frame: Frame) -> SourceLine:
        if (alignment := self._align_file(frame.file)) is None:
            return SourceLine(frame.file, frame.line)
        if config == self.configs[-1]:
            return SourceLine(frame.file, frame.line, "" if frame.line in alignment.kept else "+")
        if frame.line in alignment.new_numbers:
            return SourceLine(frame.file, alignment.new_numbers[frame.line])
        return SourceLine(frame.file, frame.line, "-")

    def select_lines(self, config: str, frames: Sequence[Frame]) -> tuple[SourceLine, ...]:
        """Return the lines of `frames`, outermost first, without unchanged ones of other files.

        So the code of a header's function or macro belongs to the line that uses it.
        """
        lines = [self._align_line(config, frame) for frame in reversed(frames)]
        return tuple(dict.fromkeys(x for x in lines if x.mark or x.file == lines[0].file))

    def get_text(self, line: SourceLine) -> str:
        lines = self.read_file(self.configs[0 if line.mark == "-" else -1], line.file)
        return lines[line.number - 1] if line.number <= len(lines) else ""

    def summarise_lines(self) -> tuple[Ranking, list[FunctionLine]]:
        """Return the ranking of source lines, and the list that its rows are indexes into."""
        line_indexes: dict[FunctionLine, int] = {}

        @functools.cache
        def get_lines(config: str) -> pd.DataFrame:
            rows = self.instructions[config]
            lines = [
                (function, self.select_lines(config, frames)[-1] if frames else None)
                for function, frames in zip(rows["function"], rows["frames"], strict=True)
            ]
            indexes = [line_indexes.setdefault(line, len(line_indexes)) for line in lines]
            return rows[INSTRUCTION_KEY].assign(line=indexes)

        def read_costs(config: str, cell: ProfiledCell) -> pd.DataFrame:
            rows = self._read_instructions(cell).merge(get_lines(config), on=INSTRUCTION_KEY)
            sums = rows.groupby("line", sort=False)[["self", "callees"]].sum()
            return sums[["self"]].assign(inclusive=sums["self"] + sums["callees"])

        return self.case.summarise_costs(self.configs, read_costs), list(line_indexes)
