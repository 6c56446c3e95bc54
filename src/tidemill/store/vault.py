"""The instance's key, and what is sealed or signed with it."""

import base64
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from django.utils.crypto import salted_hmac

from tidemill.core.errors import BadInput, TidemillError
from tidemill.home import Home

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

SHORTEST_KEY = 32


def load_key(home: Home) -> str:
    if key := os.environ.get("TIDEMILL_SECRET_KEY"):
        if len(key) < SHORTEST_KEY:
            raise BadInput(f"TIDEMILL_SECRET_KEY is too short. Use {SHORTEST_KEY} characters or more.")
        return key
    path = home.state / "secret.key"
    if not path.exists():
        # Linked into place whole, so that two first commands end up with the same key.
        with tempfile.NamedTemporaryFile("w", dir=home.state) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(48), file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def _cipher() -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(salted_hmac("vault", "cipher", algorithm="sha256").digest()))


def seal(value: object) -> str:
    return _cipher().encrypt(msgspec.json.encode(value)).decode()


def unseal(sealed: str) -> Any:
    from cryptography.fernet import InvalidToken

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
