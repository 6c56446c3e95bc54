"""What a version of a job is about, as people browse and filter by it."""

from dataclasses import dataclass, field
from typing import Literal

JobType = Literal["sync", "cache", "incremental cache", "custom SQL", "workflow", "index", "delivery"]
Facet = Literal["type", "graph", "connection", "model", "reads", "writes", "door"]


@dataclass(frozen=True, slots=True)
class Outline:
    type: JobType
    graphs: list[str] = field(default_factory=list)
    connections: list[str] = field(default_factory=list)
    # Those that it builds or checks.
    models: list[str] = field(default_factory=list)
    # Tables, as `spec.lineage` names them.
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    # Cut short if it is long.
    sql: str = ""
    # Only a model run has these.
    title: str = ""
    door: str = ""

    @property
    def tags(self) -> list[tuple[Facet, str]]:
        facets: dict[Facet, list[str]] = {
            "type": [self.type],
            "graph": self.graphs,
            "connection": self.connections,
            "model": self.models,
            "reads": self.reads,
            "writes": self.writes,
            "door": [self.door] if self.door else [],
        }
        return [(facet, value) for facet, values in facets.items() for value in values]
