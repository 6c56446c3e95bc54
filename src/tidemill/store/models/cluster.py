"""What the processes of a cluster know of each other. Times here are by the database's clock."""

from django.db import models
from django.db.models.functions import Now


class Host(models.Model):
    """A running `tidemill up` or `tidemill worker`, or a command while it leads."""

    class Role(models.TextChoices):
        SERVER = "server"
        WORKER = "worker"
        COMMAND = "command"

    id = models.UUIDField(primary_key=True)
    role = models.TextField()
    machine = models.TextField()
    folder = models.TextField()
    pid = models.IntegerField()
    version = models.TextField()
    # Something signed with its key, to tell whether all hosts have the same.
    key = models.TextField()
    shares_files = models.BooleanField()
    started = models.DateTimeField(db_default=Now())
    seen = models.DateTimeField(db_default=Now())
    # The database session of its heartbeat, which ends as soon as the process does.
    session = models.IntegerField(default=0)
    leads = models.BooleanField(default=False)

    url = models.TextField(default="")
    watching = models.BooleanField(default=False)

    queues = models.JSONField(default=list)
    # How many steps it runs at once. None while it drains.
    slots = models.IntegerField(default=0)
    # The hash of the Python and shell files in its project folder.
    code = models.TextField(default="")


class Claim(models.Model):
    """A step's turn on a remote worker: offered by the leader, claimed by one worker, erased once its outcome is in."""

    workspace = models.BigIntegerField()
    run = models.BigIntegerField()
    # Null for an errand, which belongs to no step.
    position = models.IntegerField(null=True)
    queue = models.TextField()
    order = models.TextField()
    # Only a worker that has the project's code may take it.
    needs_code = models.BooleanField()
    offered = models.DateTimeField(db_default=Now())
    # Why the leader wants it stopped.
    stopping = models.TextField(null=True)

    host = models.UUIDField(null=True)
    # Its events as JSON, which the leader has yet to read while `news` is set.
    started = models.TextField(null=True)
    progress = models.TextField(null=True)
    done = models.TextField(null=True)
    news = models.BooleanField(default=False)
