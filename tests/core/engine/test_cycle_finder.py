import random
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from taskloom_core.model import cycles


def has_cycle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False


def test_a_cycle_is_found_exactly_when_there_is_one_and_dropping_edges_ends_them_all():
    for seed in range(300):
        chance = random.Random(seed)
        graph = {node: chance.sample(range(8), chance.choice([0, 0, 1, 2])) for node in range(8)}
        cycle = cycles.first(graph, graph.get)
        assert bool(cycle) == has_cycle(graph)
        assert all(needed in graph[node] for node, needed in pairwise(cycle + cycle[:1]))

        for node, needed in cycles.edges_to_drop(graph, lambda node, graph=graph: [*graph[node]], int.__le__):
            assert cycle
            assert node <= needed
            graph[node].remove(needed)
        assert not has_cycle(graph)


def test_a_cycle_longer_than_pythons_stack_is_found():
    assert len(cycles.first([0], lambda node: [(node + 1) % 20_000])) == 20_000
