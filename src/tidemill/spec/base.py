"""What every definition is made of."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer, model_validator

from tidemill.core.durations import format_duration, parse_duration
from tidemill.core.errors import BadInput, suggest

Place = tuple[str | int, ...]


class Mistake(BadInput):
    """Bad input at a place in a definition: the keys that lead there, from the definition at hand."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place: Place = place


@contextmanager
def within(*place: str | int) -> Iterator[None]:
    """Places the bad input found inside under these keys."""
    try:
        yield
    except BadInput as error:
        raise Mistake(str(error), *place, *getattr(error, "place", ())) from None


def unknown_key(key: str | int, known: Iterable[str]) -> Mistake:
    return Mistake(f"Unknown key '{key}'. {suggest(str(key), known)}", key)


class Definition(BaseModel):
    # Schemas are built on first use: most commands need few of them.
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, serialize_by_alias=True, coerce_numbers_to_str=True
    )

    def written(self) -> dict[str, Any]:
        """What was said, in its plainest form: validating this gives the same definition."""
        return self.model_dump(mode="json", exclude_unset=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:  # `customers:` with nothing after it means all the defaults
            return {}
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise unknown_key(key, known)
        return data


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,99}", text):
        raise BadInput(f"'{text}' cannot be a name. Use up to 100 letters, digits, '_' and '-'.")
    return text


def check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        known = available_timezones()
        same_city = [zone for zone in sorted(known) if zone.lower().endswith(name.lower().split("/")[-1])]
        hint = f"Did you mean '{same_city[0]}'?" if same_city else "Use a name such as Europe/Berlin or UTC."
        raise BadInput(f"Unknown timezone '{name}'. {hint}") from None
    return name


def _duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(str(value))


def _lookback(value: object) -> int | timedelta:
    return int(str(value)) if re.fullmatch(r"[0-9]{1,18}", str(value)) else _duration(value)


Name = Annotated[str, AfterValidator(_name)]
Timezone = Annotated[str, AfterValidator(check_timezone)]
Duration = Annotated[
    timedelta,
    BeforeValidator(_duration, json_schema_input_type=str),
    PlainSerializer(format_duration, return_type=str),
]
# A duration, or a count.
Lookback = Annotated[
    int | timedelta,
    BeforeValidator(_lookback, json_schema_input_type=str | int),
    PlainSerializer(lambda value: value if isinstance(value, int) else format_duration(value), return_type=int | str),
]
T = TypeVar("T")
# A list that may be written as its only item: `after: shop`.
Several = Annotated[list[T], BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)]
