"""Finds the programs that tests need, and runs private copies of the servers among them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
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


class Program:
    """A server that can be stopped, and started again on the same port."""

    def __init__(self, url, command, is_ready, **options):
        self.url, self._command, self._is_ready = url, command, is_ready
        self._options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}

    def start(self):
        self._process = subprocess.Popen(self._command, **self._options)
        until(self._is_ready)

    def stop(self):
        self._process.send_signal(signal.SIGINT)  # for PostgreSQL a fast shutdown, which does not wait for clients
        self._process.wait()

    @contextmanager
    def running(self):
        try:
            self.start()
            yield self
        finally:
            self.stop()


@contextmanager
def postgres_program(*settings):
    """Its `url` is that of the `postgres` database."""
    initdb = find_program("initdb", "postgresql", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1])
    programs, port = Path(initdb).resolve().parent, free_port()
    with server_folder() as (folder, owner):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **owner}
        options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([initdb, "-D", "data", *options], check=True, **quiet)
        listen = ["-h", "127.0.0.1", "-p", str(port), "-k", str(folder)]
        program = Program(
            f"postgresql://postgres@127.0.0.1:{port}/postgres",
            [programs / "postgres", "-D", "data", *settings, *listen],
            lambda: subprocess.call([programs / "pg_isready", *listen[:4]], **quiet) == 0,
            **owner,
        )
        with program.running():
            yield program


@contextmanager
def postgres_server():
    """Yields the URL of a new server's `postgres` database."""
    with postgres_program("-F") as program:
        yield program.url


def new_database(server, like="template1"):
    """The URL of a new one: empty, or a copy of the one at that URL."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create database {name} template {like.rpartition('/')[2]}")
    return f"{server.rpartition('/')[0]}/{name}"


def redis_program():
    """It keeps nothing on disk, so a restart loses every message."""
    redis, port = find_program("redis-server", "redis-server"), free_port()

    def is_ready():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [redis, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    return Program(f"redis://127.0.0.1:{port}/0", command, is_ready).running()
