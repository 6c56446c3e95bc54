"""The Pipeline page and its inspector."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import next_update

TITLE = """<img src=x> "O'Hara" & 🚀"""
PROJECT = """
workspace: {budget: {run_time: 100h}}
connections: {drop: {kind: files, path: drop}}
models:
  crm.people: {kind: mapping, sql: select * from raw.people, cache: {}}
jobs:
  people: {title: People, cron: "0 3 29 2 *", sync: {from: drop, tables: {people: {path: people.csv}}}}
  marts: {title: Marts, after: [people], cache: [crm.people]}
  finder: {after: [marts], index: {query: select * from crm.people, key: id, text: [name]}}
  flaky: {title: "<img src=x> \\"O'Hara\\" & 🚀", steps: {check: {shell: test -f mended}}}
  doomed: {suspend_after: 1, steps: {one: {shell: exit 3}}}
  resting: {steps: {one: {shell: "true"}}}
""" + "".join(f"  spare_{n}: {{steps: {{one: {{shell: 'true'}}}}}}\n" for n in range(4))


@pytest.fixture(scope="module", autouse=True)
def history(served):
    for job in ("people", "flaky", "doomed"):
        served.run(job)
    served.post("/jobs/resting/pause")


def names(page):
    return page.locator(".node > b")


def test_columns_count_page_and_filter(served, windows):
    page = windows.sign_in(served)
    expect(page.locator("#counts")).to_have_text("1 sync · 8 transforms · 1 index · 0 deliveries")
    expect(page.locator("#job-people")).to_contain_text("Succeeded")
    expect(page.locator("#job-flaky .bad")).to_contain_text("Failed")
    expect(page.locator("#job-flaky > b")).to_have_text(TITLE)
    expect(page.locator("#job-doomed .bad")).to_contain_text("Suspended")
    expect(page.locator("#job-resting .warn")).to_contain_text("Paused")
    expect(page.locator("#job-marts")).to_contain_text("After People")
    expect(page.locator(".board .edge")).to_have_count(2)
    expect(page.locator(".sidebar")).to_contain_text("0% used")

    transforms = page.get_by_role("region", name="Transform").locator(".node")
    expect(transforms).to_have_count(6)
    page.get_by_label("Next in Transform").click()
    expect(transforms.locator("b")).to_have_text(["spare_2", "spare_3"])

    page.get_by_label("Status").select_option("Needs attention")
    expect(names(page)).to_have_text([TITLE, "doomed"])
    page.get_by_label("Status").select_option("Paused")
    expect(names(page)).to_have_text(["resting"])
    page.get_by_label("Status").select_option("Active")
    page.get_by_role("searchbox").fill("DROP")
    expect(names(page)).to_have_text(["People"])
    page.reload()
    expect(names(page)).to_have_text(["People"])
    page.get_by_role("searchbox").fill("resting")
    page.get_by_role("link", name="Clear filters").click()
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(page.get_by_label("Status")).to_have_value("")


def test_the_selected_flow_by_keyboard(served, windows):
    page = windows.sign_in(served)
    expect(page.get_by_role("button", name="Selected flow")).to_be_disabled()
    page.keyboard.press("/")
    for _ in range(3):
        page.keyboard.press("Tab")
    while page.evaluate("document.activeElement.id") != "job-marts":
        assert page.evaluate("document.activeElement.closest('.board') !== null")
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#panel")).to_be_focused()
    page.get_by_role("link", name="Selected flow").press("Enter")
    expect(names(page)).to_have_text(["People", "Marts", "crm.people", "finder"])
    expect(page.locator(".board .edge")).to_have_count(3)
    page.keyboard.press("Enter")
    expect(names(page)).to_have_count(8)
    page.go_back()
    expect(names(page)).to_have_count(4)
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_have_count(0)
    expect(page.locator("#job-marts")).to_be_focused()


def test_updates_keep_scroll_focus_and_selection(served, windows):
    page = windows.sign_in(served, "/w/main/?job=doomed", viewport={"width": 1300, "height": 480})
    page.locator("#board").evaluate("board => board.scrollTop = 90")
    page.locator("#job-spare_0").evaluate("node => node.focus({preventScroll: true})")
    page.locator("#outcome code").evaluate("code => getSelection().selectAllChildren(code)")
    selected = page.evaluate("String(getSelection())")
    served.run("spare_0")
    expect(page.locator("#job-spare_0")).to_contain_text("Succeeded")
    expect(page.locator("#job-spare_0")).to_be_focused()
    assert page.locator("#board").evaluate("board => board.scrollTop") == 90
    assert page.evaluate("String(getSelection())") == selected != ""

    page.context.set_offline(True)
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator("#stale")).to_contain_text("This page is as of")
    page.context.set_offline(False)
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator("#stale")).to_be_hidden()
    windows.errors[:] = [error for error in windows.errors if "ERR_INTERNET_DISCONNECTED" not in error]


def test_a_failed_job_that_has_changed_leads_to_a_new_run(served, windows):
    page = windows.sign_in(served, "/w/main/?job=doomed")
    expect(page.locator("#panel .btn--primary")).to_have_text("Retry")
    found = served.get("/definitions/jobs/doomed")
    found["definition"]["steps"]["one"]["shell"] = "exit 4"
    served.user().put("/definitions/jobs/doomed", json=found).raise_for_status()
    page.reload()
    expect(page.locator("#panel .btn--primary")).to_have_text("Run now")
    page.locator("#outcome").get_by_role("link").click()
    expect(page.locator("#notes")).to_contain_text("a retry keeps this run’s version")


def test_the_inspector_runs_retries_pauses_and_resumes(served, windows):
    page = windows.sign_in(served, "/w/main/?job=flaky", role="admin")
    badge = page.locator("#panel .panel__head .badge")
    expect(page.locator("#outcome")).to_contain_text("1 failure in a row")
    served.write("mended", "")
    page.get_by_role("button", name="Retry").click()
    expect(badge).to_have_text("Succeeded")
    expect(page.locator("#outcome")).to_contain_text("on a retry")
    page.get_by_role("button", name="Pause").click()
    expect(badge).to_have_text("Paused")
    page.keyboard.press("Enter")
    expect(badge).to_have_text("Succeeded")
    (served.folder / "mended").unlink()
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#recent")).to_contain_text("1 succeeded · 1 failed")
    assert served.get("/runs", job="flaky")[0]["started_by"] == "admin@example.com"


def test_changing_a_schedule(served, windows):
    page = windows.sign_in(served, "/w/main/?job=spare_3", role="admin", timezone_id="Asia/Tokyo")
    cron, meaning = page.get_by_label("Cron"), page.locator("#when-meaning")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("On a schedule").check()
    page.get_by_label("Weekly").check()
    page.get_by_label("Fri", exact=True).press("Space")
    expect(cron).to_have_value("0 8 * * 1,5")
    page.get_by_label("Minute", exact=True).select_option("30")
    expect(cron).to_have_value("30 8 * * 1,5")
    expect(meaning.locator("tbody tr").first).to_contain_text(re.compile(r"17:30 JST\s+08:30"))

    cron.fill("61 * * * *")
    expect(meaning).to_contain_text("bad minute")
    page.get_by_role("button", name="Save schedule").click()
    expect(page.locator("#when-editor").get_by_role("alert")).to_contain_text("bad minute")
    windows.refused(400)
    cron.fill("15 4 29 2 *")
    expect(page.get_by_label("Yearly")).to_be_checked()
    expect(page.get_by_label("Month", exact=True)).to_have_value("2")
    page.get_by_label("Zone").select_option("Europe/Berlin")
    expect(meaning).to_contain_text("Europe/Berlin")
    next_update(page)
    expect(cron).to_have_value("15 4 29 2 *")
    page.get_by_role("button", name="Save schedule").click()
    expect(page.locator("#when")).to_contain_text("at 12:15 (03:15 UTC)")
    job = served.get("/jobs/spare_3")
    assert (job["cron"], job["timezone"]) == ("15 4 29 2 *", "Europe/Berlin")

    other = windows.sign_in(served, "/w/main/?job=spare_3&edit=1")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("After other jobs").check()
    expect(cron).to_have_count(0)
    page.get_by_label("Add a job to run after").select_option("spare_2")
    expect(page.get_by_role("checkbox", name="spare_2")).to_be_checked()
    page.get_by_role("button", name="Save schedule").click()
    expect(page.locator("#when")).to_contain_text("After spare_2")
    other.get_by_role("button", name="Save schedule").click()
    expect(other.locator("#when-editor").get_by_role("alert")).to_contain_text("Someone else has changed")
    windows.refused(409)
    job = served.get("/jobs/spare_3")
    assert (job["cron"], job["after"]) == (None, ["spare_2"])


def test_a_member_sees_why_the_controls_are_off(served, windows):
    page = windows.sign_in(served, "/w/main/?job=doomed&edit=1", role="member")
    for name in ("Retry", "Resume", "Run now", "Edit"):
        expect(page.get_by_role("button", name=name)).to_be_disabled()
        expect(page.get_by_role("button", name=name)).to_have_attribute("title", re.compile("^Only owners and admins"))
    expect(page.locator("#when")).to_contain_text("Only owners and admins can change when this runs.")
