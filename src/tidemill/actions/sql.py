"""SQL that people type."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from tidemill.actions.actor import Actor
from tidemill.store.models import Role, Workspace
from tidemill.store.runtime import runtime_of

if TYPE_CHECKING:
    import pyarrow as pa

READ_LIMIT = timedelta(minutes=10)


@contextmanager
def read_sql(actor: Actor, workspace: Workspace, sql: str) -> Iterator["pa.RecordBatchReader"]:
    actor.require(Role.MEMBER, workspace, "query the warehouse")
    with closing(runtime_of(workspace).warehouse()) as warehouse:
        warehouse.limit_reads(READ_LIMIT)
        yield warehouse.read(sql)
