"""Ties a shared storage to one state. Files are named by number, so two states would overwrite each other's."""

import secrets

from tidemill.core.errors import Conflict
from tidemill.storage import VARIABLE, Storage
from tidemill.storage.base import MARK
from tidemill.store.models import Counter


def state_id() -> str:
    return str(Counter.objects.get_or_create(name=Counter.STATE, defaults={"value": secrets.randbits(63)})[0].value)


def require_own(storage: Storage) -> None:
    """The first host to use it marks it, and every later one must find that mark."""
    if not storage.shared:
        return
    own, marked = state_id(), Counter.objects.filter(name=Counter.MARKED).exists()
    if (found := storage.read_mark()) is None and not marked:
        storage.write_mark(own)
    elif found != own:
        what = "is not the one that this state has been using" if found is None else "belongs to another state"
        raise Conflict(
            f"The storage {what}. Check that it is mounted, and that {VARIABLE} is the same on every host and "
            f"used by no other installation. If it is the right one after all, write {own} in a file {MARK} at its top."
        )
    if not marked:
        Counter.advance(Counter.MARKED)
