import os
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.support.chaos import Chaos
from tests.support.programs import missing, until
from tests.support.project import is_alive, step

SLOW = """
jobs:
  slow:
    steps:
      it: {shell: "test -e go || { echo $$ > pid; exec sleep 300; }"}
      next: {shell: "true", needs: it}
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_everything_and_leaves_no_process(project, how):
    project.define(SLOW)
    run = project.up().trigger("slow")
    project.post("/sql", json={"sql": "select 1"})
    until(lambda: project.read("pid"))
    assert project.down(how) == 0
    assert project.processes() == []
    stopped = project.json("show", run)
    assert (stopped["status"], stopped["cause"], step(stopped, "next")["status"]) == (
        "failed",
        "interrupted",
        "blocked",
    )


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_a_command_s_run(project, how):
    project.define(SLOW)
    command = project.start("run", "slow")
    until(lambda: project.read("pid"))
    command.send_signal(how)
    assert command.wait(30) == 130
    assert project.processes() == []
    assert project.json("show", 1)["status"] == "cancelled"


def test_after_a_kill_nothing_stays_running_and_the_next_run_starts(project):
    project.define(SLOW)
    run = project.up().trigger("slow")
    pid = until(lambda: project.read("pid"))
    follow_up = project.trigger("slow")
    project.down(signal.SIGKILL)
    until(lambda: not is_alive(pid) and not project.processes(), seconds=10)
    project.write("go", "")
    project.up()
    assert (project.ended(run)["cause"], project.ended(follow_up)["status"]) == ("interrupted", "succeeded")


def test_a_step_that_is_safe_to_repeat_runs_again_after_a_kill(project):
    project.define("""
        models: {m.big: {sql: "select count(*) as n from range(700000000) where range % 7 = 0", cache: {}}}
        jobs: {build: {cache: [m.big]}}
    """)
    run = project.up().trigger("build")
    until(lambda: project.get(f"/runs/{run}")["steps"][0]["status"] == "running")
    project.down(signal.SIGKILL)
    done = project.up().ended(run)
    assert [attempt["cause"] for attempt in done["steps"][0]["history"]] == ["interrupted", None]
    assert project.post("/sql", json={"sql": "from m.big"}) == [{"n": 100000000}]


def test_a_waiting_command_takes_over_from_a_scheduler_that_dies(project):
    project.define(SLOW.replace("slow:", "slow:\n    retries: 1\n    retry_delay: 0s"))
    project.up()
    command = project.start("run", "slow")
    until(lambda: project.read("pid"))
    project.write("go", "")
    project.down(signal.SIGKILL)
    assert command.wait(30) == 0


def test_workers_come_back_after_their_parent_is_killed(project):
    project.define(SLOW)
    run = project.up().trigger("slow")
    pid = until(lambda: project.read("pid"))
    [nursery] = psutil.Process(project.server.pid).children()
    nursery.kill()
    assert project.ended(run)["cause"] == "interrupted"
    until(lambda: not is_alive(pid), seconds=5)
    project.write("go", "")
    assert project.run("slow")["status"] == "succeeded"


@pytest.mark.parametrize("state", ["sqlite"])
def test_workers_for_data_share_a_parent_and_come_back_after_it_is_killed(project):
    endless = "{sql: 'select count(*) from range(1000000000000)'}"
    project.define(
        f"jobs: {{slow: {{steps: {{a: {endless}, b: {endless}}}}}, quick: {{steps: {{a: {{sql: select 1}}}}}}}}"
    )
    run = project.up().trigger("slow")
    until(lambda: [each["status"] for each in project.get(f"/runs/{run}")["steps"]] == ["running"] * 2)
    [nursery] = psutil.Process(project.server.pid).children()
    [(parent, workers)] = [(child, found) for child in nursery.children() if (found := child.children())]
    assert len(workers) == 2
    parent.kill()
    assert project.ended(run)["cause"] == "interrupted"
    until(lambda: not any(is_alive(worker.pid) for worker in workers), seconds=5)
    assert project.run("quick")["status"] == "succeeded"
    assert project.down() == 0
    assert project.processes() == []


@pytest.mark.parametrize("state", ["sqlite"])
def test_a_second_up_refuses_and_says_where_the_first_is(project):
    project.define(SLOW)
    project.up()
    assert f"already running for this project, at {project.url}" in project("up", "--port", 0, status=2).stderr


@pytest.mark.parametrize("state", ["sqlite"])
def test_a_leader_with_a_stale_token_writes_nothing(project):
    project.define(SLOW)
    run = project.up().trigger("slow")
    until(lambda: project.read("pid"))
    project.state("update store_counter set value = value + 1 where name = 'lease'")
    assert project.server.wait(30) == 1
    assert "Another scheduler has taken over" in project.log
    assert project.json("show", run)["status"] == "running"


def test_downtime_gives_one_catch_up_run_and_a_deleted_run_does_not_free_its_slot(project):
    project.define('jobs: {job: {cron: "0 0 * * *", steps: {it: {shell: "echo $TIDEMILL_SLOT >> slots"}}}}')
    project("apply")
    now = datetime.now(UTC)
    project.state("update store_job set slots_after = ?", f"{now - timedelta(days=5):%F %T}")
    project.up()
    caught_up, missed = until(lambda: (runs := project.get("/runs"))[1:] and runs[0]["ended"] and runs)
    assert (caught_up["trigger"], missed["status"], missed["reason"][:14]) == ("catch_up", "skipped", "Missed 4 slots")
    project.down()
    project.state("delete from store_step")
    project.state("delete from store_run")
    assert project.up().run("job")["status"] == "succeeded"
    assert project.read("slots").count(f"{now:%F}T00:00:00+00:00") == 1
    assert project.state("select sum(count) from store_slot") == [(5,)]


def test_random_kills_under_load(project):
    Chaos(project, seed=1).run(rounds=int(os.environ.get("TIDEMILL_CHAOS_ROUNDS", 6)))


@pytest.fixture
def small_disk(project):
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", project.folder], stderr=subprocess.DEVNULL):
        missing("This test mounts a small tmpfs, which needs root on Linux.")
    yield project
    project.close()
    subprocess.run(["umount", "-l", project.folder], check=True)


def test_a_full_disk_fails_runs_clearly_and_work_resumes_once_there_is_room(small_disk):
    project = small_disk
    project.define("""
        jobs:
          fill: {steps: {it: {shell: "cat /dev/zero > filler"}}}
          job: {suspend_after: 1, steps: {it: {shell: "true"}}}
    """)
    filled = project.up().run("fill")
    assert (filled["status"], filled["cause"]) == ("failed", "disk_full")
    assert "The disk is full" in project.run("job")["error"]
    (project.folder / "filler").unlink()
    assert project.run("job")["status"] == "succeeded"
    assert project.get("/jobs/job")["state"] == "active"
