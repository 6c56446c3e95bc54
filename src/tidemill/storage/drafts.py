"""Writes a file whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidemill.home import flush

DRAFT = ".tidemill-"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """What the block writes at the path that it is given takes the target's place."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{DRAFT}{secrets.token_hex(8)}.tmp")
    try:
        yield draft
        flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def durably_replacing(target: Path) -> Iterator[Path]:
    """Its name, and the folders made for it, then outlast a power cut too."""
    made = [folder for folder in target.parents if not folder.exists()]
    with replacing(target) as draft:
        yield draft
    for entry in (target, *made):
        flush(entry.parent)
