"""What users have defined."""

from functools import cached_property
from typing import Any

import msgspec
from django.db import models
from django.utils import timezone

from tidemill.core.outline import Outline
from tidemill.core.plan import Limits, Plan, Version
from tidemill.core.states import JobState


class Workspace(models.Model):
    name = models.TextField(unique=True)
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="children")
    # The one workspace that the project files describe, whatever they call it.
    from_files = models.BooleanField(default=False)
    definition = models.JSONField(default=dict)
    limits_data = models.JSONField(default=dict)
    revision = models.BigIntegerField(default=0)
    # Of the files last applied, so that unchanged ones need not be parsed again.
    fingerprint = models.TextField(default="")
    sql_files = models.JSONField(default=list)
    # On PostgreSQL, where hosts may hold different copies of the files: `spec.editions.Edition` of those last applied,
    # the digests of the ones before, and the hash of their code.
    edition = models.JSONField(null=True)
    superseded = models.JSONField(default=list)
    code = models.TextField(default="")
    # A digest of each definition as the files last had it, to tell their changes from the app's.
    filed = models.JSONField(default=dict)
    # Housekeeping erases it, with its jobs and warehouse.
    deleted = models.BooleanField(default=False)
    # Someone other than the operator typed its heartbeat, so the address guard applies.
    guarded = models.BooleanField(default=False)

    @cached_property
    def limits(self) -> Limits:
        return msgspec.convert(self.limits_data, Limits)

    def with_ancestors(self) -> list[Workspace]:
        return [self, *(self.parent.with_ancestors() if self.parent else [])]

    def with_descendants(self) -> list[Workspace]:
        return [self, *(each for child in self.children.order_by("name") for each in child.with_descendants())]

    def monitored(self) -> list[Workspace]:
        """Those whose runs it lists."""
        return self.with_descendants() if self.definition.get("child_runs") else [self]


class Connection(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="connections")
    name = models.TextField()
    kind = models.TextField()
    # As written, with a variable in the place of each secret: safe to show.
    definition = models.JSONField()
    # The definition that steps use, and the secrets in it.
    sealed = models.TextField()
    signature = models.TextField()
    # Someone other than the operator typed its address, so the address guard applies.
    guarded = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="connection_name")]


class Model(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="models")
    name = models.TextField()
    # As written, and as checked and completed for steps.
    definition = models.JSONField()
    resolved = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="model_name")]


class Job(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="jobs")
    name = models.TextField()
    title = models.TextField()
    stage = models.TextField()
    # Its place in the project files.
    position = models.IntegerField(default=0)
    owner = models.ForeignKey("User", models.SET_NULL, null=True, related_name="+")
    # Null only inside the transaction that makes the job.
    version = models.ForeignKey("JobVersion", models.DO_NOTHING, null=True, related_name="+", db_constraint=False)
    state = models.TextField(default=JobState.ACTIVE)
    # It has left the files; its history stays, and comes back with it.
    removed = models.BooleanField(default=False)
    # Housekeeping erases it, with its history and logs.
    deleted = models.BooleanField(default=False)
    # Not a job that anyone defined: it carries model runs, one at a time, each with a version of its own.
    ad_hoc = models.BooleanField(default=False)
    webhook_digest = models.TextField(default="")

    # The scheduler's own; `core.records.Job` says what each means.
    schedule = models.JSONField(null=True)
    slots_after = models.DateTimeField(default=timezone.now)
    idle = models.TextField(null=True)
    idle_until = models.DateTimeField(null=True)
    behind = models.BooleanField(default=False)
    owed_to = models.TextField(default="")
    waiting = models.TextField(default="")
    stalled = models.BooleanField(default=False)
    last_run = models.BigIntegerField(null=True)
    last_status = models.TextField(null=True)
    succeeded = models.DateTimeField(null=True)
    as_of = models.JSONField(default=dict)
    failures = models.IntegerField(default=0)
    outage = models.BooleanField(default=False)
    probe_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "name"], condition=models.Q(deleted=False), name="job_name")
        ]

    @property
    def current(self) -> JobVersion:
        assert self.version is not None
        return self.version

    def add_version(self, outline: Outline, **fields: Any) -> None:
        """The caller saves the job."""
        number = self.version.number + 1 if self.version else 1
        self.version = JobVersion.objects.create(
            job=self, number=number, outline_data=msgspec.json.encode(outline).decode(), **fields
        )
        Tag.objects.bulk_create(
            Tag(workspace_id=self.workspace_id, facet=facet, value=value, version=self.version)
            for facet, value in outline.tags
        )


class JobVersion(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="versions")
    number = models.IntegerField()
    saved = models.DateTimeField(default=timezone.now)
    rescheduled = models.DateTimeField()
    saved_by = models.ForeignKey("User", models.SET_NULL, null=True, related_name="+")
    # Someone other than the operator said what it does, so the address guard applies.
    guarded = models.BooleanField(default=False)
    # Before the large columns, which a list then need not read.
    outline_data = models.TextField()
    definition = models.JSONField()
    # JSON, kept as text because msgspec reads it straight into a plan.
    plan_data = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="version_number")]

    @cached_property
    def plan(self) -> Plan:
        return msgspec.json.decode(self.plan_data, type=Plan)

    @cached_property
    def outline(self) -> Outline:
        return msgspec.json.decode(self.outline_data, type=Outline)

    def for_scheduler(self) -> Version:
        return Version(self.id, self.rescheduled, self.plan, self.guarded)


class Tag(models.Model):
    """A version's outline as an index, to find jobs and runs by."""

    pk = models.CompositePrimaryKey("workspace_id", "facet", "value", "version_id")
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="tags", db_index=False)
    facet = models.TextField()
    value = models.TextField()
    version = models.ForeignKey(JobVersion, models.CASCADE, related_name="tags")
