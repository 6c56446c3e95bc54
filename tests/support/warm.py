"""Starts DuckDB servers as forks of a process that has loaded their code, which takes most of a short test's time."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

from tidemill.warehouse import launch


def fork_servers(monkeypatch):
    """For those that the test's own process starts."""
    monkeypatch.setattr(launch, "subprocess", SimpleNamespace(run=_fork, DEVNULL=subprocess.DEVNULL))


def _fork(command, stdout, pass_fds, **_):
    socket.send_fds(_parent()[1], [json.dumps(command[-4:-2]).encode()], [stdout.fileno(), *pass_fds])


@cache
def _parent():
    """It leaves when this process does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        return subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, cwd="/"), ours


def _serve():
    import pyarrow.parquet  # noqa: F401

    from tidemill.warehouse import server

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    line = socket.socket(fileno=0)
    while (order := socket.recv_fds(line, 1 << 16, 3))[0]:
        log, lock, listener = order[1]
        if not os.fork():
            os.dup2(log, 1)
            os.dup2(log, 2)
            server.main(*json.loads(order[0]), lock, listener)
        for descriptor in order[1]:
            os.close(descriptor)


if __name__ == "__main__":
    _serve()
