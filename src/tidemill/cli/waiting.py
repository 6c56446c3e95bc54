"""Waits for runs on behalf of a command, and leads if nobody else does."""

import signal
import time
from contextlib import closing, suppress

import typer

from tidemill.actions.actor import Actor
from tidemill.actions.runs import cancel_runs
from tidemill.cli.output import say
from tidemill.cli.progress import Progress
from tidemill.core.states import GOOD
from tidemill.engine.attend import Attendant
from tidemill.engine.housekeeping import tidy
from tidemill.engine.outbox import send_alerts
from tidemill.store.database import current_home
from tidemill.store.hosts import find_server
from tidemill.store.models import Run, Workspace
from tidemill.store.queries.followers import Wave
from tidemill.warehouse import launch

POLL = 0.02
# Looking must take only a small share of the time, as it may be in the scheduler's process.
SHOW_EVERY, RESTING_SHARE = 0.2, 10
INTERRUPTED = 130


def deliver_requests() -> None:
    with Attendant(current_home()) as attendant:
        attendant.deliver_requests(set())


def wait_for(actor: Actor, workspace: Workspace, runs: list[Run], *, quiet: bool = False) -> bool:
    """Until they and all that they set off have ended. Says whether all went well. Ctrl-C cancels them."""
    home, wave = current_home(), Wave(workspace, runs)
    with Attendant(home) as attendant, closing(Progress(len(runs))) as progress:
        try:
            attendant.deliver_requests(wave.jobs)
            _follow(wave, attendant, None if quiet else progress)
        except KeyboardInterrupt:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)  # a second one ends this process, and its workers follow
            wave.refresh()
            cancel_runs(actor, workspace, list(wave.runs))
            attendant.deliver_requests(set())
            _follow(wave, attendant, progress)
            interrupted = True
        else:
            interrupted = False
    if interrupted:
        if not find_server():
            with suppress(OSError):
                launch.stop(home, workspace.id)
        raise typer.Exit(INTERRUPTED)
    if not find_server():
        send_alerts()
        tidy(home, {run.job_id for run in wave.runs.values()})
    for job, reason in wave.held_back.items():
        say(f"{job} has not started. {reason}.", aside=True, colour="yellow")
    return all(run.status in GOOD for run in wave.runs.values() if run.ended)


def _follow(wave: Wave, attendant: Attendant, progress: Progress | None) -> None:
    show_at = time.monotonic() + SHOW_EVERY
    while True:
        began = time.monotonic()
        wave.refresh()
        pause = min(max(POLL, (time.monotonic() - began) * RESTING_SHARE), 1)
        if progress and (not wave.jobs or began >= show_at):
            progress.show(wave.runs.values())
            show_at = time.monotonic() + SHOW_EVERY
        if not wave.jobs:
            return
        attendant.ensure_leader(wave.jobs)
        attendant.rest(pause)
