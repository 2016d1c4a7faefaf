"""Operations on a tree that is an array of parent indexes, in which node 0 is its own parent."""

from collections.abc import Sequence

import numpy as np

from jumpswitch.profiling.cell_profile import ROOT, Array


def list_levels(parents: Array) -> list[Array]:
    """Return the nodes of each depth, from the root's children down."""
    depths = (np.arange(len(parents)) != ROOT).astype(np.int64)
    ancestors = parents
    while ancestors.any():
        depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
    order = np.argsort(depths, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(depths[order])) + 1)[1:]


def sum_by_key(keys: Array, costs: Array, key_count: int) -> Array:
    """Return the sum of the columns of `costs` that have each key."""
    return np.stack([np.bincount(keys, row, key_count) for row in costs])


def sum_subtrees(parents: Array, levels: Sequence[Array], costs: Array) -> Array:
    totals = costs.astype(np.float64)
    for nodes in reversed(levels):
        for row in totals:
            np.add.at(row, parents[nodes], row[nodes])
    return totals


def select_outermost(parents: Array, keys: Array, nodes: Array) -> Array:
    """Return those of `nodes` that have no ancestor with the same key."""
    is_nested = np.zeros(len(parents), bool)
    pending, ancestors = nodes, parents[nodes]
    while (has_ancestor := ancestors != ROOT).any():
        pending, ancestors = pending[has_ancestor], ancestors[has_ancestor]
        is_nested[pending] |= keys[ancestors] == keys[pending]
        ancestors = parents[ancestors]
    outermost: Array = nodes[~is_nested[nodes]]
    return outermost


def merge_paths(
    parents: Array, levels: Sequence[Array], labels: Array
) -> tuple[Array, Array, Array]:
    """Merge the nodes that have the same path of labels. A parent then precedes its children.

    A node whose label is negative, or is that of its parent, joins that parent. Return the merged
    tree's parents and labels, and the index that each node has in it.
    """
    merged_indexes = np.zeros(len(parents), np.int64)
    merged_nodes = [(ROOT, -1)]
    indexes_by_node: dict[tuple[int, int], int] = {}

    def get_child_index(parent: int, label: int) -> int:
        if label in (-1, merged_nodes[parent][1]):
            return parent
        if (index := indexes_by_node.setdefault((parent, label), len(merged_nodes))) == len(
            merged_nodes
        ):
            merged_nodes.append((parent, label))
        return index

    key_base = int(labels.max()) + 2
    for nodes in levels:
        keys = merged_indexes[parents[nodes]] * key_base + labels[nodes] + 1
        unique_keys, inverse = np.unique(keys, return_inverse=True)
        pairs = (divmod(key, key_base) for key in unique_keys.tolist())
        children = [get_child_index(parent, label - 1) for parent, label in pairs]
        merged_indexes[nodes] = np.array(children)[inverse]
    merged_parents, merged_labels = np.array(merged_nodes).T
    return merged_parents, merged_labels, merged_indexes
