"""The root command, and what all commands share."""

from pathlib import Path
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer

from tidemill.core.errors import BadInput
lazy from tidemill.actions.actor import COMMAND_LINE, Actor
lazy from tidemill.actions.apply import apply_files, project_workspace
lazy from tidemill.cli.output import say
lazy from tidemill.engine.cluster.setup import check_setup
lazy from tidemill.home import Home
lazy from tidemill.presence import worker_limit
lazy from tidemill.spec.folder import PROJECT_FILE
lazy from tidemill.storage import storage_of
lazy from tidemill.store.database import is_shared, open_state
lazy from tidemill.store.hosts import find_server
lazy from tidemill.store.models import Workspace

app = typer.Typer(
    help="Tidemill syncs, transforms, indexes and delivers your data, on one clock.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
JobName = Annotated[str, typer.Argument(metavar="JOB")]
RunId = Annotated[int, typer.Argument(metavar="RUN")]


class Options:
    folder: Path | None = None
    workspace: str | None = None


def _version(wanted: bool) -> None:
    if wanted:
        print(f"tidemill {version('tidemill')}")
        raise typer.Exit


@app.callback()
def _root(
    folder: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="The project's folder.")] = None,
    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="Default: that of the files.")] = None,
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    Options.folder, Options.workspace = folder, workspace


def project_home() -> Home:
    home = Home((Options.folder or Path()).resolve())
    if not ((home.project / PROJECT_FILE).is_file() or home.database.exists()):
        raise BadInput(
            f"There is no {PROJECT_FILE} in {home.project}. "
            "Run `tidemill init` there (with --empty to build in the web app), or use -C DIR."
        )
    return home


def open_project(**settings: Any) -> Home:
    open_state(home := project_home(), **settings)
    return home


def enter(*, apply: bool = False) -> tuple[Actor, Workspace]:
    """Opens the project's state. The files are applied if asked, or if they never have been."""
    home = open_project()

    worker_limit()  # a bad one must stop the command before it has queued a run
    if project_workspace() is None or (apply and (not (server := find_server()) or server.watching)):
        for warning in apply_files(COMMAND_LINE, if_changed=True).warnings:
            say(warning, aside=True, colour="yellow")
    if apply and (is_shared() or storage_of(home).shared):
        check_setup(home)
    workspace = COMMAND_LINE.workspace(Options.workspace) if Options.workspace else project_workspace()
    assert workspace
    return COMMAND_LINE, workspace
