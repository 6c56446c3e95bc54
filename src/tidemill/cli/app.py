"""The root command, and what all commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidemill.core.errors import BadInput

if TYPE_CHECKING:
    from tidemill.actions.actor import Actor
    from tidemill.home import Home
    from tidemill.store.models import Workspace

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
        from importlib.metadata import version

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
    from tidemill.home import Home
    from tidemill.spec.folder import PROJECT_FILE

    home = Home((Options.folder or Path()).resolve())
    if not ((home.project / PROJECT_FILE).is_file() or home.database.exists()):
        raise BadInput(
            f"There is no {PROJECT_FILE} in {home.project}. "
            "Run `tidemill init` there (with --empty to build in the web app), or use -C DIR."
        )
    return home


def open_project(**settings: Any) -> Home:
    from tidemill.store.database import open_state

    open_state(home := project_home(), **settings)
    return home


def enter(*, apply: bool = False) -> tuple[Actor, Workspace]:
    """Opens the project's state. The files are applied if asked, or if they never have been."""
    home = open_project()

    from tidemill.actions.actor import COMMAND_LINE
    from tidemill.actions.apply import apply_files, project_workspace
    from tidemill.cli.output import say
    from tidemill.presence import worker_limit
    from tidemill.storage import storage_of
    from tidemill.store.database import is_shared
    from tidemill.store.hosts import find_server

    worker_limit()  # a bad one must stop the command before it has queued a run
    if project_workspace() is None or (apply and (not (server := find_server()) or server.watching)):
        for warning in apply_files(COMMAND_LINE, if_changed=True).warnings:
            say(warning, aside=True, colour="yellow")
    if apply and (is_shared() or storage_of(home).shared):
        from tidemill.engine.cluster.setup import check_setup

        check_setup(home)
    workspace = COMMAND_LINE.workspace(Options.workspace) if Options.workspace else project_workspace()
    assert workspace
    return COMMAND_LINE, workspace
