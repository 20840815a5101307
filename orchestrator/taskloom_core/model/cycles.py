"""Finds cycles in any graph, which is given as a function from a node to the nodes that it needs."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def _search(
    starts: Iterable[Node], needs: Callable[[Node], Iterable[Node]]
) -> Iterator[tuple[dict[Node, Iterator[Node]], Node]]:
    """Goes depth first. Whenever the last node of its path needs an earlier one, it yields the path and that node.

    The search goes on from the end of the path, which the caller may have shortened.
    """
    finished: set[Node] = set()
    for start in starts:
        path = {} if start in finished else {start: iter(needs(start))}
        while path:
            for needed in next(reversed(path.values())):
                if needed in path:
                    yield path, needed
                    break
                if needed not in finished:
                    path[needed] = iter(needs(needed))
                    break
            else:
                finished.add(path.popitem()[0])


def first(starts: Iterable[Node], needs: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """A cycle that can be reached from `starts`, or nothing. Each node needs the next, and the last needs the first."""
    for path, needed in _search(starts, needs):
        nodes = list(path)
        return nodes[nodes.index(needed) :]
    return []


def edges_to_drop(
    starts: Iterable[Node], needs: Callable[[Node], Iterable[Node]], can_drop: Callable[[Node, Node], bool]
) -> Iterator[tuple[Node, Node]]:
    """For each cycle, the last of its edges that can be dropped, as a node and what it needs.

    Every cycle must have such an edge, and the caller must remove it from the graph before asking for the next.
    """
    for path, needed in _search(starts, needs):
        while not can_drop(node := next(reversed(path)), needed):
            needed = path.popitem()[0]
        yield node, needed
