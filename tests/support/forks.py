"""Runs a module in a fork of a process that has loaded its libraries, which take most of a short test's time."""

import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace

COMMAND, SERVER = "tidemill", "tidemill.warehouse.server"
LIBRARIES = {
    # Nothing of Tidemill's own, so that a command which lacks an import fails.
    COMMAND: """
        sqlite3 asyncio cronsim cryptography.fernet django.contrib.auth django.core.mail
        django.db.backends.sqlite3.base django.db.migrations.executor django.forms django.template django.urls dotenv
        httpx msgspec psutil psycopg pyarrow pydantic.fields pydantic.main pydantic.type_adapter pydantic.types
        rich.console rich.live rich.table ruamel.yaml sqlglot.dialects.duckdb sqlglot.dialects.postgres typer
    """,
    SERVER: "tidemill.warehouse.session pyarrow.parquet",
}
# Those that an interpreter, or one of the libraries, reads as it starts.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")


def can_fork(env):
    return _at_start(env) == _at_start(os.environ)


def run_forked(arguments, env, stdin):
    """The `tidemill` command."""
    with ExitStack() as stack:
        streams = [stack.enter_context(TemporaryFile("w+")) for _ in range(3)]
        streams[0].write(stdin)
        streams[0].seek(0)
        answers = stack.enter_context(_fork(COMMAND, arguments, env, str(Path.cwd()), streams))
        pid, status = int(next(answers)), None
        try:
            status = int(next(answers))
        finally:
            if status is None:  # the test has timed out
                os.kill(pid, signal.SIGKILL)
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(arguments, status, streams[1].read(), streams[2].read())


def fork_servers(monkeypatch):
    """The DuckDB servers that the test's own process starts."""

    def run(command, env, cwd, stdout, pass_fds, **_):
        arguments = command[command.index(SERVER) + 1 : -len(pass_fds)]
        with (
            Path(os.devnull).open() as stdin,
            _fork(SERVER, arguments, env, cwd, [stdin, stdout, stdout], pass_fds) as answers,
        ):
            next(answers)

    monkeypatch.setattr("tidemill.warehouse.launch.subprocess", SimpleNamespace(run=run, DEVNULL=None))


def _fork(module, arguments, env, folder, streams, passed=()):
    """Gives two lines: its pid, and later its status. The numbers of the `passed` descriptors end its arguments."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        descriptors = [*(each.fileno() for each in (theirs, *streams)), *passed]
        socket.send_fds(_parent(module)[1], [json.dumps([arguments, env, folder]).encode()], descriptors)
        return ours.makefile()


def _at_start(env):
    return {name: env[name] for name in env if name.startswith(READ_AT_START) and name != "PYTHONDONTWRITEBYTECODE"}


@cache
def _parent(module):
    """It leaves when this process does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", "-Wignore:This process", __file__, module]
        return subprocess.Popen(command, stdin=theirs, env=_at_start(os.environ)), ours


def _serve(module):
    for name in LIBRARIES[module].split():
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    line = socket.socket(fileno=os.dup(0))
    while (order := socket.recv_fds(line, 1 << 20, 8))[0]:
        if not os.fork():
            line.close()
            _become(*json.loads(order[0]), *order[1])
            runpy.run_module(module, run_name="__main__")
            return
        for descriptor in order[1]:
            os.close(descriptor)


def _become(arguments, env, folder, answers, *descriptors):
    """Returns in a second fork. The first stays to tell how that ends."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ConnectionError):  # nobody waits for a server
            os.write(answers, b"%d\n" % pid)
            os.write(answers, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(answers)
    for number, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.update(env)
    sys.argv[1:] = [*arguments, *map(str, descriptors[3:])]


if __name__ == "__main__":
    _serve(sys.argv[1])
