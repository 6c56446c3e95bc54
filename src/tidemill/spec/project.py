"""All of a workspace's definitions, checked against each other."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from pydantic import Field, field_validator

from tidemill.core.errors import suggest
from tidemill.core.graph import Cycle, logical_order, reach
from tidemill.spec.base import Definition, Mistake, Name, within
from tidemill.spec.connections.base import WAREHOUSE, AnyConnection, Connection, Embedded
from tidemill.spec.job import Job
from tidemill.spec.models import Model, resolve_models
from tidemill.spec.scope import Scope
from tidemill.spec.steps import Step
from tidemill.spec.workspace import Settings


class ProjectFile(Definition):
    workspace: Settings = Field(default_factory=Settings)
    connections: dict[Name, AnyConnection] = Field(default_factory=dict)
    models: dict[str, Model] = Field(default_factory=dict)
    jobs: dict[Name, Job] = Field(default_factory=dict)

    @field_validator("connections", "models", "jobs", mode="before")
    @classmethod
    def _may_be_empty(cls, section: object) -> object:
        return {} if section is None else section

    def resolve(self) -> Project:
        connections: dict[str, Connection] = {WAREHOUSE: Embedded(), **self.connections}
        if "warehouse" not in connections[WAREHOUSE].connectors or connections[WAREHOUSE].kind == "spark":
            raise Mistake(
                "The connection named 'warehouse' holds the tables, so it must be a database such as postgres. "
                "Give this one another name.",
                *("connections", WAREHOUSE, "kind"),
            )
        for name, connection in connections.items():
            if name != WAREHOUSE and isinstance(connection, Embedded):
                problem = f"A workspace has one embedded warehouse, named '{WAREHOUSE}'. Use that, and remove this."
                raise Mistake(problem, "connections", name, "kind")
        with within("models"):
            models = resolve_models(self.models, connections)
        for index, recipient in enumerate(self.workspace.alerts):
            with within("workspace", "alerts", index):
                recipient.check(Scope("", "", connections, models))
        steps = {}
        for name, job in self.jobs.items():
            with within("jobs", name):
                for other in job.after:
                    if other not in self.jobs:
                        raise Mistake(f"No job is named '{other}'. {suggest(other, self.jobs)}", "after")
                steps[name] = job.expand(Scope(name, job.title or name, connections, models))
        try:
            logical_order({name: job.after for name, job in self.jobs.items()})
        except Cycle as cycle:
            raise Mistake(str(cycle), "jobs", cycle.names[0], "after") from None
        return Project(self.workspace, connections, models, self.jobs, steps)


@dataclass(frozen=True)
class Project:
    workspace: Settings
    connections: dict[str, Connection]
    models: dict[str, Model]
    jobs: dict[str, Job]
    steps: dict[str, dict[str, Step]]

    @cached_property
    def upstream(self) -> dict[str, list[str]]:
        """For each job, the jobs that it runs after and those that write what it reads. It has no cycles."""
        writers = defaultdict(list)
        for name, steps in self.steps.items():
            for table in {table.lower() for step in steps.values() for table in step.writes}:
                writers[table].append(name)
        upstream = {name: list(dict.fromkeys(job.after)) for name, job in self.jobs.items()}
        for name, steps in self.steps.items():
            for table in sorted({table.lower() for step in steps.values() for table in step.reads}):
                for writer in writers[table]:
                    # Two jobs may each read what the other writes; the first link found stands.
                    if writer not in upstream[name] and name not in reach(upstream, [writer]):
                        upstream[name].append(writer)
        return upstream
