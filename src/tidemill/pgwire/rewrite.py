"""Makes a client's questions about PostgreSQL's catalog into DuckDB's SQL. All other text stays as it is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from tidemill.pgwire import text
from tidemill.pgwire.catalog import ABSENT, CLASSES, FUNCTIONS, RELATIONS, WORDS, with_clause
from tidemill.pgwire.messages import Refused
from tidemill.pgwire.types import TYPES
from tidemill.warehouse.protocol import literal

SIGNS = re.compile("|".join(["pg_", "information_schema", "::", *FUNCTIONS, *WORDS]), re.IGNORECASE)
CASTS = {"regclass": "bigint", "regtype": "text", "regproc": "text", "regnamespace": "text", "name": "text"}
OPENERS, CLOSERS = ("(", "["), (")", "]")
MAX_DEPTH = 100
MAX_EXPANSION = 4_000_000


@dataclass
class Token:
    # The space and comments before it.
    gap: str
    text: str

    @property
    def word(self) -> str:
        return self.text.lower()


def for_duckdb(sql: str, user: str, database: str, settings: Mapping[str, str]) -> str:
    if not SIGNS.search(sql):
        return sql
    found, end = [], 0
    for token in text.tokens(sql):
        found.append(Token(sql[end : token.start()], token[0]))
        end = token.end()
    # A person's \dt should list every schema. A program would take such names to need none.
    sees_all = str(settings["application_name"] == "psql")
    rewriter = Rewriter(found, {"user": literal(user), "database": literal(database), "sees_all": sees_all})
    if empty := rewriter.about_nothing():
        return empty
    rewritten = rewriter.rewrite(0, len(found), 0)
    if not rewriter.named:
        return rewritten
    ours = with_clause(rewriter.named, user, database, settings)
    first = next(text.tokens(rewritten))
    if first[0].lower() != "with":
        return f"with {ours} {rewritten}"
    end = list(text.tokens(rewritten))[1].end() if found[1].word == "recursive" else first.end()
    return f"{rewritten[:end]} {ours},{rewritten[end:]}"


class Rewriter:
    def __init__(self, tokens: list[Token], facts: dict[str, str]) -> None:
        self._tokens, self._facts = tokens, facts
        # The catalog's relations that the result needs.
        self.named: set[str] = set()

    def about_nothing(self) -> str | None:
        """For a plain list of what the warehouse has none of, a query with as many columns and no rows."""
        columns = 1
        for at in self._level(0, len(self._tokens)):
            columns += self._word(at) == ","
            if self._word(at) == "from":
                absent = self._words(at + 1, 2) == ["pg_catalog", "."] and self._word(at + 3) in ABSENT
                return f"select {', '.join(['null::text'] * columns)} where false" if absent else None
        return None

    def rewrite(self, at: int, end: int, depth: int) -> str:
        parts = []
        while at < end:
            start = at
            replacement, at = self._replace(at, depth)
            # PostgreSQL names such a column after its function.
            name = self._word(start + 2 if self._word(start) == "pg_catalog" else start)
            alone = start == 1 and self._word(0) == "select" and self._word(at) in ("", "from")
            alias = f" as {name}" if alone and (name in FUNCTIONS or name in WORDS) and replacement != name else ""
            parts += [self._tokens[start].gap, replacement, alias]
        return "".join(parts)

    def _replace(self, at: int, depth: int) -> tuple[str, int]:
        """What stands for the tokens from here on, and where the next ones start."""
        word, original = self._word(at), self._tokens[at].text
        if word[0] == "'" and self._words(at + 1, 2) == [":", ":"] and (known := self._by_name(word, at + 3)):
            return known
        quoted = self._word(at + 2)
        if (
            word == "cast"
            and quoted[:1] == "'"
            and self._word(at + 3) == "as"
            and (known := self._by_name(quoted, at + 4))
        ):
            return known[0], known[1] + 1
        if word == "operator" and self._words(at + 1, 3) == ["(", "pg_catalog", "."]:
            close = self._close(at + 1)
            return "".join(token.text for token in self._tokens[at + 4 : close]), close + 1
        if word == "collate" and self._words(at + 1, 2) == ["pg_catalog", "."]:
            return "", at + 4
        if self._word(at - 1) == ".":
            return original, at + 1
        after_cast = self._words(at - 2, 2) == [":", ":"]
        qualified = word in ("pg_catalog", "information_schema") and self._word(at + 1) == "."
        schema, name_at = (word, at + 2) if qualified else ("", at)
        name = self._word(name_at).strip('"')
        if name in CASTS and (after_cast or (name != "name" and self._word(at - 1) == "as")):
            return CASTS[name], name_at + 1
        if name in FUNCTIONS and self._word(name_at + 1) == "(":
            return self._call(name, name_at + 1, depth)
        if word in WORDS and self._word(at + 1) != "(":
            return WORDS[word].format(**self._facts), at + 1
        relation = f"{schema}_{name}" if schema == "information_schema" else name
        if relation in RELATIONS and not relation.startswith("_"):
            self.named.add(relation)
            return self._relation(relation, name, name_at + 1), name_at + 1
        # DuckDB's own functions and types are not in this schema.
        if schema == "pg_catalog" and name_at < len(self._tokens) and (after_cast or self._word(name_at + 1) == "("):
            return self._tokens[name_at].text, name_at + 1
        return original, at + 1

    def _relation(self, relation: str, name: str, after: int) -> str:
        """One of information_schema keeps its short name, by which the query may qualify its columns."""
        following = self._word(after)
        bare = not following[:1].isalpha() or following in ("where", "join", "left", "inner", "order", "group", "on")
        if relation == name or following == ".":
            return name
        return f"{relation} as {name}" if bare and following[:1] != '"' else relation

    def _by_name(self, quoted: str, at: int) -> tuple[str, int] | None:
        """As in `'sales.daily'::regclass`."""
        at += 2 if self._word(at) == "pg_catalog" else 0
        name = quoted[1:-1].replace('"', "").removeprefix("pg_catalog.")
        match self._word(at):
            case "regclass" if name.isdecimal() or name in CLASSES:
                return str(CLASSES.get(name, name)), at + 1
            case "regclass":
                self.named.add("_relations")
                full = literal(name if "." in name else f"main.{name}")
                return f"(select _oid from _relations where lower(schema_name || '.' || _name) = {full})", at + 1
            case "regproc":
                return literal(name), at + 1
            case "regtype" if name in TYPES:
                return str(TYPES[name].oid), at + 1
        return None

    def _call(self, name: str, opening: int, depth: int) -> tuple[str, int]:
        if depth > MAX_DEPTH:
            raise Refused("54001", "These calls are nested too deeply.")
        close = self._close(opening)
        edges = [opening, *(at for at in self._level(opening + 1, close) if self._word(at) == ","), close]
        arguments = [self.rewrite(start + 1, end, depth + 1) for start, end in pairwise(edges)]
        template = FUNCTIONS[name]
        self.named |= RELATIONS.keys() & re.findall(r"from (\w+)", template)
        call = template.format(*(f"({each})" for each in [*arguments, "null"]), all=",".join(arguments), **self._facts)
        if len(call) > MAX_EXPANSION:
            raise Refused("54001", "These calls are nested too deeply.")
        return call, close + 1

    def _level(self, start: int, end: int) -> list[int]:
        """The tokens that are not inside brackets."""
        found, depth = [], 0
        for at in range(start, end):
            depth -= self._word(at) in CLOSERS
            if depth <= 0:
                found.append(at)
            depth += self._word(at) in OPENERS
        return found

    def _close(self, opening: int) -> int:
        depth = 0
        for at in range(opening, len(self._tokens)):
            depth += (self._word(at) in OPENERS) - (self._word(at) in CLOSERS)
            if not depth:
                return at
        raise Refused("42601", "A bracket is not closed.")

    def _word(self, at: int) -> str:
        return self._tokens[at].word if 0 <= at < len(self._tokens) else ""

    def _words(self, at: int, count: int) -> list[str]:
        return [self._word(each) for each in range(at, at + count)]
