"""Places a group's tasks in layers, from left to right."""

import math
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import pairwise

from taskloom.web.graph_node_order import LayeredGraph
from taskloom_core.model.outputs import Row

Edge = tuple[str, str]
Places = dict[str, tuple[float, float]]

_TALLEST = 30  # rows, past which a layer is folded into several columns
_MOST_BENDS = 1_000  # an edge bends at each layer that it crosses, to pass between the tasks there
_MOST_EDGES = 30_000


def edges_of(rows: list[Row]) -> list[Edge]:
    """What waits for what. A container has a second node, "t7:start", through which its subtasks wait."""
    inner = {row.id for row in rows if row.container and row.parent_id}
    starts = {row.id: f"{row.id}:start" if row.id in inner else row.id for row in rows}
    edges = [(need, starts[row.id]) for row in rows for need in row.dependencies or ()]
    for row in rows:
        if row.parent_id in inner:
            edges += [(starts[row.parent_id], starts[row.id]), (row.id, row.parent_id)]
    return edges


def _layers(nodes: tuple[str, ...], edges: tuple[Edge, ...]) -> dict[str, int]:
    needs: dict[str, list[str]] = {node: [] for node in nodes}
    for need, node in edges:
        needs.setdefault(node, []).append(need)
    layers: dict[str, int] = {}
    for node in TopologicalSorter(needs).static_order():
        layers[node] = 1 + max((layers[need] for need in needs.get(node, ())), default=-1)
    return layers


@lru_cache(maxsize=16)
def place(nodes: tuple[str, ...], edges: tuple[Edge, ...]) -> Places:
    """Each node's column and row. The bends of an edge from t1 to t5 are the nodes "t1>t5@1", "t1>t5@2" and so on."""
    real = _layers(nodes, edges)
    if not real:
        return {}
    layers = dict(real)
    if len(edges) > _MOST_EDGES or sum(real[to] - real[need] - 1 for need, to in edges) > _MOST_BENDS:
        guiding = [(need, to) for need, to in edges if real[to] - real[need] == 1]
        if len(guiding) > _MOST_EDGES:
            guiding = list({to: (need, to) for need, to in guiding}.values())
    else:
        guiding = []
        for need, to in edges:
            bends = {f"{need}>{to}@{step}": real[need] + step for step in range(1, real[to] - real[need])}
            layers |= bends
            guiding += pairwise([need, *bends, to])
    graph = LayeredGraph(layers, guiding)
    graph.untangle()
    if max(map(len, graph.layers)) <= _TALLEST:
        rows = graph.rows()
        if max(rows.values()) - min(rows.values()) < _TALLEST:
            return {node: (layer, round(rows[node], 2)) for node, layer in layers.items()}
    return _fold([[node for node in layer if node in real] for layer in graph.layers])


def _fold(layers: list[list[str]]) -> Places:
    """Keep each layer's order, close its gaps, and wrap it if it is very tall."""
    tallest = max(_TALLEST, math.ceil(math.sqrt(2.5 * sum(map(len, layers)))))
    places, column = {}, 0.0
    for layer in layers:
        columns = math.ceil(len(layer) / tallest)
        height = math.ceil(len(layer) / columns)
        for index, node in enumerate(layer):
            places[node] = (column + index % columns * 0.85, index // columns - height / 2)
        column += (columns - 1) * 0.85 + 1.3
    return places
