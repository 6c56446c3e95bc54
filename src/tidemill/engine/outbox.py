"""Sends the stored alerts, and tries again those that did not get out."""

import logging
from datetime import timedelta

from django.db.models import Min
from django.utils import timezone

from tidemill.connectors.outboxes import Message
from tidemill.core.clock import backoff
from tidemill.core.errors import OutcomeUnknown, TidemillError, Unreachable
from tidemill.engine.duty import LONGEST_REST, Duty
from tidemill.store.forecast.answers import impact_of
from tidemill.store.hosts import public_url
from tidemill.store.models import Alert
from tidemill.store.runtime import runtime_of
from tidemill.store.vault import sign

log = logging.getLogger(__name__)

FIRST_WAIT, LONGEST_WAIT, GIVE_UP = timedelta(seconds=2), timedelta(minutes=15), timedelta(days=3)
# Longer than any send, so that a process which dies in one leaves it to another.
CLAIM = timedelta(minutes=10)


class Outbox(Duty):
    every = 1.0

    def perform(self) -> float:
        send_alerts()
        soonest = Alert.objects.filter(next_try__isnull=False).aggregate(at=Min("next_try"))["at"]
        return (soonest - timezone.now()).total_seconds() if soonest else LONGEST_REST


def send_alerts() -> None:
    silent: dict[tuple[int, str], Unreachable] = {}
    for alert in (
        Alert.objects.filter(next_try__lte=timezone.now()).select_related("workspace").order_by("next_try", "id")
    ):
        row, route = Alert.objects.filter(id=alert.id), (alert.workspace_id, alert.via)
        if not row.filter(next_try=alert.next_try).update(next_try=timezone.now() + CLAIM):
            continue
        try:
            if route in silent:  # waiting for it again would only delay the other routes
                raise silent[route]
            runtime_of(alert.workspace).connect(alert.via, "outbox").send(_message(alert), alert.address or None)
        except TidemillError as error:
            if isinstance(error, Unreachable):
                silent[route] = error
            now, why = timezone.now(), runtime_of(alert.workspace).mask(str(error))
            again = not isinstance(error, OutcomeUnknown) and now - alert.raised < GIVE_UP
            wait = backoff(FIRST_WAIT, alert.tries + 1, LONGEST_WAIT)
            row.update(next_try=now + wait if again else None, tries=alert.tries + 1, error=why)
            if why != alert.error:
                log.warning("The alert '%s' was not sent: %s", alert.subject, why)
        else:
            row.update(next_try=None, tries=alert.tries + 1, sent=timezone.now(), error=None)


def _message(alert: Alert) -> Message:
    link = f"{public_url()}/w/{alert.workspace.name}/{f'runs/{alert.run}' if alert.run else ''}"
    facts = {"type": "alert", "kind": alert.kind, "workspace": alert.workspace.name, "about": alert.about}
    impact = impact_of(alert.workspace, alert.about).lines if alert.kind in ("failed", "suspended") else []
    text = "\n".join([alert.text, *(["", "This holds up:", *impact] if impact else [])])
    return Message(
        id=sign(["alert", alert.id])[:32],
        subject=alert.subject,
        text=f"{text}\n\n{link}\n",
        data=facts | {"run": alert.run, "text": text, "link": link},
    )
