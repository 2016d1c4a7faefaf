"""The array operations on trees, against a walk of each node's path."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch.profiling import trees


@st.composite
def create_tree(draw):
    """Return parents, labels and costs. As in the model's trees, a parent may follow its child."""
    count = draw(st.integers(2, 30))
    order = [0, *draw(st.permutations(range(1, count)))]
    parents = np.zeros(count, int)
    for position in range(1, count):
        parents[order[position]] = order[draw(st.integers(0, position - 1))]
    labels = np.array([-1, *(draw(st.integers(-1, 3)) for _ in range(count - 1))])
    return parents, labels, np.array([[draw(st.integers(0, 9)) for _ in range(count)]])


def list_path(parents, node):
    return [*list_path(parents, parents[node]), node] if node else []


@given(create_tree())
def test_merged_node_has_the_path_of_its_labels(tree):
    parents, labels, _ = tree
    merged_parents, merged_labels, indexes = trees.merge_paths(
        parents, trees.list_levels(parents), labels
    )
    paths = [
        [merged_labels[node] for node in list_path(merged_parents, index)]
        for index in range(len(merged_parents))
    ]
    assert len(set(map(tuple, paths))) == len(paths)
    assert all(merged_parents[1:] < np.arange(1, len(paths)))
    for node, index in enumerate(indexes):
        named = [labels[ancestor] for ancestor in list_path(parents, node) if labels[ancestor] >= 0]
        assert paths[index] == [x for i, x in enumerate(named) if not i or x != named[i - 1]]


@given(create_tree())
def test_inclusive_cost_counts_each_node_once(tree):
    parents, labels, costs = tree
    keys, nodes = labels + 1, np.arange(1, len(parents))
    totals = trees.sum_subtrees(parents, trees.list_levels(parents), costs)
    outermost = trees.select_outermost(parents, keys, nodes)
    expected = [
        sum(costs[0, node] for node in nodes if key in keys[list_path(parents, node)])
        for key in range(5)
    ]
    assert trees.sum_by_key(keys[outermost], totals[:, outermost], 5).tolist() == [expected]
