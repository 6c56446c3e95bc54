"""Finds the records in a JSON document."""

from collections.abc import Callable, Mapping
from typing import Any

from tidemill.core.errors import TidemillError

USUAL = ("data", "items", "results", "records", "rows", "value", "values", "entries", "features")
# What `records` says when the document is itself the one record.
ITSELF = "."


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


def records_key(document: Mapping[str, Any], table: str, is_list: Callable[[Any], bool]) -> str:
    """The key of the list of records, where that is plain to see."""
    lists = [key for key, value in document.items() if is_list(value)]
    likely = [key for key in lists if key.lower() in (*USUAL, table.lower())]
    if "id" not in document and len(likely or lists) == 1:
        return (likely or lists)[0]
    if lists or any(key.lower() in (*USUAL, "error", "errors") for key in document):
        keys = ", ".join(list(lists or document)[:10])
        raise TidemillError(
            f"It is not clear where the records are (it has: {keys}). Set 'records' to their path, or to \".\" if "
            "the whole is one record."
        )
    return ITSELF


def no_records(path: str, document: Any) -> TidemillError:
    keys = f" Its keys are: {', '.join(list(document)[:20]) or 'none'}." if isinstance(document, dict) else ""
    return TidemillError(f"There are no records at '{path}'.{keys} Correct 'records'.")
