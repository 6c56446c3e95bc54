"""The instance's key, and what is sealed or signed with it."""

import base64
import hashlib
import os
import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings
from django.utils.crypto import salted_hmac
lazy from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from tidemill.core.errors import BadInput, TidemillError
from tidemill.home import Home, flush

KEY_VARIABLE = "TIDEMILL_SECRET_KEY"
SHORTEST_KEY = 32


def load_keys(home: Home) -> list[str]:
    """The key, and after it any that an unfinished rotation has left."""
    if key := os.environ.get(KEY_VARIABLE):
        if len(key) < SHORTEST_KEY:
            raise BadInput(f"{KEY_VARIABLE} is too short. Use {SHORTEST_KEY} characters or more.")
        return [key]
    if not home.key.exists():
        # Linked into place whole, so that two first commands end up with the same key.
        with suppress(FileExistsError):
            write_keys(home.key, [new_key()], os.link)
    if not (keys := read_keys(home.key)):
        raise TidemillError(f"{home.key} is empty. Bring back the key, or remove the file to have a new one made.")
    return keys


def new_key() -> str:
    return secrets.token_urlsafe(48)


def read_keys(file: Path) -> list[str]:
    return list(filter(None, file.read_text().splitlines())) if file.exists() else []


def write_keys(file: Path, keys: list[str], place: Callable[[Path, Path], None] = os.replace) -> None:
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        (draft := Path(folder, file.name)).touch(0o600)
        draft.write_text("".join(f"{key}\n" for key in keys))
        flush(draft)
        place(draft, file)
    flush(file.parent)


def _cipher() -> MultiFernet:
    keys = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    derived = (salted_hmac("vault", "cipher", key, algorithm="sha256").digest() for key in keys)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in derived])


def seal(value: object) -> str:
    return _cipher().encrypt(msgspec.json.encode(value)).decode()


def unseal(sealed: str) -> Any:
    try:
        return msgspec.json.decode(_cipher().decrypt(sealed))
    except InvalidToken:
        raise TidemillError(
            "The stored secrets were encrypted with another key. Restore TIDEMILL_SECRET_KEY or "
            ".tidemill/secret.key, or run `tidemill apply` to store them again."
        ) from None


def sign(value: object) -> str:
    """Tells whether something that holds secrets has changed, without giving them away."""
    return salted_hmac("vault", msgspec.json.encode(value, order="sorted"), algorithm="sha256").hexdigest()


def digest(value: object) -> str:
    """Of something that holds no secret. Unlike a signature, it outlasts a change of key."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:20]


def new_token(prefix: str) -> str:
    return f"{prefix}_{secrets.token_urlsafe(32)}"


def token_digest(token: str) -> str:
    """Tokens are long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode()).hexdigest()
