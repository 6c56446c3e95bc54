"""Spark's statements as text: splitting them, filling parameters, and what a reader may not call."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from tidemill.core.errors import BadInput, Forbidden
from tidemill.warehouse.protocol import READS_ONLY, Parameters, Spelling

TOKEN = re.compile(
    r"""--(?:\\\n|[^\n\r])*+|/\*(?!\+)|[rR]'[^']*+'|[rR]"[^"]*+"|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*+`
    |\$?\w+|\S""",
    re.VERBOSE | re.DOTALL,
)
# These run any Java method.
REFUSED = ("reflect", "try_reflect", "java_method")


def quote(identifier: str) -> str:
    return "`" + identifier.replace("`", "``") + "`"


def literal(text: str | None) -> str:
    # Spark would fill in ${…} even between quotes.
    return "null" if text is None else "'" + re.sub(r"['\\$]", lambda found: f"\\u{ord(found[0]):04x}", text) + "'"


SPELLING = Spelling(quote, literal, text="string", instant="timestamp_ltz", inline="as")


def tokens(sql: str) -> Iterator[re.Match[str]]:
    at = 0
    while found := TOKEN.search(sql, at):
        at = found.end()
        if found[0] == "/*":  # these nest
            depth = 1
            while depth and (mark := re.compile(r"/\*|\*/").search(sql, at)):
                depth, at = depth + (1 if mark[0] == "/*" else -1), mark.end()
            if depth:
                raise BadInput("A comment that starts with /* is not closed.")
        elif not found[0].startswith("--"):
            yield found


def words(sql: str) -> list[str]:
    return [token[0].lower() for token in tokens(sql)]


def statements(sql: str, parameters: Parameters | None) -> list[str]:
    """Each starts with as many line breaks as came before it, so errors give the script's own lines."""
    given = {f"${name}".lower(): value for name, value in (parameters or {}).items()}
    said = [word for word in words(sql) if word != ";"]
    block = said[:1] == ["begin"] and said[-1] == "end"  # Spark runs BEGIN … END as one statement
    found: list[str] = []
    parts: list[str] = []
    end = 0
    for token in tokens(sql):
        if (text := token[0]) == ";" and not block:
            found, parts = [*found, "".join(parts)], []
            continue
        parts.append(sql[end : token.start()] if parts else "\n" * sql.count("\n", 0, token.start()))
        parts.append(_typed(given[text.lower()]) if text.lower() in given else text)
        end = token.end()
    return [statement for statement in (*found, "".join(parts)) if statement]


def _typed(value: object) -> str:
    match value:
        case None | str():
            return literal(value)
        case bool() | int():
            return f"({value})"
        case float():
            return f"cast('{value!r}' as double)"
        case Decimal():
            return f"({value:f}BD)"
        case bytes():
            return f"x'{value.hex()}'"
        case datetime():
            return f"timestamp_ltz'{value.astimezone(UTC)}'" if value.tzinfo else f"timestamp_ntz'{value}'"
        case date():
            return f"date'{value}'"
        case timedelta():
            return f"make_dt_interval({value.days}, 0, 0, {value.seconds}.{value.microseconds:06})"
        case list() | tuple():
            return f"array({', '.join(map(_typed, value))})"
    return literal(str(value))


def only_read(found: list[str]) -> str:
    """The single SELECT among a user's statements, in a form that can be nothing else."""
    said = words(found[0]) if len(found) == 1 else [""]
    if said[0] in ("show", "describe", "desc") or (said[0] == "explain" and "analyze" not in said[:2]):
        return found[0]
    if said[0] not in ("select", "with", "from", "values", "table", "("):
        raise Forbidden(READS_ONLY)
    for word, following in zip(said, [*said[1:], ""], strict=True):
        if following == "(" and word.strip("`") in REFUSED:
            raise Forbidden(f"{word.strip('`')}() is not allowed here.")
        if (word, following) in (("insert", "into"), ("insert", "overwrite")):
            raise Forbidden(READS_ONLY)
    return f"({found[0]}\n)"
