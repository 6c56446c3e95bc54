"""A job's `deliver:`: a report, rendered once and then sent to each recipient by a step of its own."""

import re
from pathlib import PurePosixPath
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from tidemill.core.errors import suggest
from tidemill.spec.base import Definition, Mistake, Several, within
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.queries import tables_read
from tidemill.spec.recipients import Recipient
from tidemill.spec.scope import Scope
from tidemill.spec.steps import Shorthand, Step

Format = Literal["csv", "xlsx", "parquet", "json", "html"]
RENDER = "render"
# In the run's folder.
FOLDER = "report"
LINK_DAYS = 7
PLACEHOLDERS = ("date", "time", "year", "month", "day", "job", "run")


class Chart(Definition):
    kind: Literal["bar", "line"] = "bar"
    x: str = Field(description="The column of labels")
    y: Several[str] = Field(min_length=1, max_length=4, description="Columns of numbers")
    query: str | None = Field(None, description="Default: the first")


class Report(Definition):
    title: str | None = Field(None, max_length=200, description="Default: the job's")
    message: str = Field("", max_length=20_000)
    query: str | None = Field(None, min_length=1)
    queries: dict[str, str] = Field(default_factory=dict, max_length=50, description="Several, by name")
    connection: str = WAREHOUSE
    format: Format | None = Field(None, description="Default: as a recipient's path ends, or else csv")
    chart: Chart | None = None
    skip_empty: bool = Field(False, description="Send nothing if no query has a row")
    only_if: str | None = Field(None, min_length=1, description="A SELECT of one value; send only if it is true")

    @model_validator(mode="after")
    def _has_queries(self) -> Self:
        if bool(self.query) == bool(self.queries):
            raise Mistake("Give either one 'query', or several by name under 'queries'.")
        if self.chart and self.chart.query and self.chart.query not in self.queries:
            raise Mistake(f"No query is named '{self.chart.query}'. {suggest(self.chart.query, self.queries)}", "chart")
        return self

    @property
    def sections(self) -> dict[str, str]:
        return self.queries or {self.title or "": self.query or ""}

    @property
    def suffix(self) -> str:
        """Of the one file that is sent. CSV and Parquet hold one table each, so several are zipped."""
        return "zip" if self.format in ("csv", "parquet") and len(self.queries) > 1 else self.format or "csv"


class Deliver(Report, Shorthand):
    stale: Literal["wait", "send", "skip"] = "wait"
    to: Several[Recipient] = Field(min_length=1, max_length=1000)

    def expand(self, scope: Scope) -> dict[str, Step]:
        scope.connection(self.connection, "warehouse", "connection")
        endings = [PurePosixPath(each.path).suffix[1:].lower() for each in self.to if each.path]
        named = next((ending for ending in endings if ending in get_args(Format)), "csv")
        written = self.model_dump(exclude_unset=True, exclude={"stale", "to"})
        report = Report(**written | {"title": self.title or scope.title, "format": self.format or named})
        reads: set[str] = set()
        places = {("query",): self.query, ("only_if",): self.only_if} | {
            ("queries", n): q for n, q in self.queries.items()
        }
        for place, sql in places.items():
            with within(*place):
                reads.update(tables_read(sql, self.connection, scope) if sql else ())
        steps: dict[str, Step] = {RENDER: RenderStep(report=report, reads=sorted(reads))}
        for index, listed in enumerate(self.to):
            with within("to", index):
                for recipient in listed.each(scope):
                    _check_path(recipient.path, report)
                    if (name := f"send.{recipient.label}") in steps:
                        raise Mistake(f"{recipient.label} is listed twice. Keep one.")
                    kind = SendStep if "outbox" in scope.connections[recipient.via].connectors else SaveStep
                    steps[name] = kind(recipient=recipient, needs=[RENDER])
        return steps


def _check_path(path: str | None, report: Report) -> None:
    for name in re.findall(r"\{([^{}]*)\}", path or ""):
        if name not in PLACEHOLDERS:
            raise Mistake(f"Unknown placeholder '{{{name}}}'. {suggest(name, PLACEHOLDERS)}", "path")
    ending = PurePosixPath(path or "").suffix[1:].lower()
    if ending in (*get_args(Format), "zip") and ending != report.suffix:
        raise Mistake(f"The report is a .{report.suffix} file. End the path so, or change 'format'.", "path")


class RenderStep(Step):
    kind = "render"
    runner = "tidemill.steps.deliver.render:run"
    if_interrupted = "repeat"

    report: Report

    @property
    def connections(self) -> list[str]:
        return [self.report.connection]

    @property
    def summary(self) -> str:
        return " ".join("; ".join(self.report.sections.values()).split())


class RecipientStep(Step):
    recipient: Recipient

    @property
    def connections(self) -> list[str]:
        return [self.recipient.via]

    @property
    def summary(self) -> str:
        return f"Through {self.recipient.via}"


class SendStep(RecipientStep):
    kind = "send"
    runner = "tidemill.steps.deliver.send:run"
    if_interrupted = "ask"


class SaveStep(RecipientStep):
    """To a folder, where writing the same file again does no harm."""

    kind = "save"
    runner = "tidemill.steps.deliver.send:save"
    if_interrupted = "repeat"
