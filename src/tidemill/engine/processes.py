"""Finds and ends what steps have started, however it has hidden.

A process may leave its worker's group and lose its parent, but it keeps the environment that it was started
with. The mark there is the project's, followed by its pool's and by the worker's number.
"""

import ctypes
import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import psutil

from tidemill.home import WORKER_MARK, Home

PR_SET_CHILD_SUBREAPER = 36
_LIBC = ctypes.CDLL(None)


def project_mark(home: Home) -> str:
    return hashlib.sha256(os.fsencode(home.project)).hexdigest()[:16] + ":"


def kill_marked(matches: Callable[[str], bool]) -> None:
    killed = {os.getpid()}
    # Again until none is new: one may have started another meanwhile.
    while found := [pid for pid in psutil.pids() if pid not in killed and matches(_mark_of(pid))]:
        for pid in found:
            with suppress(psutil.Error):
                psutil.Process(pid).kill()
        killed.update(found)


def _mark_of(pid: int) -> str:
    try:
        return psutil.Process(pid).environ().get(WORKER_MARK, "")
    except psutil.Error, OSError:
        return ""


def adopt_orphans(adopt: bool) -> bool:
    """While it does, every descendant of this process stays one. False where the system cannot do that."""
    return sys.platform == "linux" and not _LIBC.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopt), 0, 0, 0)


def is_childless() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return True
    return False


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
