"""What has run. Actions make pending runs; from then on only the leading scheduler writes these."""

from datetime import datetime

from django.db import models

from tidemill.core.states import Status
from tidemill.store.models.definitions import Job, JobVersion, Workspace

# Failed, and not acknowledged since it last did.
TO_REVIEW = models.Q(status="failed") & (models.Q(acknowledged=None) | models.Q(acknowledged__lt=models.F("ended")))
ENDED = models.Q(ended__isnull=False)


class Run(models.Model):
    """`core.records.Run` says what the fields mean."""

    # From a `Counter`, since the scheduler names a run before it stores it.
    id = models.BigIntegerField(primary_key=True)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="runs", db_index=False)
    job = models.ForeignKey(Job, models.CASCADE, related_name="runs", db_index=False)
    version = models.ForeignKey(JobVersion, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    trigger = models.TextField()
    requested = models.DateTimeField()
    requested_by = models.ForeignKey("User", models.SET_NULL, null=True, related_name="+", db_index=False)
    after = models.TextField(default="")
    slot = models.DateTimeField(null=True)
    interval_start = models.DateTimeField()
    interval_end = models.DateTimeField()
    open = models.BooleanField(default=True)
    sets_off = models.BooleanField(default=True)
    arguments = models.JSONField(default=dict)

    status = models.TextField(default=Status.PENDING)
    started = models.DateTimeField(null=True)
    ended = models.DateTimeField(null=True)
    reason = models.TextField(default="")
    stalled = models.BooleanField(default=False)
    error = models.TextField(null=True)
    cause = models.TextField(null=True)
    rows = models.BigIntegerField(null=True)
    warnings = models.JSONField(default=list)
    as_of = models.JSONField(default=dict)
    retried = models.DateTimeField(null=True)
    stopping = models.TextField(null=True)
    # The end of the failure that someone has seen. The scheduler never writes it.
    acknowledged = models.DateTimeField(null=True)
    # The run that has taken its place in the lists. Nor does the scheduler write this.
    refetched_by = models.BigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["workspace", "id"], name="runs_of_workspace"),
            models.Index(fields=["job", "id"], name="runs_of_job"),
            models.Index(fields=["job", "ended"], condition=models.Q(ended=None), name="runs_not_ended"),
            # For the pages. Each is partial, so that a run enters it at most once rather than at every change.
            models.Index(
                fields=["workspace", "ended", "status", "job", "started"], condition=ENDED, name="runs_by_end"
            ),
            models.Index(
                fields=["job", "status", "id"], condition=ENDED & models.Q(refetched_by=None), name="runs_by_outcome"
            ),
            models.Index(fields=["workspace", "id", "job"], condition=TO_REVIEW, name="runs_to_review"),
            models.Index(
                fields=["requested_by", "id"], condition=models.Q(requested_by__isnull=False), name="runs_of_user"
            ),
            models.Index(
                fields=["refetched_by"], condition=models.Q(refetched_by__isnull=False), name="runs_refetched"
            ),
        ]

    @property
    def timed_from(self) -> datetime | None:
        """A duration leaves out the time for which a failure lay waiting for its retry by hand."""
        return self.retried or self.started


class Step(models.Model):
    """`core.records.Step` says what the fields mean. A step that is still as planned has no row."""

    pk = models.CompositePrimaryKey("run_id", "position")
    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    position = models.IntegerField()
    name = models.TextField()
    status = models.TextField()
    started = models.DateTimeField(null=True)
    ended = models.DateTimeField(null=True)
    attempts = models.JSONField()
    first_attempt = models.IntegerField()
    reason = models.TextField()
    error = models.TextField(null=True)
    cause = models.TextField(null=True)
    rows = models.BigIntegerField(null=True)
    detail = models.TextField()
    fraction = models.FloatField(null=True)
    warnings = models.JSONField()
    output = models.JSONField()
    not_before = models.DateTimeField(null=True)
    polling = models.BooleanField()


class Slot(models.Model):
    """Its key is what keeps a slot from firing twice, so it outlives its run."""

    pk = models.CompositePrimaryKey("job_id", "instant")
    job = models.ForeignKey(Job, models.CASCADE, related_name="slots", db_index=False)
    instant = models.DateTimeField()
    # Slots that were passed over together share a row.
    last = models.DateTimeField()
    count = models.IntegerField()
    run = models.BigIntegerField()


class Extract(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="extracts")
    job = models.ForeignKey(Job, models.CASCADE, related_name="extracts", db_index=False)
    # Of the step that made it.
    position = models.IntegerField()
    table = models.TextField()
    day = models.DateField(null=True)
    rows = models.BigIntegerField()
    bytes = models.BigIntegerField()
    path = models.TextField()
    # The run whose data has replaced this.
    overwritten_by = models.BigIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["job", "table", "run"], name="extracts_of_table")]


class Usage(models.Model):
    """Run time against the budget. It goes by the job's name, so deleting a job gives none back."""

    pk = models.CompositePrimaryKey("workspace_id", "month", "job")
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="usage", db_index=False)
    month = models.DateField()
    job = models.TextField()
    seconds = models.FloatField()
