"""From steps to the outline of their job."""

import re
from collections.abc import Mapping

from tidemill.core.outline import JobType, Outline
from tidemill.spec.cache import CacheStep, DropCacheStep
from tidemill.spec.deliver import RenderStep
from tidemill.spec.index import IndexStep
from tidemill.spec.lineage import Catalog, unqualified
from tidemill.spec.models import Model
from tidemill.spec.steps import SqlStep, Step
from tidemill.spec.sync import EnrichStep, FetchStep

MAX_PREVIEW = 4000
TYPES: dict[str, JobType] = {"sync": "sync", "index": "index", "deliver": "delivery"}


class Outliner:
    def __init__(self, models: Mapping[str, Model]) -> None:
        catalog = Catalog(models)
        self._models = models
        self._named = {unqualified(table): name for table, name in (catalog.live | catalog.cached).items()}

    def outline(self, steps: Mapping[str, Step], work: str = "steps") -> Outline:
        """`work` is the key that says what the job does."""
        texts = {name: text.strip() for name, step in steps.items() if (text := self._sql(step))}
        sql = "\n\n".join(f"-- {name}\n{text}" if len(texts) > 1 else text for name, text in texts.items())
        reads = {table.lower() for step in steps.values() for table in step.reads}
        writes = {table.lower() for step in steps.values() for table in step.writes}
        built = {step.model for step in steps.values() if isinstance(step, CacheStep | DropCacheStep)}
        # `reads` passes over the models that have no cache.
        tables = [*map(unqualified, reads | writes), *re.findall(r"[\w-]++\.[\w-]+", sql.lower().replace('"', ""))]
        models = built or {self._named[table] for table in tables if table in self._named}
        return Outline(
            type=TYPES.get(work) or _type(list(steps.values())),
            graphs=sorted({model.partition(".")[0] for model in models}),
            connections=sorted({name for step in steps.values() for name in step.connections}),
            models=sorted(built),
            reads=sorted(reads),
            writes=sorted(writes),
            sql=preview(sql),
        )

    def _sql(self, step: Step) -> str | None:
        match step:
            case SqlStep():
                return step.sql
            case CacheStep():
                return self._models[step.model].sql
            case IndexStep():
                return step.index.query
            case RenderStep():
                return ";\n".join(step.report.sections.values())
            case FetchStep():
                query = getattr(step.table, "query", None)
                return query if isinstance(query, str) else None
            case EnrichStep():
                return step.table.enrich
        return None


def preview(sql: str) -> str:
    return sql if len(sql) <= MAX_PREVIEW else sql[:MAX_PREVIEW] + "…"


def _type(steps: list[Step]) -> JobType:
    if all(isinstance(step, CacheStep | DropCacheStep) for step in steps):
        return "incremental cache" if any(isinstance(s, CacheStep) and s.incremental for s in steps) else "cache"
    return "custom SQL" if len(steps) == 1 and isinstance(steps[0], SqlStep) else "workflow"
