"""Forms made from the definitions. templates/forms.html draws them.

    form = Form(Model, definition, visit.request.POST, stamp, {"sql": Hint("sql"), "connection": Hint(choices=names)})
    if visit.request.method == "POST" and form.save(visit, "model", name):
        return redirect(...)

A page draws as few of the fields as it likes: a key that is not shown, or not changed, stays exactly as it was.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from django.http import QueryDict
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from tidemill.actions.definitions import NEW, Invalid, find_item, save_definition
from tidemill.core.durations import format_duration
from tidemill.core.errors import BadInput, Conflict, Forbidden
from tidemill.spec.base import Mistake, Place
from tidemill.spec.mistakes import mistakes
from tidemill.store.definitions import Kind, diff
from tidemill.store.models import Role
from tidemill.web.fields import UNSET, Field, Group, Rows
from tidemill.web.templating import label
from tidemill.web.visit import Visit

ROOT = "f"
WIDGETS = {bool: "switch", int: "number", float: "number", Any: "json"}
LABELS = {
    "next_url": "Next URL",
    "oauth2": "OAuth 2",
    "api_key": "API key",
    "ca_file": "CA file",
    "token_url": "Token URL",
}


@dataclass(frozen=True)
class Hint:
    """What a page knows of a field and its definition does not. Its key is a path, with * for a row: `to.*.via`."""

    widget: str = ""
    label: str = ""
    description: str = ""
    # The only values, or else some to suggest.
    choices: Sequence[str] | None = None
    suggestions: Sequence[str] = ()
    # In the place of the definition's.
    type: Any = None
    default: Any = UNSET


class Form:
    def __init__(
        self,
        model: type[BaseModel],
        stored: dict[str, Any],
        posted: QueryDict,
        stamp: str = NEW,
        hints: Mapping[str, Hint] | None = None,
    ) -> None:
        self._posted, self._hints = posted, hints or {}
        self.sent = "stamp" in posted
        self.stamp = posted.get("overwrite") or posted.get("stamp", stamp)
        self.root = self._group(model, Field("group", ROOT, "", stored, posted), "", ())
        # For what is new. A page that lets people choose the name draws this too.
        self.name = Field("text", "name", "Name", UNSET, posted)
        # Those that belong to no field on the page.
        self.errors: list[str] = []
        # After a conflict: the stamp of what someone else saved, and what saving over it would change.
        self.theirs: tuple[str, list[str]] | None = None

    def __getitem__(self, path: str) -> Any:
        return self.root[path]

    @property
    def value(self) -> dict[str, Any]:
        return dict(self.root.value or {})

    @property
    def wrong(self) -> bool:
        return bool(self.errors or self.theirs) or self.name.wrong or self.root.wrong

    def save(
        self, visit: Visit, kind: Kind, name: str, definition: dict[str, Any] | None = None, place: Place = ()
    ) -> bool:
        """If not, the form now says why. Where it is only a part, give the whole `definition` and its `place` there."""
        visit.actor.require(Role.ADMIN, visit.workspace, "change what is defined")
        own = self.value
        definition = own if definition is None else definition
        if self.name.sent and not name:
            self.name.errors.append("Give it a name.")
        if not self.wrong:
            with self.checking(place):
                try:
                    save_definition(visit.actor, visit.workspace, kind, name, definition, self.stamp)
                except Conflict as conflict:
                    self._conflict(visit, kind, name, definition, conflict)
        return not self.wrong

    @contextmanager
    def checking(self, place: Place = ()) -> Iterator[None]:
        """Puts each refusal from inside at its field."""
        try:
            yield
        except (BadInput, Forbidden, ValidationError) as error:
            if isinstance(error, Mistake | ValidationError):
                found = mistakes(error)
            else:
                found = error.mistakes if isinstance(error, Invalid) else [Mistake(str(error))]
            for mistake in found:
                self._note(mistake, place)

    def _note(self, mistake: Mistake, place: Place) -> None:
        text, own = str(mistake), mistake.place[: len(place)] == place
        if self.name.sent and text.startswith(f"'{self.name.value}' cannot "):
            self.name.errors.append(text)
        elif shown := [each for each in self.root.trail(mistake.place[len(place) :]) if own and each.sent]:
            missing = text.endswith("is missing. Add it.") and not isinstance(shown[-1], Group)
            shown[-1].errors.append("This is needed." if missing else text)
        else:
            self.errors.append(f"{'.'.join(map(str, mistake.place))}: {text}".removeprefix(": "))

    def _conflict(self, visit: Visit, kind: Kind, name: str, definition: dict[str, Any], conflict: Conflict) -> None:
        if self.stamp == NEW:
            (self.name.errors if self.name.sent else self.errors).append(str(conflict))
        elif (theirs := find_item(visit.workspace, kind, name))[1] == self.stamp:
            self.errors.append(str(conflict))
        else:
            # A connection's new values may be secrets.
            self.theirs = theirs[1], [] if kind == "connection" else diff(theirs[0], definition)

    def _field(self, info: FieldInfo, key: str, name: str, path: str, stored: Any, above: tuple[type, ...]) -> Field:
        hint = self._hints.get(path, Hint())
        kind, optional = _bare(hint.type or info.annotation)
        origin, inner = get_origin(kind), get_args(kind)
        field = Field("text", name, hint.label or LABELS.get(key) or label(key), stored, self._posted, _default(info))
        field.description, field.choices = hint.description or info.description or "", hint.choices or hint.suggestions
        field.default = field.default if hint.default is UNSET else hint.default
        if hint.widget:
            field.widget = hint.widget
        elif origin is list and _bare(inner[0])[0] in (str, Any):
            field.widget = "words" if hint.choices is None else "several"
        elif origin in (list, dict) and isinstance(stored or origin(), origin):
            item = FieldInfo.from_annotation(inner[-1])
            field.widget = "rows"
            return Rows(
                **vars(field),
                keyed=origin is dict,
                make=lambda name, stored: self._field(item, "value", name, f"{path}.*", stored, above),
            )
        elif isinstance(kind, type) and issubclass(kind, BaseModel):
            if kind in above or not isinstance(stored or {}, dict):
                field.widget = "json"
                return field
            return self._group(kind, field, f"{path}.", above, optional=optional)
        elif origin is Literal or hint.choices is not None:
            field.widget, field.choices = "choice", inner if hint.choices is None else hint.choices
        elif "writeOnly" in repr((info.annotation, info.metadata)):
            field.widget = "secret"
        else:
            lines = isinstance(stored, str) and "\n" in stored
            field.widget = "json" if origin in (list, dict) else WIDGETS.get(kind, "area" if lines else "text")
        return field

    def _group(
        self, model: type[BaseModel], field: Field, path: str, above: tuple[type, ...], *, optional: bool = False
    ) -> Group:
        field.widget = "group"
        group = Group(**vars(field), optional=optional)
        defaults = field.default if isinstance(field.default, dict) else {}
        for attribute, info in model.model_fields.items():
            # A single choice, such as a connection's kind, is no question.
            if get_origin(info.annotation) is not Literal or get_args(info.annotation)[1:]:
                key = info.alias or attribute
                stored = (field.stored or {}).get(key, UNSET)
                made = self._field(info, key, f"{field.name}.{key}", path + key, stored, (*above, model))
                made.default = defaults.get(key, made.default)
                group.fields[key] = made
        return group


def _bare(kind: Any) -> tuple[Any, bool]:
    """A type without its annotations, and whether it may be None. Of several, text can say any."""
    if get_origin(kind) is Annotated:
        return _bare(get_args(kind)[0])
    if get_origin(kind) not in (Union, UnionType):
        return kind, False
    members = [each for each in get_args(kind) if each is not NoneType]
    return str if members[1:] else _bare(members[0])[0], NoneType in get_args(kind)


def _default(info: FieldInfo) -> Any:
    default = None if info.is_required() else info.get_default(call_default_factory=True)
    if isinstance(default, BaseModel):
        return default.model_dump(mode="json", exclude_unset=True)
    return (
        UNSET if default in (None, [], {}) else format_duration(default) if isinstance(default, timedelta) else default
    )
