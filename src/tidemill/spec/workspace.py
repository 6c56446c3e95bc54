"""A workspace's own settings."""

from datetime import timedelta

from pydantic import Field, field_validator

from tidemill.core.errors import BadInput
from tidemill.spec.base import Definition, Duration, Name, Several, Timezone
from tidemill.spec.connections.apis import WebAddress
from tidemill.spec.recipients import AlertRecipient
from tidemill.spec.retention import DEFAULT_HISTORY

GRIDS = (2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60)


class Budget(Definition):
    run_time: Duration = Field(gt=timedelta(0), description="For each calendar month")


class Settings(Definition):
    name: Name = "main"
    timezone: Timezone = "UTC"
    grid: Duration | None = Field(None, description="Every start falls on a multiple of this")
    budget: Budget | None = None
    alerts: Several[AlertRecipient] = Field(default_factory=list, description="Who hears when something is wrong")
    failure_alerts: bool = Field(True, description="Whether they hear of each failing job, and of its recovery")
    heartbeat: WebAddress | None = Field(None, description="Asked for every minute while the scheduler is healthy")
    child_runs: bool = Field(False, description="Whether its monitor also shows the runs of the workspaces under it")
    history: Duration = Field(DEFAULT_HISTORY, ge=timedelta(days=1), description="How long runs and logs are kept")

    @field_validator("grid")
    @classmethod
    def _divides_an_hour(cls, grid: timedelta | None) -> timedelta | None:
        if grid is not None and grid.total_seconds() / 60 not in GRIDS:
            raise BadInput(f"A grid must divide an hour evenly. Use {', '.join(f'{m}m' for m in GRIDS)}.")
        return grid
