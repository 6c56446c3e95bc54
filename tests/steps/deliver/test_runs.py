"""Deliveries by a running server."""

import re
import socket

import httpx
import pytest
from django.core.signing import b64_encode

from tests.support.inboxes import mail_server
from tests.support.programs import until
from tests.support.project import step

PROJECT = """
connections:
  drop: {kind: files, path: drop}
  mail: {kind: smtp, url: "%s", sender: r@example.com}
  dead: {kind: smtp, url: "smtp://127.0.0.1:%d", sender: r@example.com}
jobs:
  three:
    deliver:
      query: select random() as n
      to: {via: mail, address: "a@example.com, Bee <b@example.com>, c@example.com"}
  large: {deliver: {query: from range(100000), to: &one {via: mail, address: a@example.com}}}
  lost: {deliver: {query: select 1, to: {via: dead, address: a@example.com}}}
  empty: {deliver: {query: select 1 where false, skip_empty: true, to: {via: dead, address: a@example.com}}}
  tried: {deliver: {query: select 'Zoë <script>' as name, to: *one}}
  load: {sync: {from: drop, tables: [t]}}
  bell: {steps: {it: {shell: "true"}}}
  report: {after: bell, deliver: {query: from raw.t, to: *one}}
"""


@pytest.fixture(scope="module")
def mailbox():
    with mail_server(data_size_limit=500_000) as mailbox:
        yield mailbox


@pytest.fixture
def inbox(mailbox):
    mailbox.messages.clear()
    return mailbox


@pytest.fixture(scope="module")
def project(module_project, mailbox):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # held, so that no other test's server comes to listen there
        module_project.define(PROJECT % (mailbox.url, dead.getsockname()[1]))
        yield module_project.up()


def test_a_retry_reaches_only_who_was_missed_with_the_same_file(project, inbox):
    inbox.refuse = ["b@example.com"]
    run = project.run("three")
    assert "refused b@example.com: 450 Try again later" in step(run, "send.b@example.com")["error"]
    project("retry", run["id"])
    assert inbox.recipients == ["a@example.com", "b@example.com", "c@example.com"]
    project("report", run["id"], "--out", project.folder / "saved")
    files = {next(message.iter_attachments()).get_payload(decode=True) for message in inbox.messages}
    assert files == {path.read_bytes() for path in project.folder.glob("saved/*")}


def test_a_file_over_the_server_s_limit_becomes_a_link_to_that_file_alone(project, inbox):
    run, other = project.run("large"), project.run("lost")
    [message] = inbox.messages
    assert list(message.iter_attachments()) == []
    link = message.get_body(["plain"]).get_content().split()[-1]
    file = httpx.get(link, trust_env=False)
    assert file.content == project.user("member").get(f"/runs/{run['id']}/report").content
    assert len(file.text.splitlines()) == 100_001
    changed = re.sub(r"/reports/\w+:", f"/reports/{b64_encode(b'%d' % other['id']).decode()}:", link)
    assert httpx.get(changed, trust_env=False).status_code == 404


def test_a_dead_mail_server_fails_the_delivery_and_an_empty_one_is_skipped(project):
    failed, skipped = project.run("lost"), project.run("empty")
    assert (failed["status"], "'dead' did not answer at 127.0.0.1" in failed["error"]) == ("failed", True)
    assert (skipped["status"], skipped["reason"]) == ("skipped", "There are no rows to send")


def test_preview_and_test_reach_no_recipient_and_leave_no_run(project, inbox):
    before = [run["id"] for run in project.get("/runs")]
    assert "Zoë &lt;script&gt;" in project.user("member").post("/jobs/tried/preview").json()["html"]
    assert project.user("member").post("/jobs/tried/test").status_code == 403
    project.post("/jobs/tried/test")
    project("preview", "tried", "--out", project.folder / "tried")
    assert (inbox.recipients, inbox.subjects) == (["owner@example.com"], ["Test: tried"])
    assert sorted(path.suffix for path in project.folder.glob("tried/*")) == [".csv", ".html"]
    assert [run["id"] for run in project.get("/runs")] == before


def test_a_report_waits_for_a_failed_source_and_run_now_says_that_it_is_stale(project, inbox):
    project.write("drop/t.csv", "n\n1\n")
    loaded = project.run("load")
    (project.folder / "drop/t.csv").unlink()
    project.run("load")
    assert "report has not started. Waiting for load, which failed." in project("run", "bell").stderr
    assert project.run("report")["warnings"] == ["render: The data is stale: load failed."]
    project.run("bell")
    project.write("drop/t.csv", "n\n2\n")
    project.run("load")
    until(lambda: len(inbox.messages) == 2)
    assert inbox.subjects == ["report (stale data)", "report"]
    text = inbox.messages[0].get_body(["plain"]).get_content()
    assert text.splitlines()[:2] == [
        f"Data as of {loaded['started'][:16].replace('T', ' ')} UTC.",
        "This data is stale: load failed.",
    ]
