"""The kinds of field in a form. Each shows a stored value, and reads what came back."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.http import QueryDict

from tidemill.core.errors import BadInput

# The value of a key that a definition leaves out.
UNSET: Any = type("Unset", (), {"__bool__": lambda _: False})()


@dataclass
class Field:
    """`widget` is text, area, sql, number, json, switch, choice, words, several or secret."""

    widget: str
    name: str
    label: str
    stored: Any
    posted: QueryDict
    default: Any = UNSET
    description: str = ""
    # What a choice offers, or what is suggested for text and words.
    choices: Sequence[str] = ()
    errors: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"field-{self.name.replace('.', '-')}"

    @property
    def sent(self) -> bool:
        """Whether the page showed it."""
        return self.name in self.posted

    @property
    def placeholder(self) -> str:
        return self._write(self.default)

    @property
    def text(self) -> str:
        if not self.sent or self.widget == "secret":
            return self._original
        if self.widget == "several":
            return self._write([each for each in self.posted.getlist(self.name) if each])
        return str(self.posted[self.name]).replace("\r\n", "\n")

    @property
    def words(self) -> list[str]:
        try:
            lines = list(csv.reader(io.StringIO(self.text), skipinitialspace=True))
        except csv.Error:
            raise BadInput("Write these with a comma between them.") from None
        return [word.strip() for line in lines for word in line if word.strip()]

    @property
    def options(self) -> list[str]:
        """With what is chosen now, even if that is no longer on offer."""
        return list(
            dict.fromkeys(filter(None, [*self.choices, *(self.words if self.widget == "several" else [self.text])]))
        )

    @property
    def said(self) -> bool:
        """Whether there is something to see in it."""
        return self.value is not UNSET or self.wrong

    @property
    def wrong(self) -> bool:
        return bool(self.errors)

    @cached_property
    def value(self) -> Any:
        try:
            return self._read()
        except BadInput as mistake:
            self.errors.append(str(mistake))
            return self.stored

    def trail(self, place: Sequence[str | int]) -> Iterator[Field]:
        """The fields on the way to a place in its value."""
        yield self

    @property
    def _original(self) -> str:
        shows_default = self.stored is UNSET and self.widget in ("switch", "choice", "several")
        return "" if self.widget == "secret" else self._write(self.default if shows_default else self.stored)

    def _write(self, value: Any) -> str:
        if value is UNSET or value is None:
            return ""
        if self.widget in ("words", "several"):
            words = map(str, value if isinstance(value, list) else [value])
            return ", ".join('"' + word.replace('"', '""') + '"' if set(word) & set(',"') else word for word in words)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def _read(self) -> Any:
        if self.widget == "secret":
            return self.posted.get(self.name) or (UNSET if f"{self.name}.forget" in self.posted else self.stored)
        if self.text == self._original:
            return self.stored
        if self.widget in ("words", "several"):
            return self.words or ([] if self.default and self.widget == "several" else UNSET)
        if not (text := self.text.strip()):
            return UNSET
        if self.widget in ("number", "switch", "json"):
            with suppress(ValueError, RecursionError):
                return json.loads(text)
            if self.widget == "json" and text[0] in "{[":
                raise BadInput('This is not valid JSON. Write it like {"name": "value"}.')
        return text


@dataclass
class Group(Field):
    """A definition inside another. One that may be left out has a switch."""

    fields: dict[str, Field] = field(default_factory=dict)
    optional: bool = False

    def __getitem__(self, path: str) -> Any:
        key, _, rest = path.partition(".")
        found: Any = self.fields[key]
        return found[rest] if rest else found

    def but(self, *keys: str) -> list[Field]:
        return [each for key, each in self.fields.items() if key not in keys]

    @property
    def on(self) -> bool:
        return not self.optional or (self.text == "true" if self.sent else isinstance(self.stored, dict))

    @property
    def wrong(self) -> bool:
        return bool(self.errors) or (self.on and any(each.wrong for each in self.fields.values()))

    def trail(self, place: Sequence[str | int]) -> Iterator[Field]:
        yield self
        if place and self.on and (inner := self.fields.get(str(place[0]))):
            yield from inner.trail(place[1:])

    def _read(self) -> Any:
        if not self.on:
            return UNSET if self.sent else self.stored
        merged = dict(self.stored or {}) | {key: each.value for key, each in self.fields.items()}
        value = {key: item for key, item in merged.items() if item is not UNSET}
        return value if value or self.optional or self.stored == {} else UNSET


@dataclass
class Row:
    # Its position in the stored value, or a word if it is new.
    id: str
    # None in a list.
    key: Field | None
    item: Field

    @property
    def errors(self) -> list[str]:
        return self.key.errors if self.key else []


@dataclass
class Rows(Field):
    """A list or a mapping, whose rows people add and remove."""

    # Makes the item of a row from its name and its stored value.
    make: Callable[[str, Any], Field] = field(kw_only=True)
    keyed: bool = False

    @cached_property
    def rows(self) -> list[Row]:
        ids = filter(None, self.posted.getlist(self.name)) if self.sent else self._stored
        return [self.row(each) for each in dict.fromkeys(ids)]

    @cached_property
    def _stored(self) -> dict[str, tuple[Any, Any]]:
        pairs = self.stored.items() if isinstance(self.stored, dict) else ((UNSET, each) for each in self.stored or ())
        return {str(index): pair for index, pair in enumerate(pairs)}

    def row(self, id: str) -> Row:
        key, item = self._stored.get(id, (UNSET, UNSET))
        name = f"{self.name}.{id}"
        named = Field("text", f"{name}.key", "Name", key, self.posted, choices=self.choices) if self.keyed else None
        return Row(id, named, self.make(f"{name}.is", item))

    @property
    def wrong(self) -> bool:
        return bool(self.errors) or any(row.errors or row.item.wrong for row in self.rows)

    def trail(self, place: Sequence[str | int]) -> Iterator[Field]:
        yield self
        for index, row in enumerate(row for row in self.rows if row.key or row.item.value is not UNSET):
            if place and place[0] == (row.key.value if row.key else index):
                yield from row.item.trail(place[1:])

    def _read(self) -> Any:
        if not self.sent:
            return self.stored
        if not self.keyed:
            return [row.item.value for row in self.rows if row.item.value is not UNSET] or UNSET
        value: dict[str, Any] = {}
        for row in self.rows:
            assert row.key
            key, item = row.key.value, row.item.value
            if key in value:
                row.errors.append(f"'{key}' is here twice. Keep one.")
            elif key:
                value[key] = (row.item.default or None) if item is UNSET else item
            elif item is not UNSET:
                row.errors.append("Give it a name, or remove it.")
        return value or UNSET
