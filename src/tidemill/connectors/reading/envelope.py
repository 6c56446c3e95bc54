"""Finds the records in a JSON document."""

import re
from typing import Any, NamedTuple

import msgspec

from tidemill.connectors.reading.records import decoder
from tidemill.core.errors import TidemillError

USUAL = ("data", "items", "results", "records", "rows", "value", "values", "entries", "features")
# What `records` says when the document is itself the one record.
ITSELF = "."


class Split(NamedTuple):
    # Not yet decoded: decoded, they take ten times the room.
    records: list[msgspec.Raw]
    # All that the document holds besides them.
    envelope: dict[str, Any] | None
    path: str


def dig(value: Any, path: str) -> Any:
    """The value at a path such as `meta.next` or `links.0.href`, or None. A key may itself hold dots."""
    while path:
        if isinstance(value, dict) and path in value:
            return value[path]
        key, _, path = path.partition(".")
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        elif key:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _records_key(document: dict[str, msgspec.Raw], table: str) -> str:
    """The key of the list of records, where that is plain to see."""
    lists = [key for key, value in document.items() if _opens(value, rb"\[")]
    likely = [key for key in lists if key.lower() in (*USUAL, table.lower())]
    lists = [key for key in lists if _opens(document[key], rb"\[\s*[{\]]")]
    if "id" not in document and len(likely or lists) == 1:
        return (likely or lists)[0]
    if lists or any(key.lower() in (*USUAL, "error", "errors") for key in document):
        keys = ", ".join(list(lists or document)[:10])
        raise TidemillError(
            f"It is not clear where the records are (it has: {keys}). Set 'records' to their path, or to \".\" if "
            "the whole is one record."
        )
    return ITSELF


def split(data: bytes, path: str | None, table: str) -> Split:
    """Without a path, the records are looked for. Raises `msgspec.DecodeError` for what is not JSON."""
    # An object that is about to be taken apart is checked by that, which saves a pass.
    taken_apart = path and path != ITSELF and data.startswith(b"{")
    value = msgspec.Raw(data) if taken_apart else msgspec.json.decode(data, type=msgspec.Raw)
    if path is None:
        path = _records_key(_fields(value), table) if _opens(value, b"{") else ITSELF
    if path == ITSELF or _opens(value, rb"\[\s*\]"):
        return Split(_items(value), None, path)
    envelope: dict[str, Any] = {}
    level, rest = envelope, path
    while rest:
        fields = _fields(value) if _opens(value, b"{") else {}
        key, _, rest = (rest, "", "") if rest in fields else rest.partition(".")
        level |= {name: decoder.decode(field) for name, field in fields.items() if name != key}
        if key not in fields:
            keys = ", ".join(list(fields)[:20]) or "none"
            raise TidemillError(f"There are no records at '{path}'. Its keys are: {keys}. Correct 'records'.")
        value, level = fields[key], level.setdefault(key, {})
    return Split(_items(value), envelope, path)


def _items(value: msgspec.Raw) -> list[msgspec.Raw]:
    if _opens(value, rb"\["):
        return msgspec.json.decode(value, type=list[msgspec.Raw])
    return [] if _opens(value, b"null") else [value]


def _fields(value: msgspec.Raw) -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(value, type=dict[str, msgspec.Raw])


def _opens(value: msgspec.Raw, pattern: bytes) -> bool:
    return re.match(pattern, value) is not None
