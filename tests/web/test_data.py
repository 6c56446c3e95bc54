"""Connections, Models, SQL, Search and Settings, on one server."""

import re
import tarfile

import pytest
from playwright.sync_api import expect

from tests.support.inboxes import web_server
from tests.support.programs import until
from tests.support.project import PASSWORD
from tests.web.clicks import confirm, follow, press, type_sql, upload

ODD = """<img src=x onerror=alert(1)> "it's" 🌊"""
PROJECT = """
    connections:
      drop: {kind: files, path: drop}
      hook: {kind: webhook, url: "https://hooks.example.com/in", secret: first-secret-value}
    models:
      crm.people: {kind: mapping, sql: select * from raw.people, description: "<b>Everyone</b> 🌊"}
      crm.names:
        sql: select upper(name) as name from crm.people
        checks: {not_null: [name], warn: {row_count: {min: 1}}}
      sums.total: {sql: select count(*) as n from crm.names, cache: {}}
    jobs:
      load: {title: "<i>Load</i> 🌊", sync: {from: drop, tables: [people]}}
      totals: {cache: [sums.total]}
      finder: {index: {query: select * from crm.people, key: id, text: [name], filters: [id]}}
"""


@pytest.fixture(scope="module")
def site(served):
    assert served.run("load")["status"] == "succeeded"
    return served


@pytest.fixture
def enter(site, windows):
    return lambda path, role="owner": windows.sign_in(site, f"/w/main/{path}", role)


def run_sql(page, sql):
    type_sql(page, sql)
    press(page, "Run")


def test_a_connection_is_tested_browsed_and_kept_while_it_is_used(enter, windows):
    page = enter("connections")
    follow(page, "drop")
    expect(page.locator("#users")).to_contain_text("<i>Load</i> 🌊")
    press(page, "Test")
    expect(page.locator("#tested")).to_contain_text("Found 1 data file")
    follow(page, "Browse tables")
    follow(page, "people.csv")
    expect(page.locator("#preview")).to_contain_text("<b>Bo</b>")
    confirm(page, "Remove")
    expect(page.get_by_role("alertdialog")).to_contain_text(re.compile("used by <i>Load.*would break jobs load", re.S))
    windows.refused(400)


def test_a_connection_is_added_and_its_secret_never_comes_back(enter, site):
    with web_server(lambda request: (200, b"{}")) as service:
        page = enter("connections/new")
        page.get_by_role("link", name="REST API").click()
        page.get_by_label("Name", exact=True).fill("service")
        page.get_by_label("URL", exact=True).fill("nowhere")
        page.get_by_label("It needs credentials").check()
        page.get_by_label("Bearer").fill("a-very-secret-token")
        press(page, "Save connection")
        expect(page.locator("#field-f-url-error")).to_contain_text("Expected an address")
        page.get_by_label("URL", exact=True).fill(service.url)
        press(page, "Save connection")
        follow(page, "Edit")
        expect(page.get_by_label("Bearer")).to_have_value("")
        assert "a-very-secret-token" not in page.content()
        page.get_by_text("More options").click()
        page.get_by_label("Test path").fill("ping")
        press(page, "Save connection")
        press(page, "Test")
        expect(page.locator("#tested")).to_contain_text("It works")
        assert (service.requests[0].path, service.requests[0].headers["Authorization"]) == (
            "/ping",
            "Bearer a-very-secret-token",
        )
        assert "a-very-secret-token" not in page.content()
    press(page, "Test")
    expect(page.locator("#tested")).to_contain_text("The test failed")
    confirm(page, "Remove")
    expect(page.locator("#row-service")).to_have_count(0)


def test_an_admin_uploads_a_file_which_is_never_replaced_unasked(enter, windows, site, tmp_path):
    page, name = enter("connections", "admin"), "<b>it's 🌊 [1].csv"
    upload(page, name, b"city\nOslo\n")
    expect(page.locator("#preview")).to_contain_text(re.compile(re.escape(name) + ".*Oslo", re.S))
    for refused, why, status in ((name, "already an upload", 409), ("run.sh", "not a data file", 400)):
        upload(page, refused, b"city\nLima\n")
        expect(page.locator("#notice")).to_contain_text(why)
        windows.refused(status)
    page.get_by_label("Replace one of the same name").check()
    upload(page, name, b"city\nLima\n")
    expect(page.locator("#preview")).to_contain_text("Lima")
    site("backup", tmp_path / "all.tar")
    with tarfile.open(tmp_path / "all.tar") as backup:
        assert backup.extractfile(f"uploads/1/{name}").read() == b"city\nLima\n"
    confirm(page, "Remove", page.locator("#tables"))
    expect(page.locator("#tables")).to_contain_text("None has been uploaded")


def test_uploads_stay_in_their_workspace_and_go_with_it(site):
    site.user().post("/children", json={"name": "side"}).raise_for_status()
    api = site.user("admin", "side")
    assert api.put("/uploads/own.csv", content=b"n\n1\n").json() == {"connection": "uploads"}
    for name in ("..%5Cup.csv", ".hidden.csv", "a%0Ab.csv", "x" * 300 + ".csv"):
        assert api.put(f"/uploads/{name}", content=b"n\n1\n").status_code == 400
    assert "empty" in api.put("/uploads/none.csv").json()["error"]
    assert [(each["name"], each["bytes"]) for each in api.get("/uploads").json()] == [("own.csv", 4)]
    assert api.post("/connections/uploads/preview", json={"table": "own"}).json() == [{"n": 1}]
    api.put("/uploads/large.csv", content=b"n" * 6_000_000).raise_for_status()
    assert "over 30 MB" in api.put("/uploads/large.csv", content=b"n" * 30_000_001).json()["error"]
    assert "own.csv" not in [each["name"] for each in site.get("/uploads")]
    site.user("owner", "side").delete(f"{site.url}/api/v1/workspaces/side").raise_for_status()
    until(lambda: not list(site.folder.glob(".tidemill/uploads/*/own.csv")))


def test_a_model_shows_its_rows_columns_checks_and_lineage(enter):
    page = enter("models")
    expect(page.locator("#models")).to_contain_text("<b>Everyone</b> 🌊")
    page.get_by_label("Knowledge graph").select_option("crm")
    expect(page.locator("[data-opens]")).to_have_text(["names", "people"])
    follow(page, "crm.names")
    expect(page.locator("#checks dd")).to_have_text(["name", "min: 1 (only warns)"])
    follow(page, "Preview")
    expect(page.locator("#rows")).to_contain_text("<B>BO</B>")
    follow(page, "Columns")
    expect(page.locator("#panel td")).to_have_text(["name", "varchar"])
    follow(page, "Lineage")
    expect(page.locator("#lineage b")).to_have_text(
        ["<i>Load</i> 🌊", "raw.people", "crm.people", "crm.names", "sums.total"]
    )


def test_a_model_is_cached_refreshed_and_uncached_in_place(enter, site):
    page = enter("models?model=crm.names")
    standing = page.locator("#panel .panel__head .badge")
    press(page, "Cache now")
    expect(standing).to_have_text("Cached")
    site.post("/sql", json={"sql": "update raw.people set id = id"})
    page.reload()
    expect(page.locator("#cache")).to_contain_text("raw.people changed since then")
    press(page, "Refresh cache")
    expect(standing).to_have_text("Cached")
    press(page, "Uncache")
    expect(page.locator("#model-run")).to_contain_text(re.compile("Succeeded.*Drop the cache"))
    expect(standing).to_have_text("Live")


def test_a_query_becomes_a_model_and_no_edit_is_lost(enter, site):
    page = enter("sql")
    type_sql(page, "select id from crm.people")
    press(page, "Save as a model")
    page.get_by_label("Name", exact=True).fill("ids")
    press(page, "Preview")
    expect(page.locator("#rows tbody tr")).to_have_count(2)
    press(page, "Save model")
    expect(page.locator("#field-name-error")).to_contain_text("cannot name a model")
    page.get_by_label("Name", exact=True).fill("crm.ids")
    press(page, "Save model")
    follow(page, "Edit")
    page.get_by_label("Description").fill(ODD)
    site.user().put("/definitions/models/crm.ids", json={"definition": {"sql": "select 2 as id"}}).raise_for_status()
    press(page, "Save model")
    expect(page.locator("#conflict")).to_contain_text("select 2 as id")
    press(page, "Save mine over theirs")
    expect(page.locator("#panel")).to_contain_text(ODD)
    confirm(page, "Remove")
    expect(page.locator("#panel")).to_have_count(0)
    follow(page, "crm.people")
    press(page, "Remove")
    expect(page.get_by_role("alertdialog")).to_contain_text("will fail without it: crm.names, finder")


def test_results_are_paged_downloaded_whole_and_remembered(enter):
    page = enter("sql")
    page.locator("summary", has_text="raw.people").click()
    press(page, "Insert the table")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#rows")).to_contain_text("<b>Bo</b>")
    run_sql(page, "select range as n from range(12345)")
    expect(page.locator("#result")).to_contain_text("Rows 1–100 of 10,000 kept")
    type_sql(page, "select nonsense")
    follow(page, "Next rows")
    expect(page.locator("#rows td").first).to_have_text("100")
    with page.expect_download() as download:
        follow(page, "Download CSV")
    assert download.value.path().read_text("utf-8-sig").split()[1:] == [str(n) for n in range(12345)]
    press(page, "Run")
    expect(page.locator("#result")).to_contain_text(re.compile("The SQL failed.*nonsense", re.S))
    follow(page, "History")
    page.locator("#history a", has_text="raw").click()
    expect(page.locator("#sql")).to_have_value('select * from "raw"."people"')
    expect(page.locator("#rows")).to_contain_text("Ada")


def test_a_long_query_is_cancelled_and_a_write_is_a_run(enter):
    page = enter("sql")
    run_sql(page, "select sum(hash(range)) from range(1000000000000)")
    press(page, "Cancel")
    expect(page.locator("#result")).to_have_text("Cancelled")
    run_sql(page, "create table raw.made as select 1 as n")
    expect(page.locator("#result")).to_contain_text(re.compile(r"Run \d+ succeeded"))
    expect(page.locator("#schema")).to_contain_text("raw.made")


def test_postgres_is_browsed_queried_and_holds_a_cache(enter, postgres_url):
    page = enter("connections/new?kind=postgres")
    page.get_by_label("Name", exact=True).fill("pg")
    page.get_by_label("URL").fill(postgres_url.replace("@", ":typed-in-the-address@"))
    press(page, "Save and test")
    expect(page.locator("#tested")).to_contain_text("It works. PostgreSQL")
    expect(page.locator("#panel")).to_contain_text("postgres:••••@")
    follow(page, "SQL")
    page.get_by_label("Connection", exact=True).select_option("pg")
    expect(page.locator("#schema")).to_contain_text("No tables yet")
    run_sql(page, """create table "Odd Name" as select 'Oslo' as city""")
    expect(page.locator("#schema")).to_contain_text("public.Odd Name")
    follow(page, "Connections")
    follow(page, "pg")
    follow(page, "Browse tables")
    page.get_by_role("link", name="Odd Name").click()
    expect(page.locator("#preview")).to_contain_text("Oslo")
    follow(page, "Models")
    follow(page, "New model")
    page.get_by_label("Name", exact=True).fill("Geo.Cities")
    page.get_by_label("Connection", exact=True).select_option("pg")
    type_sql(page, 'select * from public."Odd Name"')
    page.get_by_label("Cache it as a table").check()
    page.get_by_label("Kept in").select_option("pg")
    press(page, "Save model")
    press(page, "Refresh cache")
    expect(page.locator("#panel .panel__head .badge")).to_have_text("Cached")
    follow(page, "Preview")
    expect(page.locator("#rows")).to_contain_text("Oslo")


def test_an_index_is_built_and_tried_as_you_type(enter):
    page = enter("search")
    press(page, "Build it now")
    expect(page.locator("#hits")).to_contain_text("<b>Bo</b>")
    page.get_by_label("Search this index").press_sequentially("ad")
    expect(page.locator("#hits mark")).to_have_text("Ada")
    page.get_by_label("id is exactly").fill("2")
    expect(page.get_by_text("No rows match")).to_be_visible()


def test_a_member_reads_and_is_told_why_not_more(enter, site):
    page = enter("sql", "member")
    run_sql(page, "drop table raw.people")
    expect(page.locator("#result")).to_contain_text("Members can only SELECT")
    run_sql(page, "select count(*) from raw.people")
    expect(page.locator("#rows td").first).to_have_text("2")
    # A result is its author's alone.
    expect(enter(page.url.partition("/w/main/")[2]).get_by_text("no longer kept")).to_be_visible()
    for path, button in {
        "connections?connection=hook": "Test",
        "connections/hook/edit": "Save connection",
        "models?model=crm.names&tab=preview": "Cache now",
        "models/crm.names/edit": "Save model",
        "settings": "Save",
        "settings/budget": "Save",
        "settings/members": "Invite",
    }.items():
        page.goto(f"{site.url}/w/main/{path}")
        expect(page.get_by_role("button", name=button, exact=True)).to_be_disabled()
        expect(page.get_by_text("Only owners").first).to_be_visible()
        assert "first-secret-value" not in page.content()


def test_the_budget_and_alerts_are_set_beside_the_usage(enter, site):
    page = enter("settings/budget")
    expect(page.locator("#usage")).to_contain_text("<i>Load</i> 🌊")
    page.get_by_label("Limit the run time").check()
    page.get_by_label("Run time", exact=True).fill("lots")
    press(page, "Add to Alerts")
    page.get_by_label("Via").select_option("hook")
    press(page, "Save")
    expect(page.get_by_label("Run time", exact=True)).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Run time", exact=True).fill("10h")
    press(page, "Save")
    expect(page.locator("#usage")).to_contain_text("of 10h")
    assert site.get("/definitions/workspace")["definition"] == {
        "budget": {"run_time": "10h"},
        "alerts": [{"via": "hook"}],
    }
    follow(page, "Audit log")
    page.get_by_label("Door").select_option("web")
    page.locator("tr", has_text="Change workspace").locator("summary").click()
    expect(page.get_by_text("+ budget.run_time: 10h")).to_be_visible()


def test_a_child_workspace_is_made_guided_renamed_and_deleted(enter, windows):
    page = enter("settings")
    page.get_by_label("Name of a new one").fill("kid")
    press(page, "Add workspace")
    follow(page.locator("#children"), "kid")
    expect(page).to_have_url(re.compile("/w/kid/"))
    follow(page.get_by_label("Pages"), "Settings")
    expect(page.locator("#guide")).to_have_count(0)
    follow(page.get_by_label("Pages"), "Jobs")
    expect(page.locator("#guide [aria-current]")).to_contain_text("Add a source")
    press(page, "Hide the guide")
    expect(page.locator("#guide")).to_have_count(0)
    follow(page.get_by_label("Pages"), "Settings")
    page.get_by_label("Name", exact=True).fill("teen")
    press(page, "Save")
    page.wait_for_url("**/w/teen/settings?saved=1")
    confirm(page, "Delete this workspace")
    expect(page.get_by_role("alertdialog")).to_contain_text("Type teen to delete it")
    windows.refused(400)
    page.get_by_label("Type its name").fill("teen")
    press(page.get_by_role("alertdialog"), "Delete this workspace")
    page.wait_for_url("**/w/main/")


def test_someone_is_invited_keeps_their_account_and_is_removed(enter, windows, site):
    page = enter("settings/members")
    page.get_by_label("Email").fill("new@example.com")
    press(page, "Invite")
    theirs = windows.open(page.locator("#once").inner_text())
    theirs.get_by_label("Password").fill(PASSWORD)
    press(theirs, "Join")
    follow(theirs, "Settings")
    follow(theirs, "Your account")
    theirs.get_by_label("Name").fill(ODD)
    theirs.get_by_label("Show times in").select_option("Asia/Tokyo")
    press(theirs, "Save")
    expect(theirs.locator(".topbar")).to_contain_text("JST")
    theirs.get_by_label("Present password").fill(PASSWORD)
    theirs.get_by_label("New password").fill("another fine phrase")
    press(theirs, "Change password")
    expect(theirs.locator("#password [role=status]")).to_have_text("Changed")
    expect(theirs.get_by_label("New password")).to_have_value("")

    follow(theirs, "Tokens")
    theirs.get_by_label("What it is for").fill(ODD)
    press(theirs, "Make a token")
    bearer = {"Authorization": f"Bearer {theirs.locator('#once').inner_text()}"}
    assert site.user().get(f"{site.url}/api/v1/me", headers=bearer).json()["name"] == ODD
    expect(theirs.locator("#tokens td").first).to_have_text(ODD)
    confirm(theirs, "Revoke")
    expect(theirs.locator("#tokens td, #once")).to_have_count(0)
    assert site.user().get("/jobs", headers=bearer).status_code == 401

    page.reload()
    row = page.locator("#members tr", has_text=ODD)
    row.get_by_role("combobox").select_option("admin")
    press(row, "Save")
    expect(page.get_by_text("Role saved")).to_be_visible()
    assert {each["email"]: each["role"] for each in site.get("/members")}["new@example.com"] == "admin"
    confirm(page, "Remove", row)
    expect(row).to_have_count(0)
