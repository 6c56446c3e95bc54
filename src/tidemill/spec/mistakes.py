"""Validation errors in plain words, each at its place."""

from typing import Any

from pydantic import ValidationError

from tidemill.core.errors import suggest
from tidemill.spec.base import Mistake

MAPPING = "Expected 'key: value' lines here, indented under it."
WORDING = {
    "dict_type": MAPPING,
    "model_type": MAPPING,
    "list_type": "Expected a list, such as [a, b].",
    "string_type": "Expected text. Put the value in quotes.",
    "string_too_short": "This cannot be empty.",
    "too_short": "This cannot be empty.",
    "int_parsing": "Expected a whole number.",
    "int_type": "Expected a whole number.",
    "bool_parsing": "Expected true or false.",
    "bool_type": "Expected true or false.",
}


def mistakes(error: ValidationError | Mistake) -> list[Mistake]:
    if isinstance(error, Mistake):
        return [error]
    return [_mistake(dict(detail)) for detail in error.errors(include_url=False)]


def _mistake(detail: dict[str, Any]) -> Mistake:
    # The input is never quoted back, except for a choice: it may be a secret.
    place, context = detail["loc"], detail.get("ctx", {})
    if cause := context.get("error"):
        return Mistake(str(cause), *place, *getattr(cause, "place", ()))
    if detail["type"] == "missing":
        return Mistake(f"'{place[-1]}' is missing. Add it.", *place)
    if detail["type"] == "literal_error":
        given = str(detail["input"])
        choices = [choice.strip("' ") for choice in context["expected"].replace(" or ", ",").split(",")]
        return Mistake(f"'{given}' is not a choice here. {suggest(given, choices)}", *place)
    if detail["input"] is None:
        return Mistake("This has no value. Give it one, or remove the line.", *place)
    return Mistake(WORDING.get(detail["type"], f"{detail['msg']}."), *place)
