"""`${NAME}` in connections, filled from the environment or `.env`."""

import io
import os
import re
from collections.abc import Mapping
from typing import Any

from dotenv import dotenv_values

from tidemill.spec.base import Mistake, within

# `$${NAME}` stands for the text `${NAME}` itself.
VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")


def environment(dotenv: str) -> dict[str, str]:
    # Without interpolation, a password may hold "${".
    values = dotenv_values(stream=io.StringIO(dotenv), interpolate=False)
    return {name: value for name, value in values.items() if value is not None} | dict(os.environ)


def missing(value: Any, variables: Mapping[str, str]) -> bool:
    return any(not escaped and name not in variables for escaped, name in VARIABLE.findall(str(value)))


def fill(value: Any, variables: Mapping[str, str]) -> Any:
    def look_up(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if name not in variables:
            alike = next((f", though {other} is" for other in variables if other.lower() == name.lower()), "")
            raise Mistake(f"The variable {name} is not set{alike}. Export it, or add a line {name}=... to .env.")
        return variables[name]

    def fill_item(key: str | int, item: Any) -> Any:
        with within(key):
            return fill(item, variables)

    if isinstance(value, dict):
        return {key: fill_item(key, item) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_item(index, item) for index, item in enumerate(value)]
    return VARIABLE.sub(look_up, value) if isinstance(value, str) else value
