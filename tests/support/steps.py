"""Runs a job's steps in the test's own process, with real connections but no scheduler."""

import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from graphlib import TopologicalSorter
from pkgutil import resolve_name

import msgspec

from tidemill.connectors.workspace import Workspace
from tidemill.home import Home
from tidemill.spec.files import ProjectFiles
from tidemill.spec.steps import step_kinds
from tidemill.steps.context import Context
from tidemill.steps.order import Result, WorkOrder


def read_project(folder):
    files = ProjectFiles(folder)
    with files.explaining():
        return files.parse().resolve()


@dataclass
class Ran:
    id: int
    results: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    rows: int = 0

    def log(self, level, text):
        self.lines.append(f"{level} {text}")

    def progress(self, text, rows, fraction):
        pass


class Mill:
    def __init__(self, folder):
        self.folder = folder
        self._ids = itertools.count(1)
        self._job_ids = {}
        Home(folder).create()

    def define(self, text):
        (self.folder / "tidemill.yaml").write_text(text)
        self.project = project = read_project(self.folder)
        self.workspace = Workspace(
            id=1,
            name=project.workspace.name,
            revision=next(self._ids),
            timezone=project.workspace.timezone,
            project=str(self.folder),
            connection_data={name: c.model_dump(mode="json") for name, c in project.connections.items()},
            model_data={name: model.model_dump(mode="json") for name, model in project.models.items()},
            secrets=[secret for c in project.connections.values() for secret in c.secrets()],
        )

    def job_id(self, job):
        return self._job_ids.setdefault(job, len(self._job_ids) + 1)

    def run(self, job, *, only=None, again=None, **order):
        """Runs the steps in order and lets the first error through. `again` continues an earlier run."""
        ran = again or Ran(next(self._ids))
        steps = self.project.steps[job]
        slot = order.pop("slot", datetime.now(UTC))
        defaults = {
            "job_id": self.job_id(job),
            "job": job,
            "run": ran.id,
            "trigger": "manual",
            "attempt": 2 if again else 1,
            "timezone": self.workspace.timezone,
            "slot": slot,
            "interval_start": slot - timedelta(days=1),
            "interval_end": slot,
        }
        for name in TopologicalSorter({name: step.needs for name, step in steps.items()}).static_order():
            if only is None or name in only:
                inputs = {need: ran.results[need].output for need in steps[name].needs}
                place = {"step": name, "position": list(steps).index(name), "inputs": inputs}
                ran.results[name] = self._step(steps[name], ran, defaults | place | order)
        return ran

    def _step(self, step, ran, order):
        if step.skip:
            return Result(skipped=step.skip)
        # Through JSON and back, as when the scheduler stores them.
        definition = step.model_dump(mode="json", exclude_unset=True)
        context = Context(WorkOrder(kind=step.kind, definition=definition, **order), self.workspace, ran)
        with context.resources:
            result = resolve_name(step.runner)(step_kinds[step.kind].model_validate(definition), context)
        ran.warnings += context.warnings
        ran.rows += (result.rows or 0) if step.counts_rows else 0
        return msgspec.json.decode(msgspec.json.encode(result), type=Result)

    def sql(self, sql):
        warehouse = self.workspace.warehouse()
        try:
            return warehouse.read(sql).read_all().to_pylist()
        finally:
            warehouse.close()
