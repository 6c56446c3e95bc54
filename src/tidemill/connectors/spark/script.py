"""Spark's statements as text: splitting them, filling parameters, and what a reader may not call."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from tidemill.connectors.splitting import Splitter
from tidemill.core.errors import Forbidden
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


SPLITTER = Splitter(TOKEN, _typed)
tokens, words = SPLITTER.tokens, SPLITTER.words


def statements(sql: str, parameters: Parameters | None) -> list[str]:
    said = [word for word in words(sql) if word != ";"]
    # Spark runs BEGIN … END as one statement.
    return SPLITTER.statements(sql, parameters, whole=said[:1] == ["begin"] and said[-1] == "end")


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
