"""A project on disk, used as a person would: through the command and, while `up` runs, through the API."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import datetime
from textwrap import dedent

import httpx
import psutil
import psycopg

from tests.support.forks import can_fork, run_forked
from tests.support.programs import until
from tidemill.home import Home
from tidemill.warehouse import launch

PASSWORD = "correct horse battery"
ENDED = ("succeeded", "failed", "cancelled", "skipped")
MAKE_STATE = ("apply", "run", "sql", "up", "user")
MIGRATE = """
import pathlib, sys
from tidemill.home import Home
from tidemill.store.database import open_state
open_state(Home(pathlib.Path(sys.argv[1])))
"""


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _as_sqlite_has_it(value):
    return str(value.replace(tzinfo=None)) if isinstance(value, datetime) else value


class Project:
    def __init__(self, folder, database=None, empty_state=None):
        """`database` is the URL of a PostgreSQL database to keep the state in. `empty_state` a file to start from."""
        self.folder, self.database, self._empty_state = folder, database, empty_state
        # Bytecode makes each of the many commands start twice as fast.
        self.env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        # Every process that descends from this project's commands carries it.
        self.env["TIDEMILL_TEST_PROJECT"] = str(folder)
        if database:
            self.env["TIDEMILL_DATABASE_URL"] = database
        self.server = self.url = None
        self._started = []
        self._clients = {}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
        return path

    def define(self, text):
        self.write("tidemill.yaml", text)

    def migrate(self):
        subprocess.run([sys.executable, "-P", "-c", MIGRATE, self.folder], env=self.env, check=True)
        return self

    def _spare_migrating(self, command):
        """Only for a command that is about to make the state anyway."""
        home = Home(self.folder)
        is_new = (self.folder / "tidemill.yaml").exists() and not home.state.exists()
        if self._empty_state and is_new and command in MAKE_STATE and "TIDEMILL_DATABASE_URL" not in self.env:
            home.create()
            shutil.copy(self._empty_state, home.database)

    def read(self, name):
        """Empty until the file exists."""
        return path.read_text() if (path := self.folder / name).exists() else ""

    def start(self, *arguments, **options):
        self._spare_migrating(arguments[0])
        command = [sys.executable, "-P", "-m", "tidemill", "-C", str(self.folder), *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self._started.append(subprocess.Popen(command, env=self.env, text=True, **pipes | options))
        return self._started[-1]

    def __call__(self, *arguments, status=0, stdin=""):
        if can_fork(self.env):
            self._spare_migrating(arguments[0])
            done = run_forked(["-C", str(self.folder), *map(str, arguments)], self.env, stdin)
        else:
            output = (process := self.start(*arguments)).communicate(stdin)
            done = subprocess.CompletedProcess(arguments, process.returncode, *output)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def state(self, sql, *parameters):
        if self.database:
            with psycopg.connect(self.database, autocommit=True, options="-c timezone=UTC") as db:
                cursor = psycopg.ClientCursor(db).execute(sql.replace("?", "%s"), parameters)
                return [tuple(map(_as_sqlite_has_it, row)) for row in cursor] if cursor.description else []
        with closing(sqlite3.connect(self.folder / ".tidemill" / "state.db", timeout=30)) as db, db:
            return db.execute(sql, parameters).fetchall()

    def up(self, *options, command="up"):
        self._log = self.folder.with_name(f"{self.folder.name}.log")
        with self._log.open("w") as log:
            self.server = self.start(command, "--port", 0, *options, stdout=log, stderr=log)
        found = until(lambda: re.search(r"running at (http://[\w.]+:\d+)", self.log) or self.server.poll() is not None)
        assert found is not True, self.log
        self.url = found[1]
        return self

    @property
    def log(self):
        return self._log.read_text()

    def down(self, how=signal.SIGTERM):
        self.server.send_signal(how)
        return self.server.wait(30)

    def user(self, role="owner", workspace="main"):
        """An API client for a user with that role, whose address is ROLE@example.com."""
        if role not in self._clients:
            self("user", "add", f"{role}@example.com", "--role", role, "--password-stdin", stdin=PASSWORD + "\n")
            token = self("token", "create", f"{role}@example.com").stdout.strip()
            self._clients[role] = httpx.Client(
                headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
            )
        self._clients[role].base_url = f"{self.url}/api/v1/workspaces/{workspace}"
        return self._clients[role]

    def get(self, path, **parameters):
        return self.user().get(path, params=parameters).raise_for_status().json()

    def post(self, path, **options):
        return self.user().post(path, **options).raise_for_status().json()

    def trigger(self, job):
        return self.post(f"/jobs/{job}/runs")["id"]

    def ended(self, run):
        return until(lambda: (found := self.get(f"/runs/{run}"))["status"] in ENDED and found)

    def run(self, job):
        return self.ended(self.trigger(job))

    def processes(self, word=None):
        """All that are alive, or those with that word in their command line."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):  # any may end while it is being looked at
                is_ours = process.environ().get("TIDEMILL_TEST_PROJECT") == str(self.folder)
                if is_ours and is_alive(process.pid) and (not word or word in process.cmdline()):
                    found.append(process)
        return found

    def close(self):
        for client in self._clients.values():
            client.close()
        for process in self._started:
            if process.poll() is None:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
            process.kill()
            with process:
                pass
        launch.stop(Home(self.folder), 1)
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()


def step(run, name):
    return next(step for step in run["steps"] if step["name"] == name)
