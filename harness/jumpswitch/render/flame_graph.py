"""Render call stacks as an interactive flame graph, which needs no other file."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from markupsafe import Markup

from jumpswitch.render.html import render_template
from jumpswitch.render.table import make_printable

type Stack = tuple[str, ...]

_TOTAL_DIGITS = 7
_MIN_DIGITS = 4


@dataclass(frozen=True)
class FlameGraph:
    """The costs of call stacks. A notebook can display it."""

    title: str
    unit: str
    """The plural name of the cost's unit, such as "cycles"."""
    stacks: Mapping[tuple[str, ...], float]
    """The self cost per operation of each call stack, whose outermost frame is first."""
    baseline: Mapping[tuple[str, ...], float] | None = None
    """The same for the baseline. With it, the colours show the change to `stacks`."""

    def __post_init__(self) -> None:
        for costs in (self.stacks, self.baseline or {}):
            for stack, cost in costs.items():
                if not 0 <= cost < math.inf:
                    raise ValueError(f"stack {stack} needs a finite, non-negative cost, not {cost}")

    def _repr_html_(self) -> str:
        return render_flame_graph_assets() + render_flame_graph(self, is_open=True)


def render_flame_graph(graph: FlameGraph, *, is_open: bool = False) -> Markup:
    """Return a `<details>` element that draws `graph` when it opens.

    The page must contain `render_flame_graph_assets()` once, at any position.
    """
    document = json.dumps(_serialise_call_tree(graph), separators=(",", ":"))
    tree = base64.b64encode(zlib.compress(document.encode(), zlib.Z_BEST_COMPRESSION)).decode()
    return Markup(
        render_template(__package__, "flame_graph.html", graph=graph, tree=tree, is_open=is_open)
    )


def render_flame_graph_assets() -> Markup:
    """Return the `<style>` and `<script>` that all graphs share. Repeating them is harmless."""
    return Markup(render_template(__package__, "flame_graph_assets.html"))


def _serialise_call_tree(graph: FlameGraph) -> dict[str, object]:
    """Return the nodes in preorder, as parallel arrays, which compress better than records.

    The root has depth 0 and no entry in `nameIndexes`. Siblings are sorted by name.
    """
    nodes: set[Stack] = {()}
    for costs in (graph.stacks, graph.baseline or {}):
        for stack in (stack for stack, cost in costs.items() if cost):
            while stack not in nodes:
                nodes.add(stack)
                stack = stack[:-1]
    preorder = sorted(nodes)
    names = sorted({stack[-1] for stack in preorder[1:]})
    name_indexes = {name: index for index, name in enumerate(names)}
    total = max(sum(graph.stacks.values()), sum((graph.baseline or {}).values()))

    def list_costs(costs: Mapping[Stack, float]) -> list[float]:
        return [_round_cost(costs.get(stack, 0), total) for stack in preorder]

    return {
        "names": list(map(make_printable, names)),
        "nameIndexes": [name_indexes[stack[-1]] for stack in preorder[1:]],
        "depths": list(map(len, preorder)),
        "costs": list_costs(graph.stacks),
        "baselineCosts": None if graph.baseline is None else list_costs(graph.baseline),
    }


def _round_cost(cost: float, total: float) -> float:
    """Round `cost` to the last of `total`'s _TOTAL_DIGITS, but keep at least _MIN_DIGITS."""
    if not cost:
        return 0
    digit_count = _TOTAL_DIGITS + math.floor(math.log10(cost)) - math.floor(math.log10(total))
    return float(f"{cost:.{max(digit_count, _MIN_DIGITS)}g}")
