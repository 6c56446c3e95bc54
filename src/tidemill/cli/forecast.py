"""Commands that look ahead."""

from datetime import datetime

from tidemill.cli.app import AsJson, JobName, app, enter
from tidemill.cli.output import local, print_json, print_table, say
lazy from tidemill.store.forecast.answers import impact_of
lazy from tidemill.store.forecast.outlook import forecasts
lazy from tidemill.store.hosts import find_server
lazy from tidemill.store.queries.jobs import find_job


@app.command()
def forecast(as_json: AsJson = False) -> None:
    """Say when each delivery will arrive, and which are at risk."""
    _, workspace = enter()
    found, zone = forecasts(workspace, patience=None), workspace.limits.timezone
    if as_json:
        return print_json(found)
    if not found:
        return say("There is nothing to forecast. Add a delivery, or give a job a `due`.")

    def beside(instant: datetime | None, expected: datetime) -> str:
        """Without the day, if that is the same."""
        return local(instant, zone).removeprefix(local(expected, zone)[:-8])

    rows = (
        [
            each.job,
            local(each.expected, zone) or "No estimate",
            each.expected and f"{beside(each.earliest, each.expected)} to {beside(each.latest, each.expected)}",
            local(each.due, zone),
            "at risk" if each.at_risk else "on time" if each.due and each.expected else "",
            each.reason + (f" Retry by {local(each.retry_by, zone)} to make it." if each.retry_by else ""),
        ]
        for each in found
    )
    print_table(["Job", f"Expected ({zone})", "Likely range", "Due", "Status", "Note"], rows)
    if not find_server():
        say("This supposes that `tidemill up` is running, and it is not.", aside=True, colour="yellow")
    return None


@app.command()
def impact(job: JobName, as_json: AsJson = False) -> None:
    """List what goes stale or comes late while a job fails or is paused."""
    _, workspace = enter()
    found = impact_of(workspace, find_job(workspace, job).name)
    if as_json:
        print_json(found)
    else:
        say("\n".join(found.lines) or "Nothing depends on it.")
