"""Keeps secrets out of stored and exported definitions, by writing a variable in the place of each."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus

from tidemill.spec.base import unknown_key, within
from tidemill.spec.connections.base import Connection, connection_kinds, parse_connection
from tidemill.spec.variables import VARIABLE, fill

# Besides those that end in "url": the keys that say where a connection's secrets are sent, or its mail bounces to.
ADDRESS_KEYS = ("kind", "command", "ca_file", "sender")


def prefix_of(connection: str) -> str:
    """Of the variables that stand for secrets which were typed in."""
    return "SECRET_" + re.sub(r"\W", "_", connection).upper() + "_"


def in_outline(written: Any, variables: Mapping[str, str]) -> Connection:
    """For a connection whose variables are not all set: its kind and keys are checked, but not their values."""
    if not isinstance(written, dict) or "kind" not in written:
        return parse_connection(written)
    with within("kind"):
        definition = connection_kinds[fill(str(written["kind"]), variables)]
    for key in written:
        if key not in definition.model_fields:
            raise unknown_key(key, definition.model_fields)
    return definition.model_construct(**written)


def conceal(
    name: str, written: Any, connection: Connection, variables: Mapping[str, str]
) -> tuple[Any, dict[str, str]]:
    """The definition with no secret in it, and the value of each variable that it then names."""
    secrets = [secret for secret in connection.secrets() if secret]
    values: dict[str, str] = {}

    def visit(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {key: visit(item, f"{path}_{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item, f"{path}_{index}") for index, item in enumerate(value)]
        if value is None or isinstance(value, bool):
            return value
        text = str(value)
        values.update({found: variables[found] for escaped, found in VARIABLE.findall(text) if not escaped})
        typed = text.replace("$${", "${")
        if typed in secrets:
            return variable(path, typed)
        if isinstance(value, str) and "://" in text:
            # In an address, only the secret part: the rest is worth seeing.
            parts = r"(?<==)[^;]+" if text.lstrip().startswith("sc://") else r"(?<=:)[^/:@][^/]*(?=@)|(?<==)[^&#]+"
            for found in reversed(list(re.finditer(parts, text))):
                if not VARIABLE.search(found[0]) and any(s in found[0] or s in unquote_plus(found[0]) for s in secrets):
                    text = text[: found.start()] + variable(path, found[0]) + text[found.end() :]
            return text
        return value

    def variable(path: str, value: str) -> str:
        key = prefix_of(name) + re.sub(r"\W", "_", path).strip("_").upper()
        while values.setdefault(key, value) != value:
            key += "_"
        return f"${{{key}}}"

    return visit(written, ""), values


def address_of(written: Any) -> Any:
    """The parts of a definition that decide who receives its secrets."""
    if not isinstance(written, dict):
        return None
    nested = {key: inner for key, item in written.items() if (inner := address_of(item))}
    return nested | {key: item for key, item in written.items() if key.endswith("url") or key in ADDRESS_KEYS}
