"""Answers one statement of a client: about its session, from the catalog, or through `SqlSession`."""

from collections.abc import Callable

from tidemill.actions.sql import SqlSession
from tidemill.pgwire import text
from tidemill.pgwire.answers import Answer
from tidemill.pgwire.greeting import Credentials
from tidemill.pgwire.messages import Refused
from tidemill.pgwire.rewrite import for_duckdb
from tidemill.pgwire.settings import Settings
from tidemill.pgwire.types import Column
from tidemill.spec.statements import classify
from tidemill.store.models import Role, Run

TAGS = {"insert": "INSERT 0 {}", "update": "UPDATE {}", "delete": "DELETE {}", "merge": "MERGE {}"}
TWO_WORDS = ("create", "drop", "alter", "cache", "refresh")
QUERIES = ("select", "with", "from", "values", "table", "(")


class Statements:
    def __init__(self, credentials: Credentials, notify: Callable[[str, str], None]) -> None:
        """`notify` takes a severity and a text."""
        self._credentials, self._notify = credentials, notify
        self.session = SqlSession(*credentials.check())
        self.settings = Settings(lambda warning: notify("WARNING", warning))
        self.settings.values["application_name"] = credentials.options.get("application_name", "")
        self.admit()
        if self.session.dialect == "postgres":  # a client goes by the version when it reads the catalog
            names = ("server_version", "server_version_num", "search_path")
            found = self.session.read("select " + ", ".join(f"current_setting('{n}') as {n}" for n in names))
            self.settings.values |= found.read_all().to_pylist()[0]

    def admit(self) -> None:
        self.session.actor, self.session.workspace = self._credentials.check()
        self.settings.values["timezone"] = self.session.workspace.limits.timezone

    def gives_rows(self, sql: str) -> bool:
        said = text.words(sql)
        own = said and said[0] != "show" and Settings(lambda _: None).answer(said)
        return bool(said) and not own and self._kind(sql) == "read"

    def is_script(self, statements: list[str]) -> bool:
        """Several statements with a write among them are one run, and one transaction."""
        verbs = [text.words(statement)[0] for statement in statements]
        ends = verbs[-1] in ("commit", "end") or not {"begin", "start"} & set(verbs)
        kinds = {
            self._kind(each)
            for each, verb in zip(statements, verbs, strict=True)
            if verb not in ("begin", "start", "set")
        }
        return len(statements) > 1 and ends and "write" in kinds and not {"set", "rollback", "abort"} & set(verbs)

    def columns(self, sql: str) -> list[Column] | None:
        if not self.gives_rows(sql):
            return None
        if text.words(sql)[0] not in QUERIES:
            return self.answer(sql).columns
        return Answer(rows=self.session.read(f"select * from ({self._translated(sql)}\n) as described limit 0")).columns

    def answer(self, sql: str) -> Answer:
        return self.settings.answer(text.words(sql)) or self.execute(sql)

    def execute(self, sql: str) -> Answer:
        session, kind = self.session, self._kind(sql)
        if kind != "read" and session.actor.may(Role.ADMIN, session.workspace):
            if self.settings.read_only:
                raise Refused("25006", "This session was set to read only.")
            if kind == "write" and self.settings.in_transaction:
                raise Refused(
                    "25001",
                    "A write commits by itself, so it cannot be part of a transaction. Turn autocommit on. "
                    "Statements that are sent together commit together.",
                )
        result = session.execute(self._translated(sql) if kind == "read" else sql)
        if not isinstance(result, Run):
            return Answer(rows=result)
        done = session.wait(result)
        self._notify("NOTICE", done.words)
        for warning in done.warnings:
            self._notify("WARNING", warning)
        said = [word for word in text.words(sql)[:4] if word not in ("or", "replace")]
        tag = " ".join(said[: 2 if said[0] in TWO_WORDS else 1]).upper()
        return Answer(TAGS[said[0]].format(done.rows or 0) if said[0] in TAGS else tag)

    def _kind(self, sql: str) -> str:
        return classify(sql, self.session.dialect)

    def _translated(self, sql: str) -> str:
        if self.session.dialect != "duckdb":
            return sql
        return for_duckdb(sql, self._credentials.email, self.session.workspace.name, self.settings.values)
