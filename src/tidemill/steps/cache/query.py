"""A model's SQL put together for running, with errors traced back to the user's own lines."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from tidemill.spec.cache import CacheStep
from tidemill.warehouse.protocol import Spelling, SqlError


class Query:
    """Whatever is put before `sql` must stay on its first line."""

    def __init__(self, step: CacheStep, spelling: Spelling) -> None:
        self._parts = {**step.live, step.model: step.sql}
        clauses = [f"{spelling.quote(name)} {spelling.inline} ({sql}\n)" for name, sql in step.live.items()]
        self.sql = f"with {', '.join(clauses)} select * from ({step.sql}\n) as model" if clauses else f"{step.sql}\n"

    def select(self, where: str = "true") -> str:
        return f"select * from ({self.sql}) as model where {where}"

    @contextmanager
    def traced(self) -> Iterator[None]:
        try:
            yield
        except SqlError as error:
            line = error.line or 0
            for name, sql in self._parts.items():
                if 0 < line <= sql.count("\n") + 1:
                    as_written = re.sub(r'["`]([\w-]+\.([\w-]+))["`]( as ["`]\2["`])?', r"\1", sql)
                    raise SqlError(error.problem, line, as_written, name) from None
                line -= sql.count("\n") + 1
            raise SqlError(error.problem) from None
