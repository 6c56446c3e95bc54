"""The steps that take a rendered report to one recipient."""

import hashlib
import re
import shutil
from pathlib import Path, PurePosixPath
from zoneinfo import ZoneInfo

from tidemill.connectors.files.folder import Folder
from tidemill.connectors.outboxes import Outbox
from tidemill.core.errors import TidemillError
from tidemill.spec.deliver import RENDER, SaveStep, SendStep
from tidemill.steps.context import Context
from tidemill.steps.deliver.letter import LETTER, Letter
from tidemill.steps.order import Result

NOTHING = Result(skipped="There is no report to send")


def run(step: SendStep, context: Context) -> Result:
    if not (file := _rendered(context)):
        return NOTHING
    order, recipient, letter = context.order, step.recipient, Letter.read(file.parent)
    outbox: Outbox = context.workspace.connect(recipient.via, "outbox")
    attached = outbox.takes(letter.size)
    # A report that is rendered again is a new message; mail programs hide one whose id they have seen.
    identity = f"{order.run} {order.step} {order.slot} {order.inputs[RENDER]['id']}"
    message = letter.as_message(
        hashlib.sha256(identity.encode()).hexdigest()[:32],
        attachment=file if attached else None,
        link=None if attached else order.arguments["link"],
    )
    outbox.send(message, next(iter(recipient.address), None))
    detail = f"Sent with {letter.file if attached else 'a link to the file'}"
    context.log(f"{detail} to {recipient.label}.")
    return Result(detail=detail)


def save(step: SaveStep, context: Context) -> Result:
    if not (file := _rendered(context)):
        return NOTHING
    path = _path(step.recipient.path or "", file, context)
    folder: Folder = context.workspace.connect(step.recipient.via, "folder")
    with file.open("rb") as source, folder.write(path) as target:
        shutil.copyfileobj(source, target, 1 << 20)
    context.log(detail := f"Wrote {path} to {step.recipient.via}")
    return Result(detail=detail)


def _rendered(context: Context) -> Path | None:
    if not (output := context.order.inputs[RENDER]):
        return None
    file, letter = context.files(f"{output['folder']}/{name}" for name in (output["file"], LETTER))
    if not (file.is_file() and letter.is_file()):
        raise TidemillError(f"The rendered file is gone. Retry the step '{RENDER}' to make it again.")
    return file


def _path(template: str, file: Path, context: Context) -> str:
    order = context.order
    slot = order.slot.astimezone(ZoneInfo(order.timezone))
    known = {"date": f"{slot:%Y-%m-%d}", "time": f"{slot:%H%M%S}", "job": order.job, "run": str(order.run)}
    known |= {"year": f"{slot:%Y}", "month": f"{slot:%m}", "day": f"{slot:%d}"}
    path = re.sub(r"\{(\w+)\}", lambda found: known[found[1]], template)
    if not path or path.endswith("/"):
        return path + file.name
    return path if PurePosixPath(path).suffix else path + file.suffix
