"""A flame graph's data, and its behaviour in a browser."""

import base64
import html
import json
import math
import random
import re
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumpswitch.render.flame_graph import FlameGraph, render_flame_graph, render_flame_graph_assets

MARKUP = '</script><img src=x>"&{{ 語 }}'
BASELINE = {("main", "read"): 30, ("main", "read", "copy"): 20, ("main", "removed"): 50}
STACKS = {
    ("main", "read"): 30,
    ("main", "read", "copy"): 40,
    ("main", "read", "copy", "copy"): 10,
    ("main", "read", "tiny"): 0.08,
    ("main", MARKUP): 19.92,
}


def decode_tree(graph):
    encoded = re.search(r'data-tree="(.*?)"', render_flame_graph(graph))[1]
    return json.loads(zlib.decompress(base64.b64decode(encoded)))


stack_costs = st.dictionaries(
    st.lists(st.sampled_from(["a", "a b", "b", "", MARKUP]), max_size=4).map(tuple),
    st.floats(1e-9, 1e12),
)


@given(stack_costs, stack_costs)
def test_encoded_tree_round_trips(stacks, baseline):
    tree = decode_tree(FlameGraph("title", "cycles", stacks, baseline))
    preorder = [()]
    for depth, name_index in zip(tree["depths"][1:], tree["nameIndexes"], strict=True):
        assert depth <= len(preorder[-1]) + 1
        preorder.append((*preorder[-1][: depth - 1], tree["names"][name_index]))
    for key, expected in (("costs", stacks), ("baselineCosts", baseline)):
        actual = {stack: cost for stack, cost in zip(preorder, tree[key], strict=True) if cost}
        assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("cost", [-1, math.nan, math.inf])
def test_invalid_cost_is_rejected(cost):
    with pytest.raises(ValueError, match=r"stack \('main',\) needs a finite"):
        FlameGraph("title", "cycles", {}, {("main",): cost})


def test_differential_graph_of_3000_nodes_is_under_50_kb():
    generator = random.Random(0)
    names = [generator.randbytes(6).hex() for _ in range(1000)]
    nodes = [()]
    for _ in range(3000):
        nodes.append((*generator.choice(nodes), generator.choice(names)))
    costs = [{stack: generator.lognormvariate(0, 3) for stack in nodes} for _ in range(2)]
    assert len(render_flame_graph(FlameGraph("title", "cycles", *costs))) < 50_000


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    """The state of the page after each step of flame_graph_steps.js."""
    if not shutil.which("chromium"):
        pytest.skip("needs Debian's chromium package")
    directory = tmp_path_factory.mktemp("browser")
    parts = [
        '<!DOCTYPE html><meta charset="utf-8">',
        render_flame_graph(FlameGraph(MARKUP, "cycles", STACKS)),
        render_flame_graph_assets(),
        FlameGraph("differential", "cycles", STACKS, BASELINE)._repr_html_(),
        render_flame_graph(FlameGraph("empty", "misses", {("main",): 0})),
        f"<script>{Path(__file__).with_name('flame_graph_steps.js').read_text()}</script>",
    ]
    (directory / "page.html").write_text("".join(parts))
    command = [
        *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *("--virtual-time-budget=100000000", f"--user-data-dir={directory}/profile"),
        (directory / "page.html").as_uri(),
    ]
    page = subprocess.check_output(command, text=True, timeout=300)
    return json.loads(html.unescape(re.search(r'<pre id="observed">(.*?)</pre>', page)[1]))


def test_graph_is_drawn_only_when_opened(observed):
    assert observed["closed"] == []
    assert observed["opened"] == [
        ["all", 0, 100],
        ["main", 0, 100],
        [MARKUP, 0, 20],
        ["read", 20, 80],
        ["copy", 20, 50],
        ["copy", 20, 10],
    ]
    assert observed["empty"] == "No stack has any misses."


def test_names_are_not_parsed_as_html(observed):
    assert observed["title"] == MARKUP
    assert observed["imageCount"] == 0


def test_click_zooms_and_reset_restores(observed):
    assert observed["zoomed"][2:4] == [["read", 0, 100], ["copy", 0, 62]]
    assert observed["reset"] == observed["opened"]


def test_search_counts_nested_and_undrawn_matches_once(observed):
    assert observed["searches"] == [
        "2 frames match: 50.0% of all",
        "1 frame matches: 0.1% of all",
        "0 frames match",
    ]


def test_keyboard_moves_zooms_and_resets(observed):
    assert observed["focused"] == ["main", "read", MARKUP, "read", "copy", "read"]
    assert observed["entered"] == observed["zoomed"]
    assert observed["escaped"] == observed["opened"]


def test_differential_graph_shows_changes_and_removed_code(observed):
    assert observed["union"][-1] == ["removed", 67, 33]
    assert observed["baselineWidths"][2:] == [["read", 0, 50], ["copy", 0, 20], ["removed", 50, 50]]
    assert observed["tooltip"].splitlines() == [
        "copy",
        "Inclusive cycles: 20 → 50 (+30, +150.0%)",
        "Self cycles: 20 → 40 (+20, +100.0%)",
    ]
    assert observed["legendLabels"] == {
        "all": "within 1%",
        "main": "within 1%",
        MARKUP: "new",
        "read": "+20% or more",
        "copy": "new",
        "removed": "only in the baseline",
    }
