"""Columns that a definition names."""

import pyarrow as pa

from tidemill.core.errors import TidemillError, suggest


def column_named(schema: pa.Schema, name: str, option: str) -> str:
    """As the result spells it: SQL ignores case, so definitions do too."""
    names: list[str] = schema.names
    found = [each for each in names if each == name] or [each for each in names if each.lower() == name.lower()]
    if len(found) != 1:
        has, fix = f"{len(found)} such columns", "Give each its own name."
        if not found:
            has, fix = "no such column", suggest(name, names)
        raise TidemillError(f"'{option}' names '{name}', but the query has {has}. {fix}")
    return found[0]
