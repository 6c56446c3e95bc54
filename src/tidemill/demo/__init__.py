"""`tidemill demo`: a sample shop. Its data is generated; its runs are all real."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from tidemill.core.errors import Conflict
from tidemill.demo.shop import SOURCE, Shop
from tidemill.home import Home
from tidemill.presence import DEFAULT_PORT
from tidemill.server.up import PortTaken, Server
from tidemill.spec.folder import PROJECT_FILE
lazy from tidemill.actions import people
lazy from tidemill.actions.actor import COMMAND_LINE
lazy from tidemill.actions.apply import project_workspace
lazy from tidemill.actions.runs import run_job
lazy from tidemill.store.models import Role, User

EMAIL = "demo@example.com"


def run_demo(folder: Path, host: str, port: int | None) -> None:
    """A folder that it has used before carries on, with any edits made there."""
    if not (folder / SOURCE).exists():
        if folder.exists() and any(folder.iterdir()):
            raise Conflict(f"{folder} is not empty. Give the demo a new folder, with `tidemill -C DIR demo`.")
        shutil.copytree(Path(__file__).with_name("project"), folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        Shop(folder).open()
    with ExitStack() as stack:
        try:
            server = stack.enter_context(Server(Home(folder), host, DEFAULT_PORT if port is None else port, watch=True))
        except PortTaken:
            if port is not None:
                raise
            server = stack.enter_context(Server(Home(folder), host, 0, watch=True))
        stack.enter_context(Shop(folder).trading())
        server.serve(
            f"\nThe demo is running at {server.url}. Ctrl-C stops it.\n"
            f"Its project is {folder / PROJECT_FILE}; edits apply as you save.\n\n"
            f"  Open this link to sign in: {server.url}/link/{_begin()}\n"
        )


def _begin() -> str:
    """Starts the syncs, so that nobody waits for the first slot. Returns the secret part of a sign-in link."""
    workspace = project_workspace()
    assert workspace
    user = User.objects.filter(email=EMAIL).first()
    user = user or people.add_user(COMMAND_LINE, workspace, EMAIL, Role.OWNER, None, "Demo owner")
    for job in workspace.jobs.filter(removed=False, stage="sync", last_run=None).order_by("position"):
        run_job(COMMAND_LINE, workspace, job.name)
    return people.create_link(COMMAND_LINE, user)
