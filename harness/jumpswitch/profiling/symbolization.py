"""Convert the plugin's raw call tree and instruction costs into a cell's profile."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jumpswitch.definitions.workload import Workload
from jumpswitch.elf.symbols import strip_clone_suffix
from jumpswitch.errors import CellError
from jumpswitch.guest.job import Events
from jumpswitch.guest.log_monitor import REPORT_LOG
from jumpswitch.kernel.binary import Kernel
from jumpswitch.profiling import cell_profile, trees, user_code
from jumpswitch.profiling.cell_profile import (
    METRICS,
    NO_BINARY,
    Array,
    Binaries,
    Functions,
    Instructions,
    Stacks,
)
from jumpswitch.sites import locations
from jumpswitch.sites.locations import USER_SPACE, CodeLocation, KernelBinaries, TextSection
from jumpswitch.system import cache

TREE_FILE, INSTRUCTION_FILE = "call-tree.bin", "instructions.bin"

# The records of qemu-model/lib/call_tree.h, and the labels of its roots after the first.
COST_FIELDS = [("cycles", "<f8"), ("counts", "<u8", len(METRICS) - 1)]
NODE_RECORD = np.dtype([*COST_FIELDS, ("address", "<u8"), ("parent", "<u4"), ("call", "<i4")])
INSTRUCTION_RECORD = np.dtype(
    [*COST_FIELDS, ("address", "<u8"), ("offset", "<u8"), ("code", "u1", 16)]
)
ROOT_NAMES = ("[interrupt]", "[too many stacks]")


@functools.lru_cache(maxsize=16)
def _load_kernel_binaries(vmlinux: Path, modules: tuple[Path, ...]) -> KernelBinaries:
    return KernelBinaries(vmlinux, modules, maps_slow_paths=False)


_hash_binary = functools.lru_cache(maxsize=256)(cache.hash_file)


def _resolve_blocks(
    addresses: Sequence[int], directory: Path, kernel: Kernel, workload: Workload, image: Path
) -> list[CodeLocation]:
    events = Events((directory / REPORT_LOG).read_bytes())
    modules = tuple(locations.find_modules(kernel, [workload]))
    resolved = _load_kernel_binaries(kernel.vmlinux, modules).resolve_addresses(
        [address for address in addresses if address not in USER_SPACE],
        events["layout"][0],
    )
    user_addresses = [address for address in addresses if address in USER_SPACE]
    resolved |= user_code.resolve_addresses(user_addresses, image, events)
    return [resolved[address] for address in addresses]


def _get_costs(records: Array) -> Array:
    costs = np.vstack([records["cycles"], records["counts"].T.astype(np.float64)])
    # As in samples.csv, this metric covers only the kernel.
    costs[METRICS.index("indirect_misses"), records["address"] < USER_SPACE.stop] = 0
    return costs


def _describe_binaries(texts: Sequence[TextSection]) -> Binaries:
    return Binaries(
        names=np.array([text.elf.name for text in texts], str),
        sections=np.array([text.section or "" for text in texts], str),
        sizes=np.array([text.elf.stat().st_size for text in texts], np.int64),
        digests=np.array([_hash_binary(text.elf) for text in texts], str),
    )


def _number_items[T](items: Sequence[T]) -> tuple[Array, list[T]]:
    """Return each item's index among the distinct ones, and those in order of appearance."""
    indexes: dict[T, int] = {}
    return np.array([indexes.setdefault(item, len(indexes)) for item in items]), list(indexes)


class _BlockTable:
    """The location of each block that the call tree names."""

    def __init__(self, addresses: Array, block_locations: Sequence[CodeLocation]) -> None:
        self._addresses = addresses
        symbols, texts, link_addresses = (
            [getattr(item, field) for item in block_locations]
            for field in ("function", "text", "address")
        )
        symbol_indexes, unique_symbols = _number_items([*ROOT_NAMES, *symbols])
        self.function_names, indexes = np.unique(
            list(map(strip_clone_suffix, unique_symbols)), return_inverse=True
        )
        self.root_functions, self.functions = np.split(indexes[symbol_indexes], [len(ROOT_NAMES)])
        text_indexes, unique_texts = _number_items([None, *texts])
        self.texts: list[TextSection] = list(filter(None, unique_texts))
        self.binaries = text_indexes[1:] + NO_BINARY
        self.link_addresses = np.where(
            self.binaries == NO_BINARY, addresses, np.array(link_addresses, np.uint64)
        )

    def find_indexes(self, addresses: Array) -> Array:
        return np.searchsorted(self._addresses, addresses)


def _build_stack_tables(
    nodes: Array, levels: Sequence[Array], costs: Array, blocks: _BlockTable
) -> tuple[Functions, Stacks]:
    labels = np.where(nodes["address"], blocks.functions[blocks.find_indexes(nodes["address"])], -1)
    labels[1 : 1 + len(ROOT_NAMES)] = blocks.root_functions
    parents, functions, stack_indexes = trees.merge_paths(nodes["parent"], levels, labels)
    self_costs = trees.sum_by_key(stack_indexes, costs, len(parents))
    totals = trees.sum_subtrees(parents, trees.list_levels(parents), self_costs)
    outermost = trees.select_outermost(parents, functions, np.arange(1, len(parents)))
    function_count = len(blocks.function_names)
    return (
        Functions(
            blocks.function_names,
            trees.sum_by_key(functions[1:], self_costs[:, 1:], function_count),
            trees.sum_by_key(functions[outermost], totals[:, outermost], function_count),
        ),
        Stacks(parents.astype(np.int32), functions.astype(np.int32), self_costs.astype(np.float32)),
    )


def _sum_callee_costs(nodes: Array, levels: Sequence[Array], costs: Array) -> tuple[Array, Array]:
    """Return the sorted code addresses of the calls, and the costs of what each called."""
    is_call = nodes["call"] >= 0
    addresses = np.where(is_call, nodes["address"] + nodes["call"].astype(np.uint64), 0)
    calls = trees.select_outermost(nodes["parent"], addresses, np.flatnonzero(is_call))
    callee_costs = trees.sum_subtrees(nodes["parent"], levels, costs)[:, calls] - costs[:, calls]
    call_addresses, keys = np.unique(addresses[calls], return_inverse=True)
    return call_addresses, trees.sum_by_key(keys, callee_costs, len(call_addresses))


def _build_instruction_table(
    records: Array, blocks: _BlockTable, call_addresses: Array, call_costs: Array
) -> Instructions:
    """Merge the `records` of each address. If its code was patched, keep the most executed."""
    records = records[np.argsort(records["counts"][:, 0], kind="stable")[::-1]]
    addresses, first, keys = np.unique(
        records["address"] + records["offset"], return_index=True, return_inverse=True
    )
    callee_costs = np.zeros((len(METRICS), len(addresses)), np.float32)
    _, indexes, call_indexes = np.intersect1d(addresses, call_addresses, True, True)
    callee_costs[:, indexes] = call_costs[:, call_indexes]
    block_indexes = blocks.find_indexes(records["address"][first])
    return Instructions(
        functions=blocks.functions[block_indexes].astype(np.int32),
        binaries=blocks.binaries[block_indexes].astype(np.int32),
        addresses=blocks.link_addresses[block_indexes] + records["offset"][first],
        code=records["code"][first],
        self_costs=trees.sum_by_key(keys, _get_costs(records), len(addresses)).astype(np.float32),
        callee_costs=callee_costs,
    )


def convert_raw_profile(directory: Path, kernel: Kernel, workload: Workload, image: Path) -> None:
    """Replace the plugin's raw tables in a cell's `directory` with profile.npz."""
    tree_path, instruction_path = directory / TREE_FILE, directory / INSTRUCTION_FILE
    if not instruction_path.exists():
        raise CellError(f"QEMU exited before the model wrote {INSTRUCTION_FILE}")
    nodes = np.fromfile(tree_path, NODE_RECORD)
    addresses = np.unique(nodes["address"])[1:]
    blocks = _BlockTable(
        addresses, _resolve_blocks(addresses.tolist(), directory, kernel, workload, image)
    )
    levels, costs = trees.list_levels(nodes["parent"]), _get_costs(nodes)
    instructions = _build_instruction_table(
        np.fromfile(instruction_path, INSTRUCTION_RECORD),
        blocks,
        *_sum_callee_costs(nodes, levels, costs),
    )
    cell_profile.write_tables(
        directory,
        *_build_stack_tables(nodes, levels, costs, blocks),
        instructions,
        _describe_binaries(blocks.texts),
    )
    tree_path.unlink()
    instruction_path.unlink()
