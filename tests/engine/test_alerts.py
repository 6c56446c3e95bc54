import json

from tests.support.inboxes import mail_server, web_server
from tests.support.programs import free_port, until

JOBS = """
jobs:
  load: {suspend_after: 3, steps: {pull: {shell: "test -e mended || { echo no such $(cat word); exit 1; }"}}}
  marts: {after: load, steps: {it: {shell: "true"}}}
  report: {after: marts, steps: {it: {shell: "true"}}}
"""


def define(project, url, jobs=JOBS, **settings):
    project.write("word", "hunter2222")
    mail = {"kind": "smtp", "url": url, "sender": "r@example.com", "password": "hunter2222"}
    workspace = {"alerts": [{"via": "mail", "address": "data@example.com"}], **settings}
    project.define(f"workspace: {json.dumps(workspace)}\nconnections: {json.dumps({'mail': mail})}\n{jobs}")


def test_a_failing_job_alerts_once_a_day_across_restarts(project):
    with mail_server() as inbox:
        define(project, inbox.url)
        for _ in range(2):
            project("run", "load", status=1)
        assert inbox.subjects == ["[main] load failed"]
        assert inbox.messages[0].get_content().splitlines() == [
            *("load failed in run 1.", "", "pull: The command exited with status 1: no such •••", ""),
            *("This holds up:", "Jobs: marts, report", "", "http://127.0.0.1:8750/w/main/runs/1"),
        ]
        project.state("update store_alert set day = '2020-01-01'")
        project("run", "load", status=1)
        project.write("mended", "")
        project("run", "load")
    assert inbox.subjects[1:] == ["[main] load failed", "[main] load is suspended", "[main] load has recovered"]


def test_failure_alerts_can_be_switched_off_and_the_budget_still_alerts(project):
    with mail_server() as inbox:
        jobs = "jobs: {job: {steps: {it: {shell: 'sleep 1; false'}}}}"
        define(project, inbox.url, jobs, failure_alerts=False, budget={"run_time": "1h"})
        project("run", "job", status=1)
        for used in (2879.5, 3599.5):
            project.state("update store_usage set seconds = ?", used)
            project("run", "job", status=1)
    assert inbox.subjects == ["[main] The budget is nearly spent", "[main] The budget is spent"]


def test_a_dead_mail_server_shows_and_the_alert_goes_out_when_it_is_back(project):
    port = free_port()
    define(project, f"smtp://127.0.0.1:{port}")
    project.up().run("load")
    [alert] = until(lambda: [alert for alert in project.get("/alerts") if alert["error"]])
    assert (alert["status"], alert["error"][:21]) == ("pending", "'mail' did not answer")
    assert project.run("marts")["status"] == "succeeded"
    with mail_server(port) as inbox:
        until(lambda: project.get("/alerts")[0]["status"] == "sent")
    assert inbox.subjects == ["[main] load failed"]


def test_what_is_late_or_stale_alerts_though_nothing_failed(project):
    jobs = """
models:
  m.old: {sql: "select date '2020-01-01' as day", checks: {freshness: {column: day, within: 2d}}}
  m.new: {sql: "select now() as day", checks: {freshness: {column: day, within: 2d}}}
jobs:
  slow: {due: 1s, steps: {it: {shell: sleep 300}}}
  source: {stage: sync, max_age: 1s, steps: {it: {shell: "true"}}}
"""
    with mail_server() as inbox, web_server() as monitor:
        define(project, inbox.url, jobs, heartbeat=f"{monitor.url}/ping")
        project.up().run("source")
        project.trigger("slow")
        until(lambda: len(inbox.messages) == 3 and monitor.requests)
    assert sorted(inbox.subjects) == ["[main] m.old is stale", "[main] slow is past due", "[main] source is stale"]
    assert [request.path for request in monitor.requests] == ["/ping"]


def test_a_follower_that_is_due_is_at_risk_when_what_would_set_it_off_fails(project):
    with mail_server() as inbox:
        define(project, inbox.url, JOBS.replace("after: marts,", "after: marts, due: 30m,"), failure_alerts=False)
        project("run", "load", status=1)
        project.up()
        until(lambda: inbox.messages)
    assert inbox.subjects == ["[main] report is at risk"]
    assert "but it follows load, which failed" in " ".join(inbox.messages[0].get_content().split())
