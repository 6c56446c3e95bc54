"""Workloads at the far end of what a team has: a huge job, many jobs due at once, and many people watching."""

import random
import re
import shutil
import threading
import time
from datetime import datetime
from http.cookiejar import CookieJar
from statistics import quantiles
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from orchestration import STEP, wait_for_room
from ours import USER
from sitting import Row
from tools import PEERS

KINDS = {"SQL": {"sql": "select 1"}, "shell": {"shell": "true"}, "Python": STEP}
# As often as an open page asks again while something runs.
PAGE_EVERY = 2


def _tool(sitting):
    tool = sitting.tidemill()
    shutil.copy(PEERS / "marks.py", tool.folder)
    (tool.folder / "marks").touch()
    return tool


def _browser(tool):
    """Returns a function that fetches a page as a signed-in person, and gives the milliseconds."""
    opener, link = (
        build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar())),
        tool.call("tidemill", "user", "link", USER),
    )
    opener.open(link.strip()).read()

    def visit(page):
        began = time.perf_counter()
        with opener.open(re.sub("/link/.*", f"/w/main/{page}", link.strip())) as answer:
            assert "sign-in" not in answer.url and answer.read()
        return (time.perf_counter() - began) * 1000

    return visit


def _ended(tool, count):
    """The latest runs, once they have ended."""
    tool.until(lambda: all(run["ended"] for run in tool.api(f"/runs?limit={count}")), 2)
    return tool.api(f"/runs?limit={count}")


def graph(sitting):
    """Layers of 50 steps, each of which needs three of the layer before."""
    count, tool, choose = sitting.size(5000), _tool(sitting), random.Random(1).sample
    needs = {n: [f"s{each}" for each in choose(range(n // 50 * 50 - 50, n // 50 * 50), 3)] for n in range(50, count)}

    def record(what, figure):
        sitting.record(Row(f"A job of {count:,} steps: {what}"), tool.name, figure, tool.megabytes())

    def timed(what, work):
        began = time.perf_counter()
        work()
        record(f"{what}, s", time.perf_counter() - began)

    tool.define()
    steps = {f"s{n}": STEP | {"needs": needs.get(n, [])} for n in range(count)}
    timed("`apply`", lambda: tool.define(jobs={"job": {"steps": steps}}))
    with tool.up():
        visit = _browser(tool)
        for run in range(1, sitting.rounds + 1):
            record("a run, s", tool.run("job")[0])
            timed("`show`", lambda run=run: tool.call("tidemill", "show", run))
            timed("its run in the API", lambda run=run: tool.api(f"/runs/{run}"))
            for title, page in {
                "its run's page": f"runs/{run}",
                "its page": "jobs/job/",
                "Pipeline": "?job=job",
            }.items():
                record(f"{title}, s", visit(page) / 1000)
    assert (tool.folder / "marks").stat().st_size == 8 * count * sitting.rounds


def crowd(sitting):
    count, tool = sitting.size(1000), _tool(sitting)
    tool.define()
    with tool.up():
        for kind, step in KINDS.items():
            wait_for_room(15)
            tool.define(jobs={f"{kind}{n}": {"cron": "* * * * *", "steps": {"s": step}} for n in range(count)})
            time.sleep(-time.time() % 60 + 3)
            runs = _ended(tool, count)
            assert all(run["job"].startswith(kind) for run in runs)
            assert [run["status"] for run in runs] == ["succeeded"] * count
            late = max(datetime.fromisoformat(run["started"]).timestamp() % 60 for run in runs)
            row = Row(f"{count:,} jobs of a {kind} step due at once, until the last has started, s")
            sitting.record(row, tool.name, late, tool.megabytes())


def audience(sitting):
    """Each person has one page open, while one of 200 jobs is started ten times a second."""
    people, seconds, tool = sitting.size(20), 1 if sitting.tiny else 20, _tool(sitting)
    chain = {f"s{n}": {"shell": "sleep 0.1", "needs": [f"s{n - 1}"] if n else []} for n in range(3)}
    tool.define(jobs={f"job{n}": {"cron": "0 0 1 1 *", "steps": chain} for n in range(200)})
    with tool.up():
        visit, times, asked = _browser(tool), [], []
        tool.run("job0")
        pages = ["", "runs", "schedule", "runs/1", "jobs"]
        for page in pages:
            visit(page)
        until = time.monotonic() + seconds

        def watch(number):
            time.sleep(PAGE_EVERY * number / people)
            while time.monotonic() < until or not times[1:]:
                times.append(visit(pages[number % len(pages)]))
                time.sleep(PAGE_EVERY)

        for watcher in (watchers := [threading.Thread(target=watch, args=[n]) for n in range(people)]):
            watcher.start()
        while time.monotonic() < until:
            asked.append(tool.api(f"/jobs/job{len(asked) % 200}/runs", {}))
            time.sleep(0.1)
        for watcher in watchers:
            watcher.join()
        runs = _ended(tool, len(asked))
        waits = [
            (datetime.fromisoformat(r["started"]) - datetime.fromisoformat(r["requested"])).total_seconds()
            for r in runs
        ]
        for what, figures in {"a page": times, "a run's start": [wait * 1000 for wait in waits]}.items():
            row = Row(f"{people} people watching while jobs run: {what}, p95 in ms")
            sitting.record(row, tool.name, quantiles(figures, n=20)[-1], tool.megabytes())
