"""Getting in and out, and what is refused."""

import re

import httpx
from playwright.sync_api import expect

from tests.support.inboxes import mail_server
from tests.support.programs import until
from tests.support.project import PASSWORD

PROJECT = "jobs: {tick: {steps: {one: {shell: 'true'}}}}"


def test_the_first_owner_starts_with_empty_pages(project, windows):
    project.define("workspace: {name: fresh}")
    link = re.search(r"http\S+/link/\S+", project.up().log)[0]
    page = windows.open(link)
    page.get_by_label("Name").fill("Maya Lind")
    page.get_by_label("Email").fill("maya@example")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("valid email")
    expect(page.get_by_label("Name")).to_have_value("Maya Lind")
    page.get_by_label("Email").fill("maya@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{project.url}/w/fresh/")
    for name, empty in {"Schedule": "Nothing is scheduled", "Runs": "No runs yet", "Pipeline": "No jobs yet"}.items():
        page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
        expect(page.locator(".empty")).to_contain_text(empty)

    page.get_by_label("Account: Maya Lind").click()
    page.get_by_role("button", name="Sign out").click()
    page.goto(f"{project.url}/w/fresh/runs")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.goto(link).status == 403
    windows.refused(403)


def test_an_invitation_and_a_forgotten_password(served, windows):
    with mail_server() as box:
        mail = {"kind": "smtp", "url": box.url, "sender": "mill@example.com"}
        served.user().put("/definitions/connections/mail", json={"definition": mail}).raise_for_status()
        page = windows.open(served.post("/invitations", json={"email": "bo@example.com", "role": "member"})["link"])
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Join").click()
        page.get_by_label("Account: bo@example.com").click()
        page.get_by_role("button", name="Sign out").click()
        page.get_by_role("link", name="Forgotten your password?").click()
        page.get_by_label("Email").fill("bo@example.com")
        page.get_by_role("button", name="Mail me a link").click()
        expect(page.get_by_role("status")).to_contain_text("on its way")
        (mail,) = until(lambda: box.messages)
    page.goto(re.search(r"http\S+/reset/\S+", mail.get_body(["plain"]).get_content())[0])
    page.get_by_label("Password").fill("short")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("too short")
    page.get_by_label("Password").fill("another long one")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{served.url}/w/main/")


def client_of(project, role):
    project.user(role)
    client = httpx.Client(base_url=project.url, follow_redirects=True, trust_env=False)
    link = re.search(r"/link/\S+", project("user", "link", f"{role}@example.com").stdout)[0]
    landed = client.get(link)
    assert (landed.status_code, landed.url.path) == (200, "/w/main/")
    return client, csrf_of(landed)


def csrf_of(response):
    return {"csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', response.text)[1]}


def test_signing_in_returns_only_to_our_own_pages(served):
    served.user()
    with httpx.Client(base_url=served.url, trust_env=False) as client:

        def sign_in(password, then):
            form = csrf_of(client.get("/sign-in")) | {"email": "Owner@example.com", "password": password}
            return client.post("/sign-in", params={"next": then}, data=form)

        assert "do not match" in sign_in("wrong", "/").text
        assert client.get("/w/main/").status_code == 302
        assert sign_in(PASSWORD, "/w/main/runs?tab=failed").headers["Location"] == "/w/main/runs?tab=failed"
        assert sign_in(PASSWORD, "//elsewhere.example/").headers["Location"] == "/"


def test_a_member_or_a_form_without_its_token_changes_nothing(served):
    owner, _ = client_of(served, "owner")
    member, token = client_of(served, "member")
    paths = [f"jobs/tick/{verb}" for verb in ("run", "pause", "resume", "when")]
    for path in (
        *paths,
        *(f"runs/1/{verb}" for verb in ("cancel", "retry", "ack", "refetch")),
        "runs/ack",
        "runs/children",
    ):
        refused = member.post(f"/w/main/{path}", data=token | {"run": 1})
        assert (refused.status_code, "Only owners and admins" in refused.text) == (403, True), path
        assert "That form has expired" in owner.post(f"/w/main/{path}").text
        assert owner.get(f"/w/main/{path}").status_code == 405
    assert served.get("/runs") == []
    assert served.get("/jobs/tick")["state"] == "active"


def test_odd_addresses_get_a_page_that_explains(served):
    client, _ = client_of(served, "owner")
    answers = {
        "/nothing": (404, "no page at this address"),
        "/w/other/": (404, "no workspace named"),
        f"/w/main/runs/{10**30}": (404, "There is no run"),
        "/w/main/schedule?day=31.12.2027": (400, "Write it as"),
        "/w/main/schedule?day=9999-12-31": (400, "1970 to 2999"),
        "/w/main/?job=gone&flow=1&edit=1&sync=-4&transform=99&status=x": (200, "tick"),
        f"/w/main/runs?run={10**30}&before=x&user=²&tab=x&from=1970-01-01&to=2999-12-31": (200, "No runs match"),
        "/w/main/schedule?view=agenda&lane=gone&start=999&runs=x&type=x": (200, "Schedule"),
    }
    for address, (status, words) in answers.items():
        answer = client.get(address)
        assert (answer.status_code, words in answer.text) == (status, True), address
        assert "default-src 'self'" in answer.headers["Content-Security-Policy"]
        assert not re.search(r"<script(?![^>]* src=)", answer.text)


def test_the_docs_of_the_api_need_no_internet(served, windows):
    page = windows.open(f"{served.url}/api/v1/docs")
    page.get_by_text("Get Runs").click()
    page.get_by_text("to_review").wait_for()
    loaded = page.evaluate("performance.getEntriesByType('resource').map(each => each.name)")
    assert {url.split("/")[2] for url in loaded} == {served.url.removeprefix("http://")}
