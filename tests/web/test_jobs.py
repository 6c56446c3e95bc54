"""Building jobs in the browser: the list, a new job, and a job's page."""

import re
import sqlite3
from contextlib import closing, contextmanager
from functools import reduce
from operator import getitem

import pytest
from playwright.sync_api import expect

from tests.support.browser import next_update
from tests.support.programs import until
from tests.web import clicks
from tests.web.clicks import type_sql

TITLE = """<img src=x> "O'Hara" & 🚀"""
PROJECT = """
connections:
  drop: {kind: files, path: drop}
  outbox: {kind: files, path: reports}
  legacy: {kind: sqlite, path: legacy.db}
models:
  crm.people: {kind: mapping, sql: select * from raw.people, cache: {partition: id}}
  crm.names: {sql: "select id, name from crm.people"}
  misc.one: {sql: select 1 as n}
jobs:
  people: {title: "<img src=x> \\"O'Hara\\" & 🚀", cron: "0 3 * * *", sync: {from: drop, tables: {people: }}}
  orders: {sync: {from: legacy, tables: {orders: {mode: merge, key: id, cursor: id, exclude: note}}}}
  marts: {after: [people], cache: [crm.people]}
  new: {steps: {one: {sql: select 1}}}
  chain: {steps: {a: {sql: select 1}, b: {sql: select 2, timeout: 5m}, c: {sql: select 3}}}
  broken:
    steps:
      make: {sql: "create or replace table raw.kept as from range(3)"}
      trim: {sql: "delete from raw.kept\\nwhere nonesuch > 0", needs: make}
      last: {sql: select 1, needs: trim}
"""


@pytest.fixture(scope="module", autouse=True)
def history(served):
    with closing(sqlite3.connect(served.folder / "legacy.db")) as db:
        db.executescript("create table orders (id integer, note text); insert into orders values (1, 'a'), (7, 'b')")
    for job in ("people", "orders", "broken"):
        served.run(job)


def stored(project, name, section="jobs"):
    return project.get(f"/definitions/{section}/{name}")["definition"]


def rows(project, sql):
    return project.post("/sql", json={"sql": sql})


@contextmanager
def answered(page):
    """Waits until the page shows the answer to what is done in the block."""
    page.evaluate(
        "() => { window.answer = new Promise(done => document.addEventListener('form:changed', () => done())) }"
    )
    yield
    page.evaluate("window.answer")


def press(page, name):
    with answered(page):
        clicks.press(page, name)


def choose(page, label, option):
    with answered(page):
        page.get_by_label(label, exact=True).select_option(option)


def create(page, name):
    page.get_by_role("button", name="When").click()
    page.get_by_role("button", name="Create job").click()
    page.wait_for_url(f"**/jobs/{name}/")


def node(page, name):
    return page.locator(f"#step-{name} .node")


def drag(page, first, then):
    page.get_by_label(f"Link from {first}").drag_to(node(page, then), target_position={"x": 2, "y": 34}, steps=3)


def test_the_list_filters_previews_and_acts_on_several(served, windows):
    session = windows.sign_in(served).context.storage_state()
    page = windows.open(f"{served.url}/w/main/jobs", storage_state=session, timezone_id="Asia/Tokyo")
    people, names = page.locator("#job-people"), page.locator(".jobs__name")
    expect(people.locator(".jobs__name")).to_have_attribute("title", f"{TITLE}\nraw.people\nScheduled by Operator")
    expect(people).to_contain_text("12:00 · 03:00 UTC")
    expect(people.get_by_role("link", name="Succeeded")).to_have_attribute("href", "/w/main/runs/1")
    page.get_by_label("SQL of marts").hover()
    expect(page.get_by_role("tooltip")).to_have_text("select * from raw.people")

    page.get_by_label("Knowledge graph").select_option("crm")
    expect(names).to_have_text(["marts"])
    page.get_by_label("Type").select_option("Sync")
    page.get_by_role("link", name="Clear filters").click()
    expect(names).to_have_count(6)
    page.get_by_label("Type").select_option("Sync")
    page.get_by_label("User").select_option("Operator")
    expect(names).to_have_text([TITLE, "orders"])
    page.get_by_label("Select all on this page").check()
    press(page, "Pause")
    expect(page.locator("#rows").get_by_text("Paused")).to_have_count(2)
    press(page, "Resume")
    expect(page.locator("#rows").get_by_text("Paused")).to_have_count(0)
    page.get_by_label("Select all on this page").uncheck()
    page.get_by_label("Select orders").check()
    press(page, "Run")
    assert len(served.get("/runs", job="orders")) == 2
    page.get_by_role("searchbox").fill("o'hara")
    expect(names).to_have_text([TITLE])


def test_removal_names_what_depends_on_the_job(served, windows):
    page = windows.sign_in(served, "/w/main/jobs/people/remove")
    expect(page.locator("#impact")).to_contain_text("Jobs: marts")
    expect(page.get_by_role("button", name="Remove the job")).to_be_disabled()
    page.locator("#nav-jobs").click()
    page.get_by_role("link", name="new", exact=True).click()
    page.get_by_role("link", name="Remove the job").click()
    page.get_by_role("button", name="Remove the job").click()
    expect(page.locator("#job-chain")).to_be_visible()
    expect(page.locator("#job-new")).to_have_count(0)


def test_a_new_sync_is_picked_previewed_and_scheduled(served, windows):
    page = windows.sign_in(served, "/w/main/jobs/new?type=sync&connection=drop")
    name = page.locator("#information").get_by_label("Name")
    for typed, why in (("two words", "cannot be a name"), ("people", "already a job named")):
        name.fill(typed)
        press(page, "Next")
        expect(page.locator("#field-name-error")).to_contain_text(why)
        expect(name).to_have_value(typed)
    name.fill("folk")
    page.get_by_label("Title", exact=True).fill(TITLE)
    press(page, "Next")
    press(page, "people.csv")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("<b>Bo</b>")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("id integer")
    page.get_by_label("Mode").select_option("merge")
    page.get_by_label("Schema").fill("landing")
    press(page, "Next")
    page.get_by_label("On a schedule").check()
    page.get_by_label("Hourly").check()
    expect(page.get_by_label("Cron")).to_have_value("0 * * * *")
    press(page, "Create job")
    expect(page.locator(".entry:has(> .select [aria-invalid])")).to_contain_text("A merge needs to know which row")
    page.get_by_label("Key", exact=True).fill("id")
    create(page, "folk")
    expect(page.locator("h1")).to_have_text(TITLE)
    table = {"path": "people.csv", "mode": "merge", "key": ["id"]}
    assert stored(served, "folk") == {
        "title": TITLE,
        "cron": "0 * * * *",
        "sync": {"from": "drop", "schema": "landing", "tables": {"people": table}},
    }


def test_a_new_cache_and_a_refresh_of_one(served, windows):
    page = windows.sign_in(served)
    page.get_by_role("link", name="Add to Transform").click()
    page.get_by_label("Name", exact=True).fill("names")
    choose(page, "Knowledge graph", "crm")
    choose(page, "Mapping or view", "view")
    expect(page.get_by_label("Model").locator("option")).to_have_text(["–", "crm.names"])
    choose(page, "Model", "crm.names")
    press(page, "Next")
    expect(page.locator("#summary")).to_contain_text("Cache nowNone")
    expect(page.get_by_label("Refresh the existing one")).to_be_disabled()
    page.get_by_title("Add name").click()
    page.get_by_title("Add id").click()
    expect(page.locator("#summary")).to_contain_text("name, id")
    create(page, "names")
    assert stored(served, "crm.names", "models")["cache"] == {"index": ["name", "id"]}
    assert served.run("names")["status"] == "succeeded"

    page.goto(f"{served.url}/w/main/jobs/new?type=cache&model=crm.people")
    page.get_by_label("Name", exact=True).fill("some")
    press(page, "Next")
    expect(page.locator("#summary")).to_contain_text("last built today")
    page.get_by_label("Where").fill("name = 'Ada'")
    press(page, "Next")
    press(page, "Create job")
    expect(page.locator("#field-f-refresh-where-error")).to_contain_text("only the partition")
    page.get_by_label("Where").fill("id > 1")
    create(page, "some")
    assert stored(served, "some") == {"cache": {"models": ["crm.people"], "refresh": {"where": "id > 1"}}}


def test_a_new_cache_does_not_replace_one_saved_meanwhile_unasked(served, windows):
    page = windows.sign_in(served, "/w/main/jobs/new?type=cache&model=misc.one")
    page.get_by_label("Name", exact=True).fill("ones")
    press(page, "Next")
    theirs = {"sql": "select 1 as n", "cache": {"index": ["n"]}}
    served.user("admin").put("/definitions/models/misc.one", json={"definition": theirs}).raise_for_status()
    press(page, "Next")
    press(page, "Create job")
    assert stored(served, "misc.one", "models") == theirs
    expect(page.get_by_text("Someone else has changed the cache of misc.one")).to_be_visible()
    create(page, "ones")
    assert stored(served, "misc.one", "models")["cache"] == {}


def test_a_new_delivery_index_and_workflow(served, windows):
    page = windows.sign_in(served, "/w/main/jobs/new?type=delivery&sql=select+name+from+raw.people")
    page.get_by_label("Name", exact=True).first.fill("report")
    press(page, "Next")
    press(page, "Preview")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("Ada")
    page.get_by_label("Via").select_option("outbox")
    page.get_by_role("button", name="Add to Recipients").click()
    page.get_by_label("Via").last.select_option("outbox")
    page.get_by_label("Path").last.fill("second.csv")
    create(page, "report")
    assert stored(served, "report")["deliver"]["to"] == [{"via": "outbox"}, {"via": "outbox", "path": "second.csv"}]

    page.goto(f"{served.url}/w/main/jobs/new?type=index&model=crm.people")
    page.get_by_label("Name", exact=True).first.fill("finder")
    press(page, "Next")
    press(page, "Preview")
    page.get_by_title("Add id").first.click()
    page.get_by_role("group", name="Text columns").get_by_label("Name").fill("name")
    create(page, "finder")
    assert stored(served, "finder") == {
        "index": {"query": "select * from crm.people", "key": ["id"], "text": {"name": 1}}
    }

    page.goto(f"{served.url}/w/main/jobs/new?type=custom SQL&sql=select+1")
    page.get_by_label("Name", exact=True).fill("flow")
    page.get_by_label("Workflow").check()
    press(page, "Next")
    page.locator(".ace_content:visible").click()
    page.keyboard.press("Control+a")
    # At a person's pace: the list follows the text a moment behind.
    page.keyboard.type("from raw.peo", delay=60)
    expect(page.locator(".ace_autocomplete .ace_completion-highlight").first).to_have_text("raw.peo")
    expect(page.locator(".ace_autocomplete")).to_contain_text("raw.people")
    page.keyboard.press("Tab")
    page.keyboard.type(" select ", delay=60)
    expect(page.locator(".ace_autocomplete")).to_be_hidden()
    page.keyboard.type("nam", delay=60)
    expect(page.locator(".ace_autocomplete .ace_completion-highlight").first).to_have_text("nam")
    expect(page.locator(".ace_autocomplete")).to_contain_text("varchar")
    page.keyboard.press("Tab")
    create(page, "flow")
    assert stored(served, "flow") == {"steps": {"first": {"sql": "from raw.people select name"}}}


def test_steps_are_linked_added_renamed_and_removed(served, windows):
    page = windows.sign_in(served, "/w/main/jobs/chain/")
    links = page.locator(".edge[data-from]")
    drag(page, "a", "b")
    expect(links).to_have_count(1)
    assert (
        node(page, "b").bounding_box()["y"]
        < page.locator("#unlinked").bounding_box()["y"]
        < node(page, "c").bounding_box()["y"]
    )
    page.get_by_label("Link from b").press("Enter")
    node(page, "c").press("Enter")
    expect(links).to_have_count(2)
    drag(page, "c", "a")
    expect(page.locator("#linking")).to_have_text("c already waits for a, so that link would make a circle.")

    tidy = node(page, "a").bounding_box()
    node(page, "a").drag_to(page.locator("#canvas"), target_position={"x": 300, "y": 300}, steps=3)
    assert node(page, "a").bounding_box() != tidy
    page.get_by_role("button", name="Tidy").click()
    until(lambda: node(page, "a").bounding_box() == tidy)

    page.get_by_label("Zoom out").click()
    assert node(page, "a").bounding_box()["width"] < tidy["width"]

    page.get_by_text("Add step").click()
    page.get_by_role("link", name="HTTP").click()
    page.get_by_label("Name", exact=True).fill("tell")
    page.get_by_label("URL").first.fill("nowhere")
    page.get_by_role("group", name="After").get_by_label("c").check()
    press(page, "Save")
    expect(page.locator("#field-f-http-url-error")).to_contain_text("Expected an address")
    page.get_by_label("URL").first.fill("https://example.com/hook")
    press(page, "Save")
    expect(links).to_have_count(3)

    node(page, "b").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value("b")
    page.get_by_label("Name", exact=True).fill("zoë")
    # Linking meanwhile loses nothing, and is no conflict.
    drag(page, "a", "c")
    expect(links).to_have_count(4)
    press(page, "Save")
    page.get_by_role("link", name="Run order").click()
    expect(page.locator("#order b")).to_have_text(["a", "zoë", "c", "tell"])
    page.locator("#order").get_by_role("link", name="a", exact=True).click()
    expect(page.locator("#panel h2")).to_have_text("a")
    page.get_by_label("Remove this step").click()
    press(page, "Remove it and its links")
    assert stored(served, "chain")["steps"] == {
        "zoë": {"sql": "select 2", "timeout": "5m"},
        "c": {"sql": "select 3", "needs": ["zoë"]},
        "tell": {"http": {"url": "https://example.com/hook"}, "needs": ["c"]},
    }


def test_a_failed_step_is_tested_mended_and_retried(served, windows):
    failed = served.get("/runs", job="broken")[0]["id"]
    page = windows.sign_in(served, "/w/main/jobs/broken/?step=trim")
    expect(node(page, "last")).to_contain_text("Blocked")
    expect(page.locator("#step-log")).to_contain_text("nonesuch")
    expect(page.locator(".editor")).to_have_attribute("data-line", "2")
    for script in ("delete from raw.kept", "begin; delete from raw.kept; commit; drop table raw.kept"):
        type_sql(page, script)
        press(page, "Test SQL")
        expect(page.locator("#trial")).to_have_text("It works and would change 3 rows. Nothing was kept.")
        assert rows(served, "select count(*) as n from raw.kept") == [{"n": 3}]
    type_sql(page, "delete from raw.kept where range > 0 and $slot is not null")
    next_update(page)
    press(page, "Save and retry")
    expect(node(page, "last")).to_contain_text("Succeeded")
    assert rows(served, "select count(*) as n from raw.kept") == [{"n": 1}]

    page.get_by_label("Run", exact=True).select_option(str(failed))
    expect(node(page, "trim")).to_contain_text("Failed")
    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("region", name="Duration").locator("i")).to_have_count(2)
    page.get_by_role("link", name="Versions").click()
    expect(page.locator("#changes .diff__added")).to_contain_text("where range > 0")
    page.get_by_role("link", name="Version 1").click()
    page.get_by_role("button", name="Restore version 1").click()
    expect(page.locator("#version-3")).to_contain_text("Current")
    page.get_by_role("link", name="YAML").click()
    expect(page.locator("#yaml")).to_contain_text("where nonesuch > 0")


def test_settings_conflicts_and_cursors(served, windows):
    before = stored(served, "orders")
    page = windows.sign_in(served, "/w/main/jobs/orders/edit")
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/jobs/orders/")
    assert stored(served, "orders") == before

    page.get_by_role("link", name="Settings").last.click()
    page.get_by_label("Retries").fill("many")
    page.get_by_label("Time limit").fill("10m")
    press(page, "Save settings")
    expect(page.locator("#field-f-retries-error")).to_have_text("Expected a whole number.")
    page.get_by_label("Retries").fill("2")
    served.user().put("/definitions/jobs/orders", json={"definition": before | {"due": "1h"}}).raise_for_status()
    press(page, "Save settings")
    expect(page.locator("#conflict")).to_contain_text("- due: 1h")
    assert stored(served, "orders") == before | {"due": "1h"}
    press(page, "Save mine over theirs")
    assert stored(served, "orders") == before | {"retries": 2, "timeout": "10m"}

    press(page, "Manual")
    expect(page.locator(".topbar")).to_contain_text("Paused")
    expect(page.locator("#cursors")).to_contain_text("id is at 7")
    page.get_by_label("New cursor of orders").fill("3")
    press(page, "Set")
    expect(page.locator("#cursors")).to_contain_text("id is at 3")
    page.get_by_text("Reset…").click()
    press(page, "Fetch everything again")
    expect(page.locator("#cursors")).to_contain_text("no saved value")


def test_a_member_reads_everything_and_is_told_why_not_more(served, windows):
    page = windows.sign_in(served, "/w/main/jobs", role="member")
    expect(page.get_by_role("button", name="Run marts")).to_have_attribute(
        "title", re.compile("Only owners and admins")
    )
    for path in ("new", "marts/?step=crm.people", "people/edit", "people/settings", "people/remove"):
        page.goto(f"{served.url}/w/main/jobs/{path}")
        expect(page.locator("#page")).to_contain_text("Only owners and admins can")
        expect(page.locator("#page .btn--primary:enabled, #page input.field:enabled, .flow__port")).to_have_count(0)
    expect(page.locator("#removal h2")).to_have_text(f"Remove {TITLE}?")


@pytest.mark.parametrize(
    ("job", "step", "place"),
    [
        ({"index": {"query": "select 1 as a", "key": "a", "text": {"a": 2}}}, "index", ["index", "query"]),
        (
            {"deliver": {"query": "select 1", "skip_empty": True, "to": {"via": "outbox"}}},
            "render",
            ["deliver", "query"],
        ),
        (
            {"sync": {"from": "drop", "to": [], "tables": ["people"]}},
            "people.enrich",
            ["sync", "tables", "people", "enrich"],
        ),
    ],
)
def test_the_sql_of_a_shorthand_is_edited_in_its_step(served, windows, job, step, place):
    name = f"own_{place[0]}"
    served.user().put(f"/definitions/jobs/{name}", json={"definition": job}).raise_for_status()
    before = stored(served, name)
    page = windows.sign_in(served, f"/w/main/jobs/{name}/edit")
    page.get_by_role("button", name="Save").click()
    page.locator(f"[data-step='{step}'] a").click()
    assert stored(served, name) == before
    type_sql(page, "select 2 as a")
    press(page, "Save")
    assert reduce(getitem, place, stored(served, name)) == "select 2 as a"


def test_a_run_is_drawn_with_the_steps_that_it_had(served, windows):
    def define(step):
        body = {"definition": {"steps": {step: {"sql": "select 1"}}}}
        served.user().put("/definitions/jobs/moved", json=body).raise_for_status()

    define("old")
    run = served.run("moved")["id"]
    define("young")
    page = windows.sign_in(served, f"/w/main/jobs/moved/?run={run}&step=old")
    expect(page.locator("#step-log")).to_contain_text("Done.")
    page.get_by_role("link", name="See the job as it is now").click()
    expect(node(page, "young")).to_contain_text("Not in this run")
    page.get_by_role("link", name="Edit schedule").click()
    page.get_by_label("On a schedule").check()
    expect(page.get_by_label("Daily")).to_be_checked()
    press(page, "Save schedule")
    assert stored(served, "moved")["cron"] == "0 8 * * *"
