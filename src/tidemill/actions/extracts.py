"""Looking at a sync's extracts, and fetching a run's again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, BinaryIO, Literal

from django.db import transaction
from django.db.models import F
lazy from pyarrow import RecordBatchReader

from tidemill.actions.actor import Actor
from tidemill.actions.runs import refuse_if_held
from tidemill.core.errors import BadInput, Conflict, NotFound
from tidemill.core.states import Status, Trigger
from tidemill.storage import storage_of
from tidemill.store.database import current_home
from tidemill.store.models import Extract, Request, Role, Run, Workspace
from tidemill.store.queries.runs import LARGEST_ID, ExtractInfo, describe_extract, find_run
from tidemill.store.requests import ask, pending_run
lazy from tidemill.steps.deliver.formats import write_csv
lazy from tidemill.steps.deliver.sections import Section
lazy from tidemill.steps.sync.extracts import open_extract, read_page
lazy from tidemill.warehouse.arrow import parquet_batches

if TYPE_CHECKING:  # not lazy, since a dataclass would load it
    from pyarrow import Table

Format = Literal["parquet", "csv"]
MOST_ROWS = 1000
GONE = "There is no extract {}, or it is no longer kept. `tidemill extracts RUN` lists a run's."


@dataclass
class Page:
    extract: ExtractInfo
    offset: int
    rows: Table


def list_extracts(actor: Actor, workspace: Workspace, run_id: int) -> list[ExtractInfo]:
    actor.require(Role.MEMBER, workspace, "see extracts")
    return list(map(describe_extract, find_run(workspace, run_id).extracts.order_by("table", "day")))


def find_extract(actor: Actor, workspace: Workspace, extract_id: int) -> Extract:
    actor.require(Role.MEMBER, workspace, "see extracts")
    extracts = Extract.objects.filter(job__workspace=workspace, job__deleted=False)
    if 0 < extract_id <= LARGEST_ID and (found := extracts.filter(id=extract_id).first()):
        with _opened(found):
            return found
    raise NotFound(GONE.format(extract_id))


def preview_extract(actor: Actor, workspace: Workspace, extract_id: int, offset: int = 0, limit: int = 100) -> Page:
    extract = find_extract(actor, workspace, extract_id)
    offset = min(max(offset, 0), extract.rows)
    with _opened(extract) as file:
        return Page(describe_extract(extract), offset, read_page(file, offset, min(limit, MOST_ROWS)))


def download_extract(actor: Actor, workspace: Workspace, extract_id: int, format: Format) -> tuple[str, IO[bytes]]:
    """A name for the file, and its content, which the caller closes."""
    extract = find_extract(actor, workspace, extract_id)
    name = f"{extract.table}-{extract.day or f'run{extract.run_id}'}.{format}"
    return name, _file(extract).open("rb") if format == "parquet" else _as_csv(extract)


def _path(extract: Extract) -> Path:
    return current_home().run(extract.job_id, extract.run_id) / extract.path


def _file(extract: Extract) -> Path:
    return storage_of(current_home()).fetch(_path(extract))


@contextmanager
def _opened(extract: Extract) -> Iterator[BinaryIO]:
    """A page of rows must not cost a download of them all."""
    with storage_of(current_home()).open(_path(extract)) as file:
        if file is None:
            raise NotFound(GONE.format(extract.id))
        yield file


def _as_csv(extract: Extract) -> IO[bytes]:

    file = TemporaryFile(dir=current_home().state)  # noqa: SIM115
    with open_extract(_file(extract)) as source:
        reader = RecordBatchReader.from_batches(source.schema_arrow, parquet_batches(source))
        write_csv(Section(extract.table, reader, lambda rows: None), file, lambda warning: None)
    file.seek(0)
    return file


@transaction.atomic
def refetch_run(actor: Actor, workspace: Workspace, run_id: int) -> Run:
    """The new run, over the same range. The old one leaves the lists now, and its rows when the new ones load."""
    actor.require(Role.ADMIN, workspace, "refetch a run")
    old = find_run(workspace, run_id)
    job = old.job
    refuse_if_held(workspace)
    if job.removed:
        raise Conflict(f"{job.name} is no longer in the project, so its runs cannot be refetched.")
    if "sync" not in old.version.definition or "sync" not in job.current.definition:
        raise BadInput(f"Run {old.id} is not a sync's, so it fetched nothing. Retry it, or start a new run.")
    if not old.ended:
        raise Conflict(f"Run {old.id} is still {old.status}. Wait for it to end, or cancel it.")
    if old.refetched_by:
        raise Conflict(f"Run {old.refetched_by} has taken the place of run {old.id}. Refetch that one.")
    backfill = old.trigger == Trigger.BACKFILL or old.arguments.get("backfill", False)
    arguments = {"refetch": _outputs(old), "backfill": backfill}
    interval = {"interval_start": old.interval_start, "interval_end": old.interval_end}
    run = pending_run(job, Trigger.REFETCH, actor.user, old.slot, open=False, arguments=arguments, **interval)
    run.save(force_insert=True)
    Run.objects.filter(refetched_by=old.id).update(refetched_by=run.id)
    Run.objects.filter(id=old.id).update(refetched_by=run.id, acknowledged=F("ended"))
    ask(Request.Kind.RUN, run.id)
    actor.audit(workspace, "refetch", job.name, f"run {old.id} as run {run.id}")
    return run


def _outputs(old: Run) -> dict[str, Any]:
    """By step. For a table that a refetch did not load, the rows to replace are still those of the run before it."""
    own = dict(old.steps.filter(status=Status.SUCCEEDED).values_list("name", "output"))
    before: dict[str, Any] = old.arguments.get("refetch", {})
    loaded = {name.partition(".")[0] for name in own if name.split(".")[1] == "transfer"}
    return own | before | {name: output for name, output in own.items() if name.partition(".")[0] in loaded}
