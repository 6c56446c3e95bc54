"""Trying a report out. Neither is a run: nothing is recorded against the job, and no recipient hears of it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from django.utils import timezone

from tidemill.actions.actor import Actor
from tidemill.actions.sql import READ_LIMIT
from tidemill.core.errors import BadInput
from tidemill.core.slots import interval_start
from tidemill.spec.connections.messaging import check_address
from tidemill.spec.deliver import RENDER, RenderStep
from tidemill.steps.context import Context
from tidemill.steps.order import WorkOrder
from tidemill.store.database import current_home
from tidemill.store.models import Role, Workspace
from tidemill.store.queries.jobs import find_job, jobs_of
from tidemill.store.runtime import runtime_of
lazy from tidemill.steps.deliver.letter import Letter
lazy from tidemill.steps.deliver.render import render


class _Unheard:
    def log(self, level: str, text: str) -> None:
        pass

    def progress(self, text: str, rows: int | None, fraction: float | None) -> None:
        pass


@contextmanager
def preview_report(actor: Actor, workspace: Workspace, name: str) -> Iterator[tuple[Letter, Path]]:
    """Its letter, and its file for as long as the block lasts."""
    actor.require(Role.MEMBER, workspace, "preview a report")
    job, now = find_job(workspace, name), timezone.now()
    plan = job.current.plan
    if "deliver" not in job.current.definition:
        raise BadInput(f"{name} is not a delivery. Choose a job that has `deliver:`.")
    step = RenderStep.model_validate(plan.steps[0].definition)
    inputs = jobs_of(workspace).filter(name__in=plan.upstream)
    as_of = {f"{source} in {other.name}": read for other in inputs for source, read in other.as_of.items()}
    start = interval_start(plan.schedule, job.succeeded, now)
    order = WorkOrder(job.id, name, 0, "manual", RENDER, 0, 1, step.kind, {}, plan.timezone, now, start, now)
    order.arguments = {"as_of": as_of}
    context = Context(order, runtime_of(workspace), _Unheard())
    with TemporaryDirectory(dir=current_home().state, prefix="preview-") as folder:
        with context.workspace.masking(), context.resources:
            context.warehouse(step.report.connection).limit_reads(READ_LIMIT)
            letter = render(step, context, Path(folder))
        yield letter, Path(folder, letter.file)


def send_test(actor: Actor, workspace: Workspace, name: str, address: str | None = None) -> str:
    """To the user's own address; only the operator may name another. Returns where it went."""
    actor.require(Role.ADMIN, workspace, "send a test")
    if actor.user is None or address not in (None, actor.user.email):
        actor.require_operator("send a test to someone else")
    address = check_address(address or (actor.user.email if actor.user else ""))
    used = [via for step in find_job(workspace, name).current.plan.steps for via in step.connections]
    mailers = list(workspace.connections.filter(kind="smtp").values_list("name", flat=True))
    if not (via := next((each for each in (*used, *mailers) if each in mailers), None)):
        raise BadInput("A test goes by mail. Add a connection of kind smtp.")
    outbox = (runtime := runtime_of(workspace)).connect(via, "outbox")
    with runtime.masking(), preview_report(actor, workspace, name) as (letter, file):
        if not outbox.takes(letter.size):
            raise BadInput(f"{letter.file} is too large to attach, and a test keeps no file to link to. Preview it.")
        message = letter.as_message(secrets.token_hex(16), attachment=file, link=None)
        actor.audit(workspace, "send test", name, address)
        outbox.send(replace(message, subject=f"Test: {message.subject}"), address)
    return address
