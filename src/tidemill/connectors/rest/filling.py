"""Fills the placeholders in an endpoint's path, parameters and body."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from typing import Any
from urllib.parse import quote

from tidemill.core.errors import TidemillError
from tidemill.spec.endpoints import PLACEHOLDER


def fill(value: Any, values: Mapping[str, Any]) -> Any:
    """A parameter whose placeholder has no value, as on the first fetch, is left out."""
    if isinstance(value, dict):
        filled = {key: fill(item, values) for key, item in value.items()}
        return {key: item for key, item in filled.items() if item is not None or value[key] is None}
    if isinstance(value, list):
        return [fill(item, values) for item in value]
    if not isinstance(value, str):
        return value
    if any(values[match[1]] is None for match in PLACEHOLDER.finditer(value)):
        return None
    if match := PLACEHOLDER.fullmatch(value):
        return _written(values[match[1]], match[2])
    return PLACEHOLDER.sub(lambda match: str(_written(values[match[1]], match[2])), value)


def fill_path(path: str, values: Mapping[str, Any]) -> str:
    def segment(match: re.Match[str]) -> str:
        if values[match[1]] in (None, "", ".", ".."):
            raise TidemillError(
                f"{match[0]} has no value that can go in the path {path}. Set 'start', or use 'params'."
            )
        return quote(str(_written(values[match[1]], match[2])), safe="")

    return PLACEHOLDER.sub(segment, path)


def _written(value: Any, form: str | None) -> Any:
    if not isinstance(value, date):
        return value
    if form in ("unix", "unix_ms"):
        instant = value if isinstance(value, datetime) else datetime.combine(value, time())
        return int(instant.replace(tzinfo=instant.tzinfo or UTC).timestamp() * (1000 if form == "unix_ms" else 1))
    return value.strftime(form) if form else value.isoformat().replace("+00:00", "Z")
