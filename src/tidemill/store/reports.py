"""The file that a delivery made, and signed links to it."""

from datetime import timedelta
from pathlib import Path

from django.core import signing

from tidemill.core.errors import NotFound
from tidemill.spec.deliver import LINK_DAYS, RENDER
from tidemill.storage import storage_of
from tidemill.store.database import current_home
from tidemill.store.hosts import public_url
from tidemill.store.models import Run

SALT = "report"


def report_path(run: Run) -> Path | None:
    """Its place in the storage, which is not asked."""
    output = run.steps.filter(name=RENDER, status="succeeded").values_list("output", flat=True).first()
    return current_home().run(run.job_id, run.id).joinpath(output["folder"], output["file"]) if output else None


def report_file(run: Run) -> Path:
    if (path := report_path(run)) and (file := storage_of(current_home()).fetch(path)).is_file():
        return file
    raise NotFound(f"Run {run.id} has no report: it made none, or the file has been removed.")


def report_link(run: int) -> str:
    return f"{public_url()}/api/v1/reports/{signing.dumps(run, salt=SALT)}"


def linked_report(token: str) -> Path:
    try:
        run = Run.objects.get(id=signing.loads(token, salt=SALT, max_age=timedelta(days=LINK_DAYS)), job__deleted=False)
    except signing.BadSignature, Run.DoesNotExist:
        raise NotFound(f"This link is not valid, or is over {LINK_DAYS} days old. Ask for the report again.") from None
    return report_file(run)
