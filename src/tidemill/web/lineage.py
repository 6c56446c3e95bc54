"""What a model stands on and what stands on it, laid out from left to right."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tidemill.core.graph import reach, reverse
from tidemill.spec.lineage import Catalog
from tidemill.spec.models import Model
from tidemill.store.queries.glances import Glance
from tidemill.web.layout import HEIGHT, WIDTH, lay_out

MOST_NODES = 150


class Node(NamedTuple):
    # A job that reads is apart from one that writes, so that the graph has no cycle.
    kind: Literal["model", "table", "writer", "reader"]
    name: str


@dataclass
class Drawing:
    places: dict[Node, tuple[int, int]]
    edges: list[str]
    # Only the nearest are drawn.
    cut: bool
    node: tuple[int, int] = WIDTH, HEIGHT


def graph_of(models: Mapping[str, Model], jobs: Mapping[str, Glance]) -> dict[Node, list[Node]]:
    """For each, what it needs."""
    catalog, graph = Catalog(models), dict[Node, list[Node]]()
    for name, model in models.items():
        named = {table: catalog.named(table, name) for table in model.reads}
        needs = [Node("model", other) if other else Node("table", table) for table, other in named.items()]
        graph[Node("model", name)] = needs
        graph |= {need: [] for need in needs if need.kind == "table"}
    by_table = catalog.live | catalog.cached
    for name, job in jobs.items():
        outline = job.sketch.outline
        for table in outline.writes:
            if Node("table", table) in graph:
                graph[Node("table", table)].append(Node("writer", name))
                graph[Node("writer", name)] = []
        if not outline.models and outline.type != "sync":
            # `reads` passes over the models that have no cache.
            mentioned = re.findall(r"[\w-]++\.[\w-]+", outline.sql.lower().replace('"', ""))
            read = {by_table[table] for table in (*outline.reads, *mentioned) if table in by_table}
            graph[Node("reader", name)] = [Node("model", each) for each in sorted(read)]
    return graph


def readers_of(graph: dict[Node, list[Node]], model: str) -> list[Node]:
    return [node for node, needs in graph.items() if Node("model", model) in needs]


def draw(graph: dict[Node, list[Node]], model: str) -> Drawing:
    centre, needed_by = Node("model", model), reverse(graph)
    related = reach(graph, [centre]) | reach(needed_by, [centre])
    shown = [centre]
    for node in shown:
        near = dict.fromkeys(each for each in (*graph[node], *needed_by[node]) if each in related)
        shown += [each for each in near if each not in shown][: MOST_NODES - len(shown)]
    nodes = {" ".join(node): node for node in shown}
    layout = lay_out({key: [" ".join(need) for need in graph[node] if need in shown] for key, node in nodes.items()})
    places = {nodes[key]: place for key, place in layout.places.items()}
    return Drawing(places, list(layout.links.values()), len(shown) < len(related))
