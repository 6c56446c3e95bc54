"""The system's Chromium, driven as a person would use it. Anything that a page logs as an error fails the test."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import find_program
from tests.support.project import PASSWORD

PATIENCE = 30_000
expect.set_options(timeout=PATIENCE)
# Each page lives too briefly to repay optimising its scripts, and there is no GPU to draw it.
THRIFTY = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--js-flags=--max-lazy --no-opt --no-maglev --single-threaded",
]
_sessions = {}


@contextmanager
def chromium():
    program = find_program("chromium-headless-shell", "chromium-headless-shell")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=THRIFTY) as browser:
        yield browser


class Windows:
    """Each has its own cookies."""

    def __init__(self, browser):
        self._browser = browser
        self._contexts = []
        self.errors = []

    def open(self, url, **options):
        defaults = {"viewport": {"width": 1440, "height": 900}, "timezone_id": "UTC"}
        self._contexts.append(context := self._browser.new_context(**defaults | options))
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.goto(url)
        return page

    def sign_in(self, project, path="/", role="owner", **options):
        """By the form the first time, and after that with the same session."""
        project.user(role)
        session = _sessions.get((project.folder, role))
        page = self.open(project.url + path, storage_state=session, **options)
        if session is None:
            page.get_by_label("Email").fill(f"{role}@example.com")
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#app")).to_have_attribute("data-zone", options.get("timezone_id", "UTC"))
        _sessions[project.folder, role] = page.context.storage_state()
        return page

    def refused(self, status):
        """Takes a refusal that the test expects off the list of errors."""
        self.errors.remove(next(error for error in self.errors if f"status of {status}" in error))

    def close(self):
        for context in self._contexts:
            context.close()


def next_update(page):
    """Waits for the page to update by itself."""
    page.evaluate("() => new Promise(done => document.addEventListener('page:changed', () => done(), {once: true}))")
