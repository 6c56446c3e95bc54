"""Tidemill with its default settings, through its command line and its API."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from datetime import datetime

from tools import Tool, http

USER, PASSWORD = "bench@example.com", "long enough"


class Tidemill(Tool):
    def define(self, **project):
        (self.folder / "tidemill.yaml").write_text(json.dumps(project))
        self.call("tidemill", "apply")
        if not hasattr(self, "token"):
            self.call("tidemill", "user", "add", USER, "--role", "owner", "--password-stdin", input=f"{PASSWORD}\n")
            self.token = self.call("tidemill", "token", "create", USER).strip()

    @contextmanager
    def up(self, *options):
        with self.running():
            server = self.start("tidemill", "up", "--port", 0, *options, stdout=subprocess.PIPE)
            self.url = "http://127.0.0.1" + self.until(lambda: re.search(r":\d+", server.stdout.readline()))[0]
            http(f"{self.url}/sign-in")
            yield

    def api(self, path, body=None):
        return http(f"{self.url}/api/v1/workspaces/main{path}", body, Authorization=f"Bearer {self.token}")

    def ask(self, sql):
        (row,) = self.api("/sql", {"sql": sql})
        return next(iter(row.values()))

    def trigger(self, job):
        """Returns a function that says whether the run has succeeded."""
        run = self.api(f"/jobs/{job}/runs", {})["id"]

        def succeeded():
            status = self.api(f"/jobs/{job}")["status"]
            assert status in ("pending", "running", "succeeded"), self.api(f"/runs/{run}/logs")
            return status == "succeeded"

        return succeeded

    def run(self, job):
        """The seconds from a run's start to its end, and its rows."""
        self.ask("select 1")  # starts the warehouse, as the scheduler does before a slot
        succeeded = self.trigger(job)
        while not succeeded():
            time.sleep(0.5)
        (run,) = self.api(f"/runs?job={job}&limit=1")
        started, ended = (datetime.fromisoformat(run[moment]) for moment in ("started", "ended"))
        return (ended - started).total_seconds(), run["rows"]
