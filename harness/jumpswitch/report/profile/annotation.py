"""A function's source lines and instructions, with their costs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from jumpswitch.analysis.source_profiles import SourceLine, SourceProfile
from jumpswitch.profiling import disassembly
from jumpswitch.profiling.source import Binary
from jumpswitch.render import numbers
from jumpswitch.render.table import Entry, Table

NOTE = (
    "Per operation. A source line's cost includes what it calls; an instruction's is its own, and "
    "the cost of its callees follows it. Instructions that did not run are omitted."
)
CHANGE_NOTE = "+ marks a line that the second configuration adds, and - one that it removes."

type LinePath = tuple[SourceLine, ...]
"""A line of the function, followed by the lines that are inlined there."""


@dataclass
class Instruction:
    binary: Binary
    address: int
    code: bytes
    inlined_from: str
    count: float = 0
    callees: float = 0
    costs: dict[str, float] = field(default_factory=dict)
    """Its self cost, by the configurations that ran it."""
    text: str = ""


@dataclass
class AnnotatedLine:
    path: LinePath
    text: str
    costs: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """With the inlined lines and the callees, by configuration."""
    instructions: dict[tuple[Binary, int], Instruction] = field(default_factory=dict)


def _add_instruction(line: AnnotatedLine, config: str, row: dict[Any, Any]) -> None:
    frames = row["frames"]
    is_inlined = frames and frames[0].file != line.path[-1].file
    inlined_from = f"{frames[0].function}  {frames[0].file}:{frames[0].line}" if is_inlined else ""
    key = row["binary"], row["address"]
    instruction = line.instructions.setdefault(key, Instruction(*key, b"", inlined_from))
    instruction.code, instruction.count = row["code"], row["count"]
    instruction.callees, instruction.costs[config] = row["callees"], row["self"]


def _drop_old_instructions(line: AnnotatedLine, last_config: str) -> None:
    """If a source line ran in two different binaries, keep only the last one's instructions."""
    instructions = line.instructions
    binaries = {item.binary for item in instructions.values() if last_config in item.costs}
    if line.path and binaries:
        line.instructions = {key: x for key, x in instructions.items() if x.binary in binaries}


def _disassemble_lines(
    lines: Sequence[AnnotatedLine], profile: SourceProfile, function: str
) -> None:
    instructions = [item for line in lines for item in line.instructions.values()]
    functions = {
        key: name
        for config in profile.configs
        for key, name in profile.name_addresses(config).items()
    }

    def format_target(index: int, address: int) -> str:
        name = functions.get((instructions[index].binary, address), function)
        return f"{address:x}" if name == function else name

    texts = disassembly.disassemble([(x.address, x.code) for x in instructions], format_target)
    for instruction, text in zip(instructions, texts, strict=True):
        instruction.text = text


def annotate_function(profile: SourceProfile, function: str) -> list[AnnotatedLine]:
    """Return the lines that ran, in source order. Code without a line has an empty path."""
    lines: dict[LinePath, AnnotatedLine] = {}
    for config, rows in profile.instructions.items():
        for row in rows.to_dict("records"):
            path = profile.select_lines(config, row["frames"])
            for prefix in [path[:length] for length in range(1, len(path) + 1)] or [()]:
                if prefix not in lines:
                    text = profile.get_text(prefix[-1]).expandtabs(4) if prefix else ""
                    lines[prefix] = AnnotatedLine(prefix, text)
                lines[prefix].costs[config] += row["self"] + row["callees"]
            _add_instruction(lines[path], config, row)
    ordered = [lines[path] for path in sorted(lines)]
    for line in ordered:
        _drop_old_instructions(line, profile.configs[-1])
        line.instructions = dict(sorted(line.instructions.items()))
    _disassemble_lines(ordered, profile, function)
    return ordered


def _format_costs(costs: Sequence[float | None], style: str) -> list[Entry]:
    texts = ["" if cost is None else numbers.format_amount(cost) for cost in costs]
    if len(costs) == 2:
        before, after = costs
        is_known = before is not None and after is not None
        texts.append(numbers.format_signed((after or 0) - (before or 0)) if is_known else "")
    return [Entry(text, style) for text in texts]


def _build_rows(lines: Sequence[AnnotatedLine], configs: Sequence[str]) -> Iterator[list[Entry]]:
    blank_costs = _format_costs([None] * len(configs), "")
    current_file = None
    for line in lines:
        indent = "  " * max(len(line.path) - 1, 0)
        file, number, mark = line.path[-1] if line.path else ("(no line table)", "", "")
        if file != current_file:
            current_file = file
            yield [*blank_costs, Entry(""), Entry(file)]
        source = Entry(f"{mark:1}{number:>5} {indent}{line.text}", "changed" if mark else "")
        yield [*_format_costs([line.costs[config] for config in configs], ""), Entry(""), source]
        for item in line.instructions.values():
            callees = item.callees and f"callees: {numbers.format_amount(item.callees)}"
            comments = "".join(f"  ; {text}" for text in (callees, item.inlined_from) if text)
            yield [
                *_format_costs([item.costs.get(config) for config in configs], "noise"),
                Entry(numbers.format_amount(item.count), "noise"),
                Entry(f"{mark:1}{indent:8}{item.address:x}: {item.text}{comments}", "noise"),
            ]


def build_table(title: str, lines: Sequence[AnnotatedLine], configs: Sequence[str]) -> Table:
    header = [*(["before", "after", "change"] if len(configs) == 2 else ["cost"]), "executions"]
    return Table(
        title,
        [*header, "source, and its instructions"],
        list(_build_rows(lines, configs)),
        key_column_count=0,
        prose_columns=[len(header)],
    )


def serialise_lines(
    lines: Sequence[AnnotatedLine], configs: Sequence[str]
) -> list[dict[str, object]]:
    return [
        {
            "file": line.path[-1].file if line.path else None,
            "line": line.path[-1].number if line.path else None,
            "mark": (line.path[-1].mark if line.path else "") or None,
            "depth": max(len(line.path) - 1, 0),
            "text": line.text,
            "inclusive": {config: line.costs[config] for config in configs},
            "instructions": [
                {
                    "address": f"{item.address:#x}",
                    "text": item.text,
                    "inlined": item.inlined_from or None,
                    "executions": item.count,
                    "self": item.costs,
                    "callees": item.callees,
                }
                for item in line.instructions.values()
            ],
        }
        for line in lines
    ]
