"""Alerts, and how their sending stands."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from django.utils import timezone

from tidemill.store.models import Workspace


@dataclass
class AlertInfo:
    raised: datetime
    kind: str
    about: str
    run: int | None
    subject: str
    to: str
    status: Literal["pending", "sent", "failed"]
    sent: datetime | None
    # Of its last try.
    error: str | None


def list_alerts(workspace: Workspace, about: str | None = None, limit: int = 50) -> list[AlertInfo]:
    alerts = workspace.alerts.filter(about=about) if about else workspace.alerts.all()
    return [
        AlertInfo(
            raised=alert.raised,
            kind=alert.kind,
            about=alert.about,
            run=alert.run,
            subject=alert.subject,
            to=alert.address or alert.via,
            status="sent" if alert.sent else "pending" if alert.next_try else "failed",
            sent=alert.sent,
            error=alert.error,
        )
        for alert in alerts.order_by("-id")[:limit]
    ]


def alert_trouble(workspace: Workspace) -> str | None:
    """Why alerts are not getting out, if recent ones are not."""
    if not workspace.definition.get("alerts"):
        return None
    since = timezone.now() - timedelta(days=2)
    latest = {alert.to: alert for alert in reversed(list_alerts(workspace)) if alert.sent or alert.error}
    return next((alert.error for alert in latest.values() if not alert.sent and alert.raised > since), None)
