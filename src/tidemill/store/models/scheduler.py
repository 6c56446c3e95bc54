"""What passes between the doors and the scheduler."""

from django.db import connection, models

from tidemill.store.models.definitions import Job


class Request(models.Model):
    """Read, in order, and deleted by the leading scheduler at the start of a round."""

    class Kind(models.TextChoices):
        DEFINE = "define"
        RUN = "run"
        CANCEL = "cancel"
        RETRY = "retry"
        PAUSE = "pause"
        RESUME = "resume"

    kind = models.TextField()
    # The id of the run or job.
    subject = models.BigIntegerField(default=0)
    step = models.TextField(null=True)


class Counter(models.Model):
    RUN = "run"
    # The newest leader's token. A leader whose own is older may write nothing.
    LEASE = "lease"
    # A random number that stands for this state, and whether the shared storage has been marked with it.
    STATE, MARKED = "state", "marked"

    name = models.TextField(primary_key=True)
    value = models.BigIntegerField()

    @staticmethod
    def advance(name: str, by: int = 1) -> int:
        with connection.cursor() as cursor:
            cursor.execute(
                "INSERT INTO store_counter (name, value) VALUES (%s, %s) "
                "ON CONFLICT (name) DO UPDATE SET value = store_counter.value + excluded.value RETURNING value",
                [name, by],
            )
            return int(cursor.fetchone()[0])


class SeenFiles(models.Model):
    """The files for which a job's `on_files` has already fired."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True)
    files = models.JSONField(default=dict)
