"""How a model's cache stands, from the records that the warehouse keeps."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from tidemill.actions.actor import Actor
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.lineage import Catalog, qualified, unqualified
from tidemill.store.models import Role, Workspace
from tidemill.store.runtime import runtime_of
lazy from tidemill.warehouse.base import SqlWarehouse
lazy from tidemill.warehouse.protocol import Table


@dataclass
class CacheState:
    built: datetime
    built_in_full: datetime
    # The tables that it reads which have been written since.
    behind: list[str]


def cache_states(actor: Actor, workspace: Workspace, connection: str = WAREHOUSE) -> dict[str, CacheState]:
    """By model, for the caches on that connection which have been built."""
    actor.require(Role.MEMBER if connection == WAREHOUSE else Role.ADMIN, workspace, f"look at {connection}")
    runtime = runtime_of(workspace)
    caches = {name: m.cache for name, m in runtime.models.items() if m.cache and m.cache.connection == connection}
    if not caches:
        return {}
    with runtime.masking(), closing(runtime.warehouse(connection)) as warehouse:
        records = warehouse.records() if isinstance(warehouse, SqlWarehouse) else {}
    catalog, states = Catalog(runtime.models), {}
    written = {qualified(table, connection): record.written for table, record in records.items()}
    # A cache that is kept in another schema is read by its model's name.
    written |= {
        qualified(name, connection): written.get(qualified(cache.table(name), connection))
        for name, cache in caches.items()
    }
    for name, cache in caches.items():
        if (record := records.get(cache.table(name))) and record.build and (built := record.written):
            inputs = sorted(catalog.expand(runtime.models[name].reads, name))
            behind = [unqualified(table) for table in inputs if (written.get(table) or built) > built]
            states[name] = CacheState(built, record.build.full_at, behind)
    return states


def last_built(actor: Actor, workspace: Workspace, name: str) -> datetime | None:
    """When a model's cache was last written."""
    actor.require(Role.MEMBER, workspace, "see a cache")
    runtime = runtime_of(workspace)
    if (cache := runtime.models[name].cache) is None:
        return None
    with runtime.masking(), closing(runtime.warehouse(cache.connection)) as warehouse:
        return warehouse.last_written(Table.named(cache.table(name)))
