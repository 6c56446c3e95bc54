import os
import pty
import re
from contextlib import suppress

from tests.support.programs import until
from tests.support.project import step

CHAIN = """
jobs:
  first:
    cron: "0 8 * * mon"
    steps:
      a: {shell: "echo a >> ran"}
      b: {shell: "test -e fixed && echo b >> ran", needs: a}
      c: {shell: "echo c >> ran", needs: b}
  second: {after: first, steps: {it: {shell: "echo second >> ran"}}}
"""
NAP = "jobs: {job: {timeout: 1m, steps: {nap: {shell: 'until test -e awake; do sleep 0.1; done'}}}}"


def test_run_waits_for_what_it_sets_off_unless_told_not_to(project):
    project.define(CHAIN)
    project.write("fixed", "")
    run = project.json("run", "first")
    assert (run["job"], run["status"], run["trigger"], run["slot"]) == ("first", "succeeded", "manual", None)
    assert [(each["name"], each["actual_position"]) for each in run["steps"]] == [("a", 0), ("b", 1), ("c", 2)]
    assert project.read("ran").split() == ["a", "b", "c", "second"]
    project("run", "first", "--only")
    assert [run["job"] for run in project.json("runs")] == ["first", "second", "first"]
    assert [run["id"] for run in project.json("runs", "first")] == [3, 1]
    assert project.processes() == []


def test_retry_runs_what_failed_in_the_same_run_and_sets_off_its_followers(project):
    project.define(CHAIN)
    failed = project.json("run", "first", status=1)
    assert [each["status"] for each in failed["steps"]] == ["succeeded", "failed", "blocked"]
    assert [job["status"] for job in project.json("jobs")] == ["failed", None]
    project.write("fixed", "")
    run = project.json("retry", failed["id"])
    assert (run["id"], run["error"], step(run, "b")["attempts"]) == (failed["id"], None, 2)
    assert "Nothing failed" in project("retry", run["id"], status=2).stderr
    project("retry", run["id"], "--step", "c")
    assert project.read("ran").split() == ["a", "b", "c", "second", "c", "second"]


def test_no_duration_spans_the_wait_for_a_retry(project):
    project.define(CHAIN)
    project("run", "first", status=1)
    long_ago = "replace({0}, strftime('%Y-', 'now'), '2001-')".format
    project.state(f"update store_run set started = {long_ago('started')}")
    project.state(f"update store_step set started = {long_ago('started')}, attempts = {long_ago('attempts')}")
    project.write("fixed", "")
    run = project.json("retry", 1)
    again = step(run, "b")
    assert (run["started"][:4], again["started"][:4]) == ("2001", "2001")
    assert (run["timed_from"], again["timed_from"]) == (run["retried"], again["history"][1]["started"])
    assert re.search(r"(?m)^b +succeeded +2 +2 +[\d.]+ ?m?s\b", project("show", 1).stdout)


def test_a_failure_gives_each_cause_and_a_retry_says_that_it_lacks_a_change(project):
    job = "jobs: {it: {steps: {a: {sql: select nothing}, b: {sql: select nil}, c: {sql: select nil}}}}"
    project.define(job)
    said = project("run", "it", status=1).stderr
    assert re.findall(r'^(\w): .*"(nothing|nil)"', said, re.MULTILINE) == [("a", "nothing"), ("b", "nil")]
    assert "has changed since" not in said
    project.define(job.replace("nothing", "1").replace("nil", "2"))
    assert "`tidemill run it` runs it as it is now" in project("retry", 1, status=1).stderr


def test_a_follower_that_is_held_back_does_not_hold_the_command(project):
    project.define("""
        jobs:
          good: {steps: {it: {shell: "true"}}}
          bad: {steps: {it: {shell: "false"}}}
          both: {after: [good, bad], steps: {it: {shell: "true"}}}
    """)
    project("run", "bad", status=1)
    assert "both has not started. Waiting for bad, which failed." in project("run", "good").stderr


def test_a_mistake_names_its_line_and_leaves_the_previous_version(project):
    project.define(CHAIN)
    assert "+ job first" in project("apply").stdout
    project.define(CHAIN.replace("0 8 * * mon", "0 9 * * mon").replace("after: first", "after: frist"))
    assert project("apply", status=2).stderr == (
        "tidemill.yaml:9: jobs.second.after: No job is named 'frist'. Did you mean 'first'?\n"
    )
    project.define(CHAIN.replace("0 8 * * mon", "0 9 * * mon"))
    assert "- cron: 0 8 * * mon\n    + cron: 0 9 * * mon" in project("apply", "--dry-run").stdout
    assert [(job["when"], job["version"]) for job in project.json("jobs")] == [
        ("Mondays at 08:00", 1),
        ("After first", 1),
    ]


def test_up_watches_the_files_and_keeps_running_through_a_mistake(project):
    project.define(CHAIN)
    project.up()
    project.define(CHAIN + "  third: {crn: 1}")
    until(lambda: "tidemill.yaml:10: jobs.third.crn: Unknown key" in project.log)
    assert project.run("second")["status"] == "succeeded"
    project.define(CHAIN)
    project.write("jobs/third.yaml", "steps: {it: {shell: 'true'}}")
    until(lambda: len(project.get("/jobs")) == 3)
    assert project.run("third")["status"] == "succeeded"


def test_without_watching_only_apply_changes_anything(project):
    project.define(CHAIN)
    project.up("--no-watch")
    project.define(CHAIN.replace("echo second", "echo changed"))
    project("run", "second")
    project("apply")
    project("run", "second")
    assert project.read("ran").split() == ["second", "changed"]


def test_backfill_runs_each_slot_in_order_with_its_interval(project):
    project.define("""
        jobs:
          daily:
            cron: "0 7 * * *"
            timezone: America/New_York
            steps:
              it:
                sql: |
                  create table if not exists seen (n int, slot timestamptz, hours int);
                  insert into seen select count(*), $slot, date_diff('hour', $interval_start, $interval_end) from seen
    """)
    said = project("backfill", "daily", "--from", "2026-03-07", "--to", "2026-03-09").stderr
    assert re.findall(r"\[\d/3\]", said) == ["[1/3]", "[2/3]", "[3/3]"]
    assert project.json("sql", "select slot, hours from seen order by n") == [
        {"slot": "2026-03-07T12:00:00Z", "hours": 24},
        {"slot": "2026-03-08T11:00:00Z", "hours": 23},
        {"slot": "2026-03-09T11:00:00Z", "hours": 24},
    ]


def test_a_backfill_can_be_cancelled(project):
    project.define("jobs: {job: {cron: '@hourly', steps: {it: {shell: 'echo $$ > pid; sleep 300'}}}}")
    command = project.start("backfill", "job", "--from", "2026-01-01", "--to", "2026-01-01")
    until(lambda: project.read("pid"))
    assert "24 runs" in project("backfill", "job", "--cancel").stdout
    assert command.wait(30) == 1
    assert {run["status"] for run in project.json("runs")} == {"cancelled"}


def test_pause_suspension_and_resume(project):
    project.define("jobs: {job: {cron: '@yearly', suspend_after: 2, steps: {it: {shell: 'false'}}}}")

    def standing():
        [job] = project.json("jobs")
        return job["state"], job["next_start"] is not None

    project("pause", "job")
    assert standing() == ("paused", False)
    project("resume", "job")
    project("run", "job", status=1)
    assert "suspended after 2 failed runs" in project("run", "job", status=1).stderr
    assert standing() == ("suspended", False)
    project("resume", "job")
    assert standing() == ("active", True)


def test_a_spent_budget_holds_the_jobs_until_it_is_raised(project):
    text = "workspace: {budget: {run_time: 1s}}\njobs: {job: {steps: {it: {shell: 'sleep 1'}}}}"
    project.define(text)
    assert "Its jobs are held" in project.json("run", "job")["warnings"][0]
    assert project.json("jobs")[0]["state"] == "held"
    assert "monthly budget of 1s" in project("run", "job", status=2).stderr
    project.define(text.replace("1s", "1h"))
    project("run", "job")


def test_a_job_that_leaves_the_files_is_cancelled_and_keeps_its_history_until_deleted(project):
    project.define("jobs: {job: {steps: {it: {shell: 'echo begun; echo $$ > pid; sleep 300'}}}}")
    run = project.up().trigger("job")
    until(lambda: project.read("pid"))
    project.define("jobs:")
    assert project.ended(run)["status"] == "cancelled"
    assert "begun" in project("logs", run).stdout
    project("delete", "job")
    assert project.json("runs") == []
    until(lambda: not any(files for _, _, files in os.walk(project.folder / ".tidemill" / "jobs")))  # `up` may be at it


def test_an_empty_project_has_no_jobs_and_shows_the_tables_of_every_schema(project):
    project("init", "--empty")
    project("sql", "create schema notes; create table notes.today (n int)")
    assert project.json("sql", "SHOW TABLES;") == [{"name": "notes.today"}]
    assert project.json("jobs") == []


def test_init_writes_a_project_that_runs_as_it_is(project):
    project.write("Sales 2027 (final).csv", "id,amount\n1,2.50\n")
    project.write("more/2027.csv", "zip\n01220\n")
    project.write(".hidden/skip.csv", "a\n1\n")
    project("init")
    project("connection", "test", "outbox")
    assert project.json("run", "load")["rows"] == 2
    assert project.json("sql", "from raw.sales_2027_final, raw.t_2027") == [{"id": 1, "amount": 2.5, "zip": "01220"}]
    assert "already has a tidemill.yaml" in project("init", status=2).stderr
    project.define(re.sub(r"(?m)^#(?=  |models)", "", project.read("tidemill.yaml")))
    project("run", "load")
    assert len(list(project.folder.glob("reports/size-*.xlsx"))) == 1


def test_sql_gives_every_value_exactly(project):
    project.define("")
    query = "select 9007199254740993 as id, 1234567.123456789012345678 as d, 'nan'::double as n, 1 as id"
    assert project("sql", query, "--json").stdout == (
        '[{"id":9007199254740993,"d":1234567.123456789012345678,"n":"NaN","id_2":1}]\n'
    )
    assert project.json("sql", "select unnest([time '24:00', time '08:00', null]) t") == [
        {"t": time} for time in ("24:00:00", "08:00:00", None)
    ]
    assert project("sql", "select chr(27) || '[31m[b]x' as text").stdout == "text\n[b]x\n"


def test_a_broker_with_the_state_in_sqlite_is_refused(project):
    project.define("")
    project.env["TIDEMILL_BROKER_URL"] = "redis://127.0.0.1"
    assert "Set TIDEMILL_DATABASE_URL too" in project("jobs", status=2).stderr


def test_next_needs_no_project(project):
    options = ["--timezone", "America/New_York", "--after", "2027-03-13T00:00:00Z", "--count", 2]
    assert project.json("next", "30 2 * * *", *options) == ["2027-03-13T07:30:00Z", "2027-03-14T07:00:00Z"]
    assert "2027-03-14T07:00:00Z  Sun 2027-03-14 03:00 EDT" in project("next", "30 2 * * *", *options).stdout
    assert "bad day-of-month" in project("next", "0 0 30 2 *", status=2).stderr
    assert "Run `tidemill init`" in project("jobs", status=2).stderr
    assert list(project.folder.iterdir()) == []


def test_progress_is_plain_in_a_pipe(project):
    project.define(NAP)
    command = project.start("run", "job")
    before = next(line for line in command.stderr if "nap running" in line)
    project.write("awake", "")
    after = command.stderr.read()
    assert (command.wait(), "nap succeeded" in after, "\x1b" in before + after) == (0, True, False)


def test_progress_is_live_on_a_terminal(project):
    project.define(NAP)
    ours, theirs = pty.openpty()
    project.env["TERM"] = "xterm"
    command = project.start("run", "job", stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            if (shown := shown + chunk).count(b"nap running") > 1:
                project.write("awake", "")
    assert (command.wait(), b"\x1b[2K" in shown) == (0, True)


def test_retry_takes_in_a_mended_connection(project):
    text = (
        "connections: {drop: {kind: files, path: %s}}\njobs: {load: {sync: {from: drop, tables: {t: {path: t.csv}}}}}"
    )
    project.write("data/t.csv", "n\n1\n")
    project.define(text % "dada")
    failed = project.json("run", "load", status=1)
    project.define(text % "data")
    assert project.json("retry", failed["id"])["rows"] == 1


def test_a_backfill_counts_only_its_slots(project):
    project.define("jobs: {a: {cron: '@daily', steps: {it: {shell: date}}}, b: {after: a, steps: {it: {shell: date}}}}")
    said = project("backfill", "a", "--from", "2026-03-07", "--to", "2026-03-08").stderr
    assert [line[:5] for line in said.splitlines() if "succeeded" in line] == ["[1/2]", "[2/2]", "b: ru"]


def test_odd_arguments_give_no_traceback(project):
    assert "not valid UTF-8" in project("sql", "select '\udce9'", status=2).stderr
    assert project.json("next", "@yearly", "--count", 10_000)[-1] == "9900-01-01T00:00:00Z"


def test_a_command_that_is_refused_leaves_no_run_behind(project):
    project.define("jobs: {a: {steps: {it: {shell: date}}}}")
    project.env["TIDEMILL_WORKERS"] = "0"
    project("run", "a", status=2)
    del project.env["TIDEMILL_WORKERS"]
    assert project.json("runs") == []
