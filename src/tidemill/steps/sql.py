"""A step that runs a user's SQL."""

from tidemill.spec.steps import SqlStep
from tidemill.steps.context import Context
from tidemill.steps.order import Result


def run(step: SqlStep, context: Context) -> Result:
    rows = context.warehouse(step.connection).script(step.sql, context.parameters)
    context.log("Done." if rows is None else f"Changed {rows:,} row{'' if rows == 1 else 's'}.")
    return Result(rows=rows)
