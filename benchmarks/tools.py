"""Gives each tool its own environment, and starts, weighs and ends its processes."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil

ROOT = Path(__file__).parents[1]
CACHE, PEERS = ROOT / ".bench_cache", ROOT / "benchmarks" / "peers"
# Tidemill gets the default install: the packages of a developer's environment would slow it and swell it.
INSTALLS = {
    "Tidemill": "--constraint=constraints.txt --editable=.[mysql]",
    "DBOS": "dbos==3.9.0 sqlalchemy==2.1.10 psycopg[binary]==3.3.11",
    "Dagster": "dagster==1.13.27 dagster-webserver==1.13.27",
    "Prefect": "prefect==3.10.0",
    "dlt": "dlt[duckdb,sql_database,parquet]==1.31.0 duckdb==2.0.1 pyarrow==27.0.0 connectorx==0.4.6 "
    "sqlalchemy==2.1.10 psycopg2-binary==2.9.13 pandas==3.1.2",
    "SQLMesh": "sqlmesh==0.236.4 duckdb==1.5.6",
}
# These, or what they need, have no build for a later Python.
PYTHONS = dict.fromkeys(["Dagster", "dlt", "SQLMesh"], "python3.14")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
PR_SET_CHILD_SUBREAPER = 36
# Weighing takes time from the work.
WEIGH_EVERY = 0.5
_opener = build_opener(ProxyHandler({}))


def environment(name):
    """Its folder, built or brought up to date."""
    folder, wanted, python = CACHE / name.lower(), INSTALLS[name], PYTHONS.get(name, sys.executable)
    stamp = folder / "installed"
    files = ("pyproject.toml", "constraints.txt") if name == "Tidemill" else ()
    recipe = wanted + "".join((ROOT / file).read_text() for file in files)
    if not stamp.exists() or stamp.read_text() != recipe:
        print(f"Installing {name} in {folder}", file=sys.stderr)
        if not shutil.which(python):
            sys.exit(f"{name} needs {python} on the PATH. Install it, or leave out the peers with --alone.")
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *wanted.split()], check=True, cwd=ROOT)
        stamp.write_text(recipe)
    return folder


def http(url, body=None, **headers):
    data = None if body is None else json.dumps(body).encode()
    with _opener.open(Request(url, data, {"Content-Type": "application/json", **headers}), timeout=60) as reply:
        return json.load(reply) if "json" in reply.headers.get("Content-Type", "") else reply.read()


class Tool:
    """One tool at work in a folder of its own."""

    def __init__(self, name, installed, folder):
        self.name, self.folder, self._bin = name, folder, installed / "bin"
        self.settings = NO_TELEMETRY | {
            "PATH": f"{self._bin}{os.pathsep}{os.defpath}",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(PEERS),
        }
        self._log = folder / "output.log"
        self._started, self._clients = [], []
        # A process that leaves its parent, as Tidemill's warehouse does, stays below this one.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def start(self, program, *arguments, **options):
        with self._log.open("a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
            command = [self._bin / program, *map(str, arguments)]
            self._started.append(subprocess.Popen(command, cwd=self.folder, env=self.settings, text=True, **options))
        return self._started[-1]

    def call(self, *command, input=""):
        process = self.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        output, _ = process.communicate(input)
        self._check(output)
        return output

    def converse(self, script, *, weighed=True):
        """Starts one of `peers/`, and returns a function that calls its functions by name."""
        process = self.start("python", PEERS / script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._clients += [] if weighed else [process.pid]

        def ask(*request):
            print(json.dumps(request), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                process.wait()
                self._check()
            return json.loads(answer)

        return ask

    def until(self, condition, every=0.01):
        """Takes a refused connection or request for 'not yet'."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(OSError):
                if value := condition():
                    return value
            self._check()
            time.sleep(every)
        raise TimeoutError(f"{self.name} does not answer:\n{self._log.read_text()[-3000:]}")

    def megabytes(self):
        """Of all its processes together. PSS counts a shared page once."""
        return self._total(lambda process: process.memory_full_info().pss) / 2**20

    def cpu_seconds(self):
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def weigh(self, work):
        """What the work returns, and the most memory meanwhile."""
        seen, done = [], threading.Event()

        def watch():
            while not done.wait(WEIGH_EVERY):
                seen.append(self.megabytes())

        threading.Thread(target=watch, daemon=True).start()
        try:
            return work(), max([self.megabytes(), *seen])
        finally:
            done.set()

    @contextmanager
    def running(self):
        """Ends all its processes afterwards."""
        try:
            yield
        finally:
            for end in (psutil.Process.terminate, psutil.Process.kill):
                for process in (left := self._processes()):
                    with suppress(psutil.NoSuchProcess):
                        end(process)
                psutil.wait_procs(left, timeout=3)
            self._started.clear()

    def _check(self, output=""):
        if any(process.poll() for process in self._started):
            raise RuntimeError(f"{self.name} failed:\n{output}{self._log.read_text()[-3000:]}")

    def _processes(self):
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                found += [process for program in process.cmdline()[:1] if Path(program).parent == self._bin]
        return found

    def _total(self, measure):
        total = 0
        for process in self._processes():
            with suppress(psutil.Error):
                total += 0 if process.pid in self._clients else measure(process)
        return total
