"""Finds the programs that tests need, and runs private copies of the servers among them."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def missing(message):
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


def find_program(name, package, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)]))
    return found or missing(f"{name} is not installed. On Debian: apt-get install {package}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=60):
    """Waits for the condition to give something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


@contextmanager
def server_folder():
    """A temporary folder, and the arguments that run a process as its owner: databases refuse root."""
    with tempfile.TemporaryDirectory(prefix="tidemill-test-") as folder:
        owner = {}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            owner = {"user": "nobody"}
        yield Path(folder), {"cwd": folder, **owner}


@contextmanager
def postgres_server():
    """Yields the URL of a new server's `postgres` database."""
    initdb = find_program("initdb", "postgresql", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1])
    programs, port = Path(initdb).resolve().parent, free_port()
    with server_folder() as (folder, owner):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **owner}
        options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([initdb, "-D", "data", *options], check=True, **quiet)
        listen = ["-h", "127.0.0.1", "-p", str(port), "-k", str(folder)]
        with subprocess.Popen([programs / "postgres", "-D", "data", "-F", *listen], **quiet) as server:
            try:
                until(lambda: subprocess.call([programs / "pg_isready", *listen[:4]], **quiet) == 0)
                yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(2)  # fast shutdown: does not wait for clients
