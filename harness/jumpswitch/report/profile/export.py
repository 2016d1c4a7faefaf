"""Write profiles for other viewers: pprof's protocol buffer, and folded stacks."""

import gzip
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jumpswitch.analysis.profiles import CaseProfile, Stack
from jumpswitch.profiling.cell_profile import METRICS, Array
from jumpswitch.render.table import make_printable
from jumpswitch.store.cell_results import CellKey
from jumpswitch.system.files import write_atomically

OP_COUNT = 1000
"""Both formats have integers, so the values are for this many operations."""

# The field numbers of pprof's profile.proto.
SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, COMMENT, DEFAULT_TYPE = (
    1,
    2,
    3,
    4,
    5,
    6,
    13,
    14,
)
VARINT, LENGTH_DELIMITED = 0, 2


def _encode_varints(values: Iterable[int]) -> bytes:
    encoded = bytearray()
    for value in values:
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _encode_message(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        _encode_varints([number << 3 | LENGTH_DELIMITED, len(value)]) + value
        if isinstance(value, bytes)
        else _encode_varints([number << 3 | VARINT, value])
        for number, value in fields
    )


def _scale_cost(cost: float) -> int:
    return round(cost * OP_COUNT)


def format_pprof(stacks: Mapping[Stack, Array], comment: str) -> bytes:
    """Return a gzipped profile with a sample type for each of METRICS."""
    functions = dict.fromkeys(function for stack in stacks for function in stack)
    strings = ["", "count", comment, *METRICS, *functions]
    # A function, its location and its name share one number.
    function_ids = dict(
        zip(functions, range(len(strings) - len(functions), len(strings)), strict=True)
    )
    fields: list[tuple[int, int | bytes]] = [(COMMENT, 2), (DEFAULT_TYPE, 3)]
    fields += ((SAMPLE_TYPE, _encode_message((1, 3 + i), (2, 1))) for i in range(len(METRICS)))
    # The mapping says that the functions are known, so that pprof does not look for a binary.
    fields.append((MAPPING, _encode_message((1, 1), (7, 1))))
    for stack, costs in stacks.items():
        locations = _encode_varints(function_ids[function] for function in reversed(stack))
        values = _encode_varints(map(_scale_cost, costs.tolist()))
        fields.append((SAMPLE, _encode_message((1, locations), (2, values))))
    for number in function_ids.values():
        line = _encode_message((1, number))
        fields.append((LOCATION, _encode_message((1, number), (2, 1), (4, line))))
        fields.append((FUNCTION, _encode_message((1, number), (2, number))))
    fields += ((STRING, string.encode()) for string in strings)
    return gzip.compress(_encode_message(*fields), mtime=0)


def format_folded(stacks: Mapping[Stack, Array], metric: str) -> str:
    """Return a line for each stack: its functions, separated by semicolons, and its cost."""
    costs = {stack: _scale_cost(row[METRICS.index(metric)]) for stack, row in stacks.items()}
    return "".join(
        f"{';'.join(make_printable(name).replace(';', ':') for name in stack)} {cost}\n"
        for stack, cost in sorted(costs.items())
        if cost
    )


def write_files(
    case: CaseProfile, configs: Sequence[str], metric: str, directory: Path
) -> Iterator[Path]:
    """Write both formats for each of `configs` to `directory`/WORKLOAD, and yield their paths."""
    for config in configs:
        stacks = case.average_stacks(config)
        stem = directory / CellKey("", config, case.workload, case.params, 1).sample_group.lstrip(
            "/"
        )
        stem.parent.mkdir(parents=True, exist_ok=True)
        comment = f"Per {OP_COUNT:,} operations, {case.testbed.title}"
        contents: dict[str, str | bytes] = {
            "pb.gz": format_pprof(stacks, comment),
            "folded": format_folded(stacks, metric),
        }
        for suffix, content in contents.items():
            write_atomically(path := Path(f"{stem}.{suffix}"), content)
            yield path
