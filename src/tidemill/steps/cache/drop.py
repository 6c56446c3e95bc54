"""Removes a cache that its model no longer has."""

from tidemill.core.errors import Conflict
from tidemill.spec.cache import DropCacheStep
from tidemill.steps.cache.build import session
from tidemill.steps.context import Context
from tidemill.steps.order import Result
from tidemill.warehouse.protocol import Table


def run(step: DropCacheStep, context: Context) -> Result:
    # A session brings the connection in line with the models, but does not wait for a build that is under way.
    warehouse = session(context, step.connection)
    if step.table:
        with warehouse.transaction(Table.named(step.table)):
            pass
        warehouse.views.settle()
        if (record := warehouse.records([step.table]).get(step.table)) and record.build:
            raise Conflict(f"{step.table} could not be dropped. Drop the views that read it, and try again.")
    return Result(detail=f"{step.model} has no cache now" if step.table else f"{step.model} had no cache")
