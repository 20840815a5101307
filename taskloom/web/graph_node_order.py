"""Orders and spaces the nodes within each layer of a drawing, so that few edges cross and most are straight.

This is the barycentre method of Sugiyama, Tagawa and Toda. Every edge must join a layer to the next one.
"""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Iterable, Mapping

Neighbours = Mapping[str, list[str]]

_MOST_SWEEPS = 12
_MOST_VISITS = 150_000  # of nodes and edges, so that a large graph gets fewer sweeps


class LayeredGraph:
    def __init__(self, layer_of: Mapping[str, int], edges: list[tuple[str, str]]) -> None:
        self._before: dict[str, list[str]] = {node: [] for node in layer_of}
        self._after: dict[str, list[str]] = {node: [] for node in layer_of}
        for need, node in edges:
            self._before[node].append(need)
            self._after[need].append(node)
        self._sweeps = max(2, min(_MOST_SWEEPS, _MOST_VISITS // (len(layer_of) + len(edges))))
        members = defaultdict(list)
        for node in self._depth_first(layer_of):
            members[layer_of[node]].append(node)
        self.layers = [layer for _, layer in sorted(members.items())]

    def _depth_first(self, nodes: Iterable[str]) -> Iterable[str]:
        """A first order in which trees have no crossings, and unconnected parts stay apart."""
        seen: dict[str, None] = {}
        stack = [*nodes][::-1]
        while stack:
            if (node := stack.pop()) not in seen:
                seen[node] = None
                stack += self._before[node][::-1] + self._after[node][::-1]
        return seen

    def _direction(self, sweep: int) -> tuple[list[list[str]], Neighbours]:
        """Sweeps go right and left in turn. Each layer follows its neighbours in the layer just passed."""
        return (self.layers[::-1], self._after) if sweep % 2 else (self.layers, self._before)

    def _positions(self) -> dict[str, float]:
        return {node: index for layer in self.layers for index, node in enumerate(layer)}

    def _crossings(self, positions: Mapping[str, float]) -> int:
        count = 0
        for layer in self.layers:
            starts: list[float] = []
            for node in layer:
                for start in sorted(map(positions.__getitem__, self._before[node])):
                    count += len(starts) - bisect(starts, start)
                    insort(starts, start)
        return count

    def untangle(self) -> None:
        """Sort each layer by where its nodes' neighbours are, and keep the order with the fewest crossings."""
        positions = self._positions()
        fewest, best = self._crossings(positions), [*map(list, self.layers)]
        for sweep in range(self._sweeps):
            if not fewest:
                break
            layers, neighbours = self._direction(sweep)
            for layer in layers:
                # A node with no neighbours on that side keeps its place.
                moving = [node for node in layer if neighbours[node]]
                moved = iter(sorted(moving, key=lambda node: _mean(neighbours[node], positions)))
                layer[:] = [next(moved) if neighbours[node] else node for node in layer]
                positions.update({node: index for index, node in enumerate(layer)})
            if (crossings := self._crossings(positions)) < fewest:
                fewest, best = crossings, [*map(list, self.layers)]
        self.layers = best

    def rows(self) -> dict[str, float]:
        """Each node's row: in its layer's order, at least 1 from the next, and near its neighbours' rows."""
        rows = self._positions()
        for sweep in range(3):
            layers, neighbours = self._direction(sweep)
            for layer in layers:
                wanted = [_mean(neighbours[node] or [node], rows) for node in layer]
                rows.update(zip(layer, _spread(wanted), strict=True))
        return rows


def _mean(nodes: list[str], positions: Mapping[str, float]) -> float:
    return sum(map(positions.__getitem__, nodes)) / len(nodes)


def _spread(wanted: list[float]) -> list[float]:
    """The nearest rows that rise by at least 1. Nodes that would overlap form a block, centred on what they want."""
    blocks: list[tuple[float, int]] = []  # each one's first row and size
    for top in wanted:
        size = 1
        while blocks and blocks[-1][0] + blocks[-1][1] > top:
            upper_top, upper_size = blocks.pop()
            top = (upper_top * upper_size + (top - upper_size) * size) / (upper_size + size)
            size += upper_size
        blocks.append((top, size))
    return [top + index for top, size in blocks for index in range(size)]
