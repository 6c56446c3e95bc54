"""Times the scheduler through the API, with Python steps that only note when they began.

usage: python benchmarks/orchestration.py [PART ...]
Parts: start, chain, fan, latency, idle, and the two that wait for the clock: cron, crowd.
"""

import http.client
import json
import re
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median

import psutil

TIDEMILL = Path(sys.executable).with_name("tidemill")
CHAIN, FAN, CROWD, REPEATS = 1000, 200, 1000, 7
TASKS = """
import os, struct, time

def mark():
    file = os.open("marks", os.O_WRONLY | os.O_APPEND)
    os.write(file, struct.pack("d", time.time()))
    os.close(file)
"""
STEP = {"python": "tasks:mark"}
JOBS = {
    "one": {"steps": {"s": STEP}},
    "chain": {"steps": {f"s{n}": STEP | ({"needs": f"s{n - 1}"} if n else {}) for n in range(CHAIN)}},
    "fan": {"steps": {f"s{n}": STEP for n in range(FAN)}},
}


class Bench:
    def __init__(self, folder):
        self.folder = folder
        (folder / "tasks.py").write_text(TASKS)
        self.define()
        self.command("user", "add", "bench@example.com", "--role", "owner", "--password-stdin", input="long enough\n")
        self.token = self.command("token", "create", "bench@example.com").strip()

    def command(self, *arguments, **options):
        return subprocess.check_output([TIDEMILL, "-C", self.folder, *arguments], text=True, **options)

    def define(self, **more):
        (self.folder / "tidemill.yaml").write_text(json.dumps({"jobs": JOBS | more}))
        self.command("apply")

    @contextmanager
    def up(self):
        command = [TIDEMILL, "-C", self.folder, "up", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as self.server:
            try:
                self.port = int(re.search(r":(\d+)", self.server.stdout.readline())[1])
                yield
            finally:
                self.server.terminate()

    def request(self, method, path):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, headers={"Authorization": f"Bearer {self.token}"})
        reply = connection.getresponse()
        assert reply.status < 400, (path, reply.status)
        return reply.read()

    def api(self, method, path):
        return json.loads(self.request(method, f"/api/v1/workspaces/main{path}"))

    def marks(self):
        return [value for (value,) in struct.iter_unpack("d", (self.folder / "marks").read_bytes())]

    def run(self, job):
        """When it was asked for, when each step began, and when the API first called it a success."""
        (self.folder / "marks").write_bytes(b"")
        time.sleep(0.3)
        asked = time.time()
        self.api("POST", f"/jobs/{job}/runs")
        while (self.folder / "marks").stat().st_size < 8 * len(JOBS[job]["steps"]):
            time.sleep(0.005)
        while (status := self.api("GET", f"/jobs/{job}")["status"]) != "succeeded":
            assert status in ("pending", "running")
            time.sleep(0.005)
        marks = self.marks()
        assert len(marks) == len(JOBS[job]["steps"])
        return asked, marks, time.time()

    def repeat(self, job, figure, times=REPEATS):
        self.run(job)
        return spread([figure(*self.run(job)) for _ in range(times)])

    def start(self):
        def once():
            began = time.time()
            with self.up():
                self.request("GET", "/sign-in")
                return time.time() - began

        return {"start to first page, s": spread([once() for _ in range(REPEATS)])}

    def chain(self):
        return {
            "chain, ms a step": self.repeat("chain", lambda _, marks, __: (marks[-1] - marks[0]) / (CHAIN - 1) * 1000)
        }

    def fan(self):
        return {"fan-out, steps/s": self.repeat("fan", lambda asked, _, done: FAN / (done - asked))}

    def latency(self):
        return {"API call to first step, ms": self.repeat("one", lambda asked, marks, _: (marks[0] - asked) * 1000, 21)}

    def idle(self):
        self.run("one")
        time.sleep(5)
        processes = [server := psutil.Process(self.server.pid), *server.children(recursive=True)]
        before = sum(sum(process.cpu_times()[:2]) for process in processes)
        time.sleep(30)
        used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
        memory = sum(process.memory_full_info().pss for process in processes)
        return {"idle memory (PSS), MB": round(memory / 2**20), "idle CPU, % of a core": round(used / 30 * 100, 2)}

    def on_the_minute(self, jobs, minutes):
        self.define(**{f"tick{n}": {"cron": "* * * * *", "steps": {"s": STEP}} for n in range(jobs)})
        time.sleep((20 - time.time()) % 60 if jobs > 1 else 0)
        (self.folder / "marks").write_bytes(b"")
        while len(self.marks()) < jobs * minutes:
            time.sleep(0.5)
        time.sleep(1)
        marks, runs = self.marks(), self.api("GET", f"/runs?limit={jobs}")
        self.define()
        return [mark % 60 for mark in marks], runs

    def cron(self):
        return {"cron lateness, ms": spread([late * 1000 for late in self.on_the_minute(1, 3)[0]])}

    def crowd(self):
        lateness, runs = self.on_the_minute(CROWD, 1)
        assert {run["status"] for run in runs} == {"succeeded"}
        started = max(datetime.fromisoformat(run["started"]).timestamp() % 60 for run in runs)
        return {
            f"{CROWD} jobs due at once: last run started, s": round(started, 2),
            "its step began, s": round(max(lateness), 2),
        }


def spread(values):
    return {"median": round(median(values), 3), "least": round(min(values), 3), "most": round(max(values), 3)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for part in sys.argv[1:] or ["start", "chain", "fan", "latency", "idle", "cron", "crowd"]:
            if part == "start":
                print(json.dumps(bench.start()), flush=True)
            else:
                with bench.up():
                    print(json.dumps(getattr(bench, part)()), flush=True)
