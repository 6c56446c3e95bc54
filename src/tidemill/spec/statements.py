"""SQL typed outside a job: whether it reads, and otherwise the one step that does what it says."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ValidationError

from tidemill.core.errors import BadInput, Conflict, NotFound, suggest
from tidemill.spec import syntax
from tidemill.spec.base import Mistake
from tidemill.spec.cache import DropCacheStep, Refresh, model_step
from tidemill.spec.connections.base import WAREHOUSE, Connection
from tidemill.spec.lineage import Catalog, unqualified
from tidemill.spec.mistakes import mistakes
from tidemill.spec.models import Cache, Model, resolve_models
from tidemill.spec.scope import Scope
from tidemill.spec.steps import SqlStep, Step

COMMENT = r"--[^\n]*|/\*.*?\*/"
GAP = rf"(?:\s|\ufeff|{COMMENT})*+"
NAME = r"""(?P<name>(?:"[^"]+"|[\w.-])++)"""
FLAGS = re.IGNORECASE | re.DOTALL
CACHE_STATEMENT = re.compile(rf"{GAP}(?:(refresh|drop)\b{GAP})?cache\b", FLAGS)
FORMS = {
    "cache": (
        rf"(?P<kind>mapping|view)\b{GAP}{NAME}{GAP}(?:options{GAP}\((?P<options>.*)\))?",
        "CACHE MAPPING|VIEW name [OPTIONS (…)]",
    ),
    "refresh": (rf"{NAME}{GAP}(?:(?P<full>full)|where\b(?P<where>.+))?", "REFRESH CACHE name [FULL | WHERE …]"),
    "drop": (rf"(?P<if_exists>if\s+exists\s{GAP})?{NAME}", "DROP CACHE [IF EXISTS] name"),
}
WORD = r"""'(?:[^']|'')*'|"[^"]*"|[\w.-]++"""
OPTION = re.compile(rf"{GAP}({WORD})\s*[=:]?\s*({WORD}|[(\[][^)\]]*[)\]]){GAP}(?:,{GAP}|$)", FLAGS)
READS = {"select", "from", "values", "table", "with", "describe", "desc", "show", "summarize", "pivot", "unpivot", "("}
# Any other first word is a slip, which the engine explains best and which needs no run.
OTHERS = re.compile(
    "insert|update|delete|merge|truncate|create|drop|alter|comment|call|do|analy[sz]e|vacuum|force|checkpoint|begin"
    "|start|refresh|reindex|cluster|grant|revoke|lock|notify|set|copy|attach|detach|export|import|install|load|pragma"
    "|optimize|msck|repair|replace",
    FLAGS,
)
MAX_TITLE = 80


@dataclass(frozen=True)
class Statement:
    """Store `models` as a new revision first, then run `step`: that is all that a model run is."""

    step: Step
    title: str
    # The models whose definition it changes.
    models: dict[str, Model] = field(default_factory=dict)


def classify(sql: str, dialect: str = "duckdb") -> Literal["read", "cache", "write"]:
    """Chooses the way in. It is no guard: `Warehouse.read` refuses whatever is not a read."""
    if CACHE_STATEMENT.match(sql):
        return "cache"
    first = re.match(rf"{GAP}(explain\s+(?:analy[sz]e\s)?{GAP})?(\w+|\(|$)", sql, FLAGS)
    if first and first[2] and first[2].lower() not in READS:
        return "write" if OTHERS.fullmatch(first[2]) else "read"
    if not first or not re.search(r";\s*\S|\b(insert|update|delete|merge|into)\b", sql, FLAGS):
        return "read"
    try:
        return "read" if all(map(syntax.is_query, syntax.parse(sql[first.start(2) :], dialect))) else "write"
    except Mistake:
        return "read"


def plan(
    sql: str, models: Mapping[str, Model], connections: Mapping[str, Connection], connection: str = WAREHOUSE
) -> Statement:
    """For a cache statement or a write. `models` are resolved, and `connections` include the warehouse."""
    scope = Scope("", "", connections, models)
    if not (start := CACHE_STATEMENT.match(sql)):
        script = SqlStep(sql=sql, connection=connection).resolve(scope)
        return Statement(script, _title(sql, script.writes))
    verb = (start[1] or "cache").lower()
    pattern, form = FORMS[verb]
    if not (said := re.fullmatch(rf"{GAP}{pattern}{GAP};?{GAP}", sql[start.end() :], FLAGS)):
        raise BadInput(f"Write this statement on its own, as: {form}")
    typed = said["name"].replace('"', "")
    if (name := next((name for name in models if name.lower() == typed.lower()), None)) is None:
        raise NotFound(f"No model is named '{typed}'. {suggest(typed, models)}")
    model = models[name]
    if verb == "cache":
        if said["kind"].lower() != model.kind:
            raise BadInput(f"{name} is a {model.kind}. Write CACHE {model.kind.upper()} {name}.")
        cache = model.cache or Cache() if said["options"] is None else _options(said["options"])
        changed = resolve_models({**models, name: model.model_copy(update={"cache": cache})}, connections)
        step = model_step(name, Scope("", "", connections, changed), Catalog(changed), Refresh(full=True))
        return Statement(step, f"Cache {name}", {name: changed[name]} if cache != model.cache else {})
    if model.cache is None and not (verb == "drop" and said["if_exists"]):
        raise Conflict(f"{name} has no cache. Make one with CACHE {model.kind.upper()} {name}.")
    if verb == "drop":
        title = f"Drop the cache of {name}"
        if model.cache is None:
            return Statement(DropCacheStep(model=name), title)
        dropping = DropCacheStep(model=name, connection=model.cache.connection, table=model.cache.table(name))
        return Statement(dropping, title, {name: model.model_copy(update={"cache": None})})
    where = said["where"] and syntax.without_semicolon(said["where"], "duckdb").strip()
    refresh = Refresh(full=bool(said["full"]), where=where)
    if said["where"]:
        Refresh(where=said["where"]).check(name, model.cache)
    return Statement(model_step(name, scope, Catalog(models), refresh), f"Refresh {name}")


def _title(sql: str, writes: list[str]) -> str:
    """Without the statement's values, where it has a table to go by."""
    words = re.sub(rf"^{GAP}", "", sql, flags=FLAGS).split()
    verb = words[0].capitalize()
    if writes:
        opening = {"Insert": "Insert into", "Delete": "Delete from", "Merge": "Merge into"}.get(verb, verb)
        plain = verb.lower() not in (*READS, "begin", "begin;", "start") and len(writes) == 1
        title = f"{opening if plain else 'Change'} {', '.join(map(unqualified, writes))}"
    else:
        title = " ".join([verb, *words[1:MAX_TITLE]]).partition("(")[0].rstrip("; ") or "SQL"
    return title if len(title) <= MAX_TITLE else title[: MAX_TITLE - 1] + "…"


def _options(text: str) -> Cache:
    options: dict[str, Any] = {}
    at = 0
    while text[at:].strip():
        if not (option := OPTION.match(text, at)):
            raise BadInput("Write the options like this: OPTIONS (partition day, lookback '3d', index (day, shop)).")
        key, value, at = _unquoted(option[1]).lower(), option[2], option.end()
        if key in options:
            raise BadInput(f"The option '{key}' is here twice. Keep one.")
        if value[0] in "([":
            options[key] = [_unquoted(word) for word in re.findall(WORD, value)]
        else:
            options[key] = re.split(r"\s*,\s*", _unquoted(value)) if key == "index" else _unquoted(value)
    try:
        return Cache.model_validate(options)
    except ValidationError as error:
        raise BadInput(" ".join(str(mistake) for mistake in mistakes(error))) from None


def _unquoted(word: str) -> str:
    return word[1:-1].replace("''", "'") if word[0] in "'\"" else word
