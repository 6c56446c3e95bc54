"""Splits a server's SQL into statements, and fills in their parameters."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidemill.core.errors import BadInput
from tidemill.warehouse.protocol import Parameters


class Splitter(NamedTuple):
    # Matches a word, a quoted text, a sign, a `--` comment, or the `/*` that opens one.
    token: re.Pattern[str]
    # Writes a parameter's value as a literal.
    typed: Callable[[object], str]

    def tokens(self, sql: str) -> Iterator[re.Match[str]]:
        at = 0
        while found := self.token.search(sql, at):
            at = found.end()
            if found[0] == "/*":  # these nest
                depth = 1
                while depth and (mark := re.compile(r"/\*|\*/").search(sql, at)):
                    depth, at = depth + (1 if mark[0] == "/*" else -1), mark.end()
                if depth:
                    raise BadInput("A comment that starts with /* is not closed.")
            elif not found[0].startswith("--"):
                yield found

    def words(self, sql: str) -> list[str]:
        return [token[0].lower() for token in self.tokens(sql)]

    def statements(self, sql: str, parameters: Parameters | None, whole: bool = False) -> list[str]:
        """Each starts with as many line breaks as came before it, so errors give the script's own lines."""
        given = {f"${name}".lower(): value for name, value in (parameters or {}).items()}
        found: list[str] = []
        parts: list[str] = []
        end = depth = 0
        for token in self.tokens(sql):
            text = token[0]
            if text == ";" and depth <= 0 and not whole:
                found, parts = [*found, "".join(parts)], []
                continue
            depth += (text == "(") - (text == ")")
            parts.append(sql[end : token.start()] if parts else "\n" * sql.count("\n", 0, token.start()))
            parts.append(self.typed(given[text.lower()]) if text.lower() in given else text)
            end = token.end()
        return [statement for statement in (*found, "".join(parts)) if statement]


def first_line(statement: str) -> int:
    return len(statement) - len(statement.lstrip("\n")) + 1
