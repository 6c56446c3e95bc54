"""Changing the instance's key."""

import os

from django.conf import settings
from django.db import transaction

from tidemill.actions.actor import Actor
from tidemill.store import vault
from tidemill.store.database import current_home
from tidemill.store.models import Connection


def rotate_key(actor: Actor, old: str | None = None) -> None:
    """Seals every secret again. Nothing else may have the state open.

    With TIDEMILL_SECRET_KEY, that is the new key, and the one before is `old` or else that of the key file.
    """
    actor.require_operator("rotate the key")
    file, from_environment = current_home().key, bool(os.environ.get(vault.KEY_VARIABLE))
    earlier = [*([old] if old else []), *vault.read_keys(file)]
    if not from_environment:
        settings.SECRET_KEY = vault.new_key()
        # The file holds both until the commit, so that a crash at any point loses nothing.
        vault.write_keys(file, [settings.SECRET_KEY, *earlier])
    settings.SECRET_KEY_FALLBACKS = earlier
    with transaction.atomic():
        for row in Connection.objects.all():
            opened = vault.unseal(row.sealed)
            row.sealed, row.signature = vault.seal(opened), vault.sign(opened)
            row.save(update_fields=["sealed", "signature"])
        actor.audit(None, "rotate key", "instance")
    if from_environment:
        file.unlink(missing_ok=True)
    else:
        vault.write_keys(file, [str(settings.SECRET_KEY)])
