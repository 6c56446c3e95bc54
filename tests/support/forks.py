"""Runs `tidemill` in a fork of a process that has loaded its libraries, which take most of a short command's time.

Nothing of Tidemill's own is loaded before the fork.
"""

import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile

LIBRARIES = """
    sqlite3 asyncio cronsim cryptography.fernet django.contrib.auth django.core.mail django.db.backends.sqlite3.base
    django.db.migrations.executor django.forms django.template django.urls dotenv httpx msgspec psutil psycopg pyarrow
    pydantic.fields pydantic.main pydantic.type_adapter pydantic.types rich.console rich.live rich.table ruamel.yaml
    sqlglot.dialects.duckdb sqlglot.dialects.postgres typer
"""
# Those that an interpreter, or one of the libraries, reads as it starts.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")


def can_fork(env):
    return _at_start(env) == _at_start(os.environ)


def run_forked(arguments, env, stdin):
    with ExitStack() as stack:
        streams = [stack.enter_context(TemporaryFile("w+")) for _ in range(3)]
        streams[0].write(stdin)
        streams[0].seek(0)
        ours, theirs = map(stack.enter_context, socket.socketpair())
        descriptors = [each.fileno() for each in (*streams, theirs)]
        socket.send_fds(_parent()[1], [json.dumps([arguments, env, str(Path.cwd())]).encode()], descriptors)
        theirs.close()
        pid, status = int(next(answers := stack.enter_context(ours.makefile()))), None
        try:
            status = int(next(answers))
        finally:
            if status is None:  # the test has timed out
                os.kill(pid, signal.SIGKILL)
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(arguments, status, streams[1].read(), streams[2].read())


def _at_start(env):
    return {name: env[name] for name in env if name.startswith(READ_AT_START) and name != "PYTHONDONTWRITEBYTECODE"}


@cache
def _parent():
    """It leaves when this process does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        return subprocess.Popen(
            [sys.executable, "-P", "-Wignore:This process", __file__], stdin=theirs, env=_at_start(os.environ)
        ), ours


def _serve():
    """Returns only in a fork that is to become a command."""
    for name in LIBRARIES.split():
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    line = socket.socket(fileno=os.dup(0))
    while (order := socket.recv_fds(line, 1 << 20, 4))[0]:
        if not os.fork():
            line.close()
            return _become(*json.loads(order[0]), *order[1])
        for descriptor in order[1]:
            os.close(descriptor)
    sys.exit()


def _become(arguments, env, folder, *descriptors):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        os.write(descriptors[3], b"%d\n" % pid)
        os.write(descriptors[3], b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    for number, descriptor in enumerate(descriptors):
        if number < 3:
            os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.update(env)
    sys.argv[1:] = arguments


if __name__ == "__main__":
    _serve()
    runpy.run_module("tidemill", run_name="__main__")
