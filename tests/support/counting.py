"""Counts Tidemill's calls, its statements, and SQLite's work. A program of its own: a process opens one state."""

import json
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from profiling.tracing import Profile

from django.db import connection

from tidemill.home import Home
from tidemill.server.settings import web_settings
from tidemill.store.database import open_state


@contextmanager
def statements():
    seen = []

    def note(execute, sql, *rest):
        seen.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        yield seen


def pages(home, *addresses):
    from django.test import Client

    from tidemill.actions import people
    from tidemill.actions.actor import COMMAND_LINE

    user = people.find_user("owner@example.com")
    browser = Client(
        SERVER_NAME="127.0.0.1", headers={"Authorization": f"Bearer {(home.project / 'token').read_text()}"}
    )
    browser.get(f"/link/{people.create_link(COMMAND_LINE, user)}")
    counts = {}
    for address in addresses:
        browser.get(address)  # the first visit fills caches
        # Some of those last only until the minute turns, which cannot spoil both visits.
        counts[address] = min((visit(browser, address) for _ in range(2)), key=lambda found: found["calls"])
    return counts


def visit(browser, address):
    for thread in threading.enumerate():  # the profiler would count their calls too
        if thread.name in ("forecast", "day ahead"):
            thread.join()
    ticks = []
    connection.connection.set_progress_handler(partial(ticks.append, None), 100)
    with statements() as seen, Profile() as profile:
        assert browser.get(address).status_code == 200, address
    written = (each for each in profile.getstats() if not isinstance(each.code, str))  # those in C have only a name
    return {"statements": len(seen), "calls": sum(each.callcount for each in written), "work": len(ticks)}


def run(home, job):
    from tidemill.actions.actor import COMMAND_LINE
    from tidemill.actions.apply import project_workspace
    from tidemill.actions.runs import run_job
    from tidemill.core.states import Cause
    from tidemill.engine.disk import Reserve
    from tidemill.engine.lease import FileLease
    from tidemill.engine.term import Term

    asked, began = run_job(COMMAND_LINE, project_workspace(), job), time.monotonic()
    with Term(home, 8, {asked.job_id}, Reserve(home)) as term:
        term.begin(FileLease(home), Cause.INTERRUPTED, "")
        with statements() as seen:
            while term.has_work:
                term.turn()
    asked.refresh_from_db()
    commits = sum(sql.startswith("BEGIN") for sql in seen)
    return {"status": asked.status, "commits": commits, "statements": len(seen), "seconds": time.monotonic() - began}


if __name__ == "__main__":
    open_state(home := Home(Path.cwd()), **web_settings(home, "127.0.0.1"))
    print(json.dumps({"pages": pages, "run": run}[sys.argv[1]](home, *sys.argv[2:])))
