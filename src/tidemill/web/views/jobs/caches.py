"""Whether a model has a cache, for someone who is about to schedule one."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from tidemill.actions.caches import last_built
from tidemill.core.errors import TidemillError
from tidemill.spec.models import Cache, Model
from tidemill.web.views.jobs.work import try_query
from tidemill.web.visit import Visit


@dataclass
class CacheStanding:
    cache: Cache | None
    columns: list[str] = field(default_factory=list)
    built: datetime | None = None


def cache_standing(visit: Visit, name: str, model: Model) -> CacheStanding:
    """A model whose inputs are not there yet has no columns to suggest, and can still be given a cache."""
    standing = CacheStanding(model.cache)
    if visit.can_change:
        standing.columns = try_query(
            visit, f"select * from (\n{model.sql.rstrip().rstrip(';')}\n) m limit 0", model.connection
        ).columns
    with suppress(TidemillError):
        standing.built = last_built(visit.actor, visit.workspace, name)
    return standing
