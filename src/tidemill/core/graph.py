"""Order and reach in graphs of steps, jobs and models. A graph maps each name to the names it needs."""

from collections.abc import Hashable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from heapq import heapify, heappop, heappush

from tidemill.core.errors import BadInput


class Cycle(BadInput):
    def __init__(self, names: list[str]) -> None:
        super().__init__(f"These wait for each other in a circle: {' → '.join(names)}. Remove one of the links.")
        self.names = names


def logical_order[T: Hashable](graph: Mapping[T, Iterable[T]]) -> list[T]:
    """Each name after all that it needs, and otherwise as written. Needs outside the graph are ignored."""
    names = list(graph)
    position = {name: index for index, name in enumerate(names)}
    sorter = TopologicalSorter({name: [need for need in graph[name] if need in position] for name in names})
    try:
        sorter.prepare()
    except CycleError as error:
        raise Cycle([str(name) for name in error.args[1]]) from None
    ready = [position[name] for name in sorter.get_ready()]
    heapify(ready)
    order = []
    while ready:
        order.append(name := names[heappop(ready)])
        sorter.done(name)
        for freed in sorter.get_ready():
            heappush(ready, position[freed])
    return order


def reach[T: Hashable](graph: Mapping[T, Iterable[T]], starts: Iterable[T]) -> set[T]:
    """The starts, and all that can be reached from them."""
    found = set(starts)
    frontier = list(found)
    while frontier:
        for name in graph.get(frontier.pop(), ()):
            if name not in found:
                found.add(name)
                frontier.append(name)
    return found


def reverse[T: Hashable](graph: Mapping[T, Iterable[T]]) -> dict[T, list[T]]:
    """For each name, those that need it."""
    needed_by: dict[T, list[T]] = {name: [] for name in graph}
    for name, needs in graph.items():
        for need in needs:
            needed_by.setdefault(need, []).append(name)
    return needed_by
