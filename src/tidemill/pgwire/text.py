"""A client's SQL as tokens: split into statements, and with its parameters filled in."""

import re
from collections.abc import Iterator, Sequence

from tidemill.connectors.postgres import script
from tidemill.pgwire.messages import Refused
from tidemill.pgwire.types import TYPES

PARAMETER = re.compile(r"\$[0-9]{1,5}")
MAX_PARAMETERS = 65_535
SPELLINGS = {"int": TYPES["int4"], **{kind.words: kind for kind in TYPES.values() if kind.words}, **TYPES}


def tokens(sql: str) -> Iterator[re.Match[str]]:
    for token in script.tokens(sql):
        text = token[0]
        if text in ("'", '"') or (text[0] == "$" and not token["tag"] and sql.startswith("$", token.end())):
            raise Refused(
                "42601", f"The quote {text} on line {sql.count(chr(10), 0, token.start()) + 1} is not closed."
            )
        yield token


def words(sql: str) -> list[str]:
    return [token[0].lower() for token in tokens(sql)]


def split(sql: str) -> list[str]:
    found: list[str] = []
    start, end = None, 0
    for token in tokens(sql):
        if token[0] != ";":
            start, end = token.start() if start is None else start, token.end()
        elif start is not None:
            found.append(sql[start:end])
            start = None
    found += [] if start is None else [sql[start:end]]
    # Alone, it keeps its comments and so its line numbers.
    return [sql[:end]] if len(found) == 1 and not sql.lstrip().startswith(";") else found


def parameter_types(sql: str, given: list[int], dialect: str) -> list[int]:
    """One for each parameter: as the client gave it, or as the SQL casts it, or else 0."""
    types, said = dict(enumerate(given)), words(sql)
    for at, word in enumerate(said):
        if PARAMETER.fullmatch(word) and not types.get(number := int(word[1:]) - 1):
            if not 0 <= number < MAX_PARAMETERS:
                raise Refused("42P02", f"There is no parameter {word}.")
            cast = [*said[at + 1 : at + 5], "", "", "", ""]
            kind = SPELLINGS.get(cast[2]) if cast[:2] == [":", ":"] and cast[3] != "with" else None
            if kind is None and dialect == "duckdb" and said[at - 2 : at] in (["any", "("], ["all", "("]):
                kind, cast[3] = TYPES["text"], "["  # it cannot read an array from text by itself
            types[number] = 0 if kind is None else kind.array_oid if cast[3] == "[" else kind.oid
    return [types.get(number, 0) for number in range(max(types, default=-1) + 1)]


def filled(sql: str, literals: Sequence[str], most: int) -> str:
    parts, end, size = [], 0, len(sql)
    for token in tokens(sql) if literals else ():
        if PARAMETER.fullmatch(token[0]):
            value = literals[int(token[0][1:]) - 1]
            if (size := size + len(value)) > most:
                raise Refused("54000", f"With its parameters, the SQL is over {most:,} characters.")
            # Or a quote could join with what stands beside it.
            gaps = [" " * sql[at : at + 1].isalnum() for at in (token.start() - 1, token.end())]
            parts += [sql[end : token.start()], value.join(gaps)]
            end = token.end()
    return "".join([*parts, sql[end:]])
