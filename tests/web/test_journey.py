"""From an empty install to a report in the mail, by clicks alone."""

import re
from contextlib import closing

from playwright.sync_api import expect

from tests.support.inboxes import mail_server
from tests.support.programs import until
from tests.support.project import PASSWORD, Project
from tests.web.clicks import follow, press, type_sql, upload

ODD = """<b>"Shop's"</b> 🌊"""
ORDERS = "id,shop,amount\n1,North,2.50\n2,North,4.25\n3,<i>South</i> 🌊,1.00\n".encode()
REPORT = ['"shop","revenue"', '"North",6.75', '"<i>South</i> 🌊",1.00']


def fill(scope, **fields):
    for label, text in fields.items():
        scope.get_by_label(label.replace("_", " "), exact=True).fill(text)


def guided(page, stop):
    page.locator("#guide [aria-current]", has_text=stop).click()


def next_tab(page, tab):
    press(page, "Next")
    expect(page.locator(f"#{tab}")).to_be_visible()


def run_now(page, steps):
    press(page, "Run now")
    expect(page.locator("#steps .card__foot")).to_contain_text(f"{steps} succeeded")


def run_after(page, title):
    page.get_by_label("After other jobs").check()
    page.get_by_label("Add a job to run after").select_option(label=title)
    expect(page.get_by_text("It starts when one of these jobs has succeeded.")).to_be_visible()


def report_in(message):
    return next(message.iter_attachments()).get_payload(decode=True).decode("utf-8-sig").splitlines()


def sync_an_upload(page):
    guided(page, "Add a source")
    upload(page, "Orders 🌊.csv", ORDERS)
    expect(page.locator("#preview")).to_contain_text("<i>South</i> 🌊")
    guided(page, "Sync it")
    fill(page, Name="orders", Title=f"Load {ODD}")
    next_tab(page, "work")
    press(page, "Orders 🌊.csv")
    expect(page.locator("#trial")).to_contain_text("North")
    next_tab(page, "when")
    press(page, "Create job")
    run_now(page, 2)


def cache_a_model(page):
    guided(page, "Make a model")
    fill(page, Name="sales.by_shop", Description=ODD)
    type_sql(page, "select shop, sum(amount) as revenue from raw.orders group by shop")
    press(page, "Save model")
    follow(page, "Cache on a schedule")
    fill(page, Name="marts")
    next_tab(page, "work")
    next_tab(page, "when")
    page.get_by_label("On a schedule").check()
    page.get_by_label("Yearly").check()
    expect(page.locator("#when-meaning")).to_contain_text("January")
    press(page, "Create job")
    expect(page.get_by_role("heading", name="marts")).to_be_visible()


def link_a_workflow(page):
    follow(page.get_by_label("Pages"), "Jobs")
    follow(page, "New job")
    fill(page, Name="ranking")
    page.get_by_label("Workflow", exact=True).check()
    expect(page.get_by_text("Its knowledge graphs are those")).to_be_visible()
    next_tab(page, "work")
    type_sql(page, "create or replace table raw.best as select * from sales.by_shop")
    next_tab(page, "when")
    run_after(page, "marts")
    press(page, "Create job")
    page.get_by_text("Add step").click()
    follow(page.get_by_label("Kind of step"), "SQL")
    fill(panel := page.locator("#panel"), Name="rank")
    type_sql(panel, "create or replace table raw.ranked as select *, rank() over (order by -revenue) from raw.best")
    press(panel, "Save")
    page.get_by_label("Link from first").drag_to(page.locator("#step-rank"))
    expect(page.locator(".edge[data-from=first][data-to=rank]")).to_be_attached()


def deliver_a_report(page, mail):
    guided(page, "Send a report")
    fill(page, Name="mail", URL=mail.url, Sender="mill@example.com")
    press(page, "Save connection")
    expect(page.locator("#panel")).to_be_visible()
    guided(page, "Send a report")
    fill(page, Name="report", Title=ODD)
    next_tab(page, "work")
    type_sql(page, "select shop, revenue from raw.ranked order by revenue desc")
    fill(page, Address="board@example.com")
    next_tab(page, "when")
    run_after(page, "ranking")
    fill(page, Due_within="soon")
    press(page, "Create job")
    expect(page.locator("#when [data-wrong]")).to_be_visible()
    fill(page, Due_within="30m")
    press(page, "Create job")
    expect(page.get_by_role("heading", name=ODD)).to_be_visible()
    expect(page.locator("#guide")).to_have_count(0)


def test_a_pipeline_is_built_by_clicks_and_its_export_reproduces_it(project, windows, tmp_path):
    project.define("")
    page = windows.open(re.search(r"http\S+/link/\S+", project.up().log)[0])
    fill(page, Name=ODD, Email="maya@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button").click()
    with mail_server() as mail:
        sync_an_upload(page)
        cache_a_model(page)
        link_a_workflow(page)
        deliver_a_report(page, mail)
        follow(page.get_by_label("Pages"), "Jobs")
        page.get_by_role("link", name="marts", exact=True).click()
        run_now(page, 1)
        [message] = until(lambda: mail.messages)
        assert (message["To"], message["Subject"], report_in(message)) == ("board@example.com", ODD, REPORT)

        for name in ("Pipeline", "Schedule", "Runs", "Jobs", "Models"):
            page.get_by_label("Pages").get_by_role("link", name=name).click()
            expect(page.get_by_role("heading", level=1)).to_have_text(name)
            expect(page.locator("#page")).to_contain_text(ODD)

        exported = project("export").stdout
        (tmp_path / "copy").mkdir()
        with closing(Project(tmp_path / "copy")) as copy:
            copy.define(exported)
            copy.up().user().put("/uploads/Orders 🌊.csv", content=ORDERS).raise_for_status()
            assert copy.user().get("/definitions").text == exported
            assert copy.get("/definitions/jobs/ranking")["definition"]["steps"]["rank"]["needs"] == ["first"]
            assert copy.get("/jobs/marts")["cron"].endswith(" 1 *")
            assert [copy.run(job)["status"] for job in ("orders", "marts")] == ["succeeded"] * 2
            [again] = until(lambda: mail.messages[1:])
            assert (again["To"], again["Subject"], report_in(again)) == ("board@example.com", ODD, REPORT)
    assert "Traceback" not in project.log, project.log
