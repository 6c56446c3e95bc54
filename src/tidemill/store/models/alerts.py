"""The outbox of alerts."""

from django.db import models

from tidemill.store.models.definitions import Workspace


class Alert(models.Model):
    """One alert for one recipient. It is stored with the change that caused it, and sent later."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="alerts")
    kind = models.TextField()
    # The job or table; empty for the workspace itself.
    about = models.TextField()
    # By the workspace's calendar. Part of the key, which is what keeps an alert to once a day.
    day = models.DateField()
    via = models.TextField()
    address = models.TextField()

    raised = models.DateTimeField()
    run = models.BigIntegerField(null=True)
    subject = models.TextField()
    text = models.TextField()

    # Null once it is sent or given up.
    next_try = models.DateTimeField(null=True)
    tries = models.IntegerField(default=0)
    sent = models.DateTimeField(null=True)
    error = models.TextField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "kind", "about", "day", "via", "address"], name="once_a_day")
        ]
        indexes = [models.Index(fields=["next_try"], condition=models.Q(next_try__isnull=False), name="alerts_to_send")]
