"""Prints reference.md from the definitions and commands themselves. `make docs` runs it."""

import inspect
from datetime import timedelta
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel

from tidemill import cli
from tidemill.core.durations import format_duration
from tidemill.spec.connections.base import Connection, connection_kinds
from tidemill.spec.project import ProjectFile
from tidemill.spec.steps import Step, step_kinds
from tidemill.spec.sync_tables import SyncTable, table_definition

INTRODUCTION = """\
# Reference

Every command, and every key of [the project files](project.md). `make docs` writes this page from the code.

`tidemill [-C DIR] [--workspace NAME] COMMAND` exits with 0 when done, 1 if the work failed and 2 for bad input.
`tidemill COMMAND --help` explains each option. The environment's variables are under [operation](operation.md).
"""
WORDS = {
    str: "text",
    int: "whole number",
    float: "number",
    bool: "true or false",
    timedelta: "duration",
    Any: "anything",
}
TITLES = {"ProjectFile": "tidemill.yaml", "Settings": "Workspace"}


def table(head, rows):
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *rows))


def commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        elif not command.hidden:
            usage = [*words, name, *map(parameter, command.params)]
            yield f"`{' '.join(usage)}`", command.help.partition("\n")[0]


def parameter(each):
    text = (each.metavar or each.name).upper().strip("[]")
    if each.param_type_name == "option":
        text = (each.secondary_opts or each.opts)[0] + ("" if each.is_flag else f" {text}")
    return text if each.required else f"[{text}]"


class Keys:
    def __init__(self):
        sources = [name for name, kind in connection_kinds.all().items() if "source" in kind.connectors]
        self.kinds = {
            Connection: [kind for name, kind in connection_kinds.all().items() if name != "embedded"],
            Step: [kind for kind in step_kinds.all().values() if kind.by_users],
            SyncTable: list(dict.fromkeys(map(table_definition, sources))),
        }
        self.met = [ProjectFile]

    def sections(self):
        for model in self.met:  # which grows as links are made
            base = next((base for base in self.kinds if issubclass(model, base) and model is not base), None)
            lines = [f"### {self.title(model)}"]
            if model in self.kinds:
                lines.append(f"One of {', '.join(map(self.link, self.kinds[model]))}. Each also has:")
            own = {
                name: field for name, field in model.model_fields.items() if not base or name not in base.model_fields
            }
            rows = [self.row(model, name, field) for name, field in own.items()]
            yield "\n\n".join([*lines, table(["Key", "Is", "Default", "Note"], rows)])

    def row(self, model, name, field):
        kind = dict[str, SyncTable] if (model.__name__, name) == ("Sync", "tables") else field.annotation
        default = "required" if field.is_required() else self.shown(field.get_default(call_default_factory=True))
        return f"`{field.alias or name}`", self.describe(kind), default, (field.description or "").replace("|", "\\|")

    def describe(self, kind):
        origin, inner = get_origin(kind), [each for each in get_args(kind) if each is not NoneType]
        if origin is Annotated:
            return self.describe(inner[0])
        if origin in (Union, UnionType):
            return " or ".join(dict.fromkeys(map(self.describe, inner)))
        if origin is Literal:
            return ", ".join(f"`{each}`" for each in inner)
        if origin in (list, dict):
            return f"list of {self.describe(inner[0])}" if origin is list else f"{self.describe(inner[1])} by name"
        return (
            self.link(kind) if inspect.isclass(kind) and issubclass(kind, BaseModel) else WORDS.get(kind, kind.__name__)
        )

    def link(self, model):
        self.met += [] if model in self.met else [model]
        return f"[{(title := self.title(model))}](#{title.lower().replace('.', '')})"

    @staticmethod
    def title(model):
        return TITLES.get(model.__name__, model.__name__)

    @staticmethod
    def shown(value):
        if value in (None, "", [], {}) or isinstance(value, BaseModel):
            return ""
        if isinstance(value, list):
            return f"`[{', '.join(map(str, value))}]`"
        if isinstance(value, timedelta):
            return f"`{format_duration(value)}`"
        return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def page():
    for module in cli.COMMANDS:
        import_module(f"tidemill.cli.{module}")
    root = typer.main.get_command(import_module("tidemill.cli.app").app)
    return "\n\n".join(
        [f"{INTRODUCTION}\n## Commands", table(["Command", "Does"], commands(root)), "## Keys", *Keys().sections()]
    )


if __name__ == "__main__":
    print(page())
