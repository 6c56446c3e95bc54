"""Puts alerts in the outbox."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

from django.db import transaction

from tidemill.core.clock import month_of
from tidemill.core.records import Notice
from tidemill.spec.workspace import Settings
from tidemill.store.models import Alert, Workspace
from tidemill.store.wakeup import Activity

SUBJECTS = {"failed": "failed", "suspended": "is suspended", "recovered": "has recovered", "overrun": "is never idle"}


def raise_alert(
    workspace: Workspace,
    now: datetime,
    kind: str,
    about: str,
    subject: str,
    text: str,
    *,
    run: int | None = None,
    day: date | None = None,
) -> None:
    """Does nothing if the same kind was raised about the same thing on that day, by default today."""
    if not workspace.definition.get("alerts"):
        return
    shared = {"workspace": workspace, "kind": kind, "about": about, "raised": now, "next_try": now, "run": run}
    day = day or now.astimezone(ZoneInfo(workspace.limits.timezone)).date()
    alerts = [
        Alert(**shared, day=day, via=each.via, address=address, subject=f"[{workspace.name}] {subject}", text=text)
        for each in Settings.model_validate(workspace.definition).alerts
        for address in each.address or [""]
    ]
    Alert.objects.bulk_create(alerts, ignore_conflicts=True)
    transaction.on_commit(Activity.note)


def alert_on(notice: Notice, workspace: Workspace, now: datetime) -> None:
    job, run = notice.run.job.name, notice.run.id
    if notice.kind.startswith("budget"):
        subject = "The budget is spent" if notice.kind == "budget_spent" else "The budget is nearly spent"
        # Raising the budget and reaching it again is news; the same limit is not.
        month, limit = month_of(now, workspace.limits.timezone), str(workspace.limits.budget)
        return raise_alert(workspace, now, notice.kind, limit, subject, notice.text, day=month)
    if not workspace.definition.get("failure_alerts", True) and notice.kind in ("failed", "recovered"):
        return None
    return raise_alert(workspace, now, notice.kind, job, f"{job} {SUBJECTS[notice.kind]}", notice.text, run=run)
