import random
from itertools import combinations

import pytest

from taskloom.web.layout import place


def placed(parents):
    """Task i depends on parents[i]. Tasks are given in a shuffled order, which must not matter."""
    edges = [(f"t{need}", f"t{i}") for i, needs in enumerate(parents) for need in needs]
    nodes = [f"t{i}" for i in range(len(parents))]
    for given in (edges, nodes):
        random.Random(1).shuffle(given)
    return place(tuple(nodes), tuple(edges)), edges


@pytest.mark.parametrize(("size", "most_needs"), [(0, 0), (5, 0), (20, 3), (100, 0), (300, 4)])
def test_edges_run_rightwards_and_no_two_tasks_overlap(size, most_needs):
    chance = random.Random(size)
    places, edges = placed([chance.sample(range(i), min(i, chance.randint(0, most_needs))) for i in range(size)])
    assert all(places[need][0] < places[task][0] for need, task in edges)
    tasks = [places[f"t{i}"] for i in range(size)]
    assert all(abs(a[0] - b[0]) > 0.8 or abs(a[1] - b[1]) > 0.9 for a, b in combinations(tasks, 2))


@pytest.mark.parametrize(
    "parents",
    [
        pytest.param([[(i - 1) // 2] if i else [] for i in range(31)], id="tree"),
        pytest.param([[], [], [], [], [0, 1], [1, 2], [2, 3], [4, 5], [5, 6], [7, 8]], id="pyramid"),
        pytest.param([[], [], [0], [0], [1], [1], [2, 3], [4, 5]], id="two diamonds"),
    ],
)
def test_simple_shapes_have_no_crossings(parents):
    places, edges = placed(parents)
    lines = [(*places[need], places[task][1]) for need, task in edges]
    assert [(a, b) for a, b in combinations(lines, 2) if a[0] == b[0] and (a[1] - b[1]) * (a[2] - b[2]) < 0] == []


def test_a_fork_and_its_join_are_centred_and_a_long_edge_passes_between_tasks():
    places, _ = placed([[], [0], [0], [0, 1, 2]])
    top, middle, bottom = sorted(places[node][1] for node in ("t1", "t2", "t0>t3@1"))
    assert (top + 1, bottom - 1, places["t0"][1], places["t3"][1]) == pytest.approx([middle] * 4, abs=0.02)
