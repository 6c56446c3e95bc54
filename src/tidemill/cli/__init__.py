"""The command line. Its commands import lazily, so that `--help` is instant."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from tidemill.cluster import DATABASE
from tidemill.core.errors import BadInput, Forbidden, TidemillError
lazy from tidemill.cli.app import app as program  # in this package, `app` is the module
lazy from tidemill.cli.output import complain

# In the order of `--help`.
COMMANDS = (
    "project",
    "running",
    "jobs",
    "history",
    "forecast",
    "data",
    "syncs",
    "reports",
    "people",
    "workspaces",
    "operation",
)


def main() -> None:
    # Or imports, and a page of thousands of jobs, would set off one full collection after another.
    # Rarer still, they would let a server's ended runs pile up, and then stall it.
    gc.set_threshold(100_000, 2, 2)
    status = 1
    atexit.register(lambda: _leave(status))  # the first to be registered runs last
    try:
        _run()
        status = 0
    except SystemExit as stop:
        status = int(stop.code or 0)
        raise


def _leave(status: int) -> NoReturn:
    """Without taking the interpreter apart: that is slow, and one of Arrow's threads may abort in the middle of it."""
    for stream in filter(None, [sys.stdout, sys.stderr]):
        with suppress(BrokenPipeError):
            stream.flush()
    os._exit(status)


def _run() -> None:
    for module in COMMANDS:
        import_module(f"tidemill.cli.{module}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if any("\udc80" <= character <= "\udcff" for argument in sys.argv[1:] for character in argument):
            raise BadInput("An argument is not valid UTF-8. Set the terminal, or save the script, to UTF-8.")
        program(prog_name="tidemill")
    except BrokenPipeError:  # as in `tidemill logs 12 | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if not (message := _explain(error)):
            raise
        complain(message)
        sys.exit(2 if isinstance(error, BadInput | Forbidden) else 1)


def _explain(error: Exception) -> str | None:
    if isinstance(error, TidemillError):
        return str(error)
    if "disk is full" in str(error) or "No space left" in str(error):
        return "The disk is full. Free some space and try again."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if type(error).__name__ in ("OperationalError", "DatabaseError"):
        fix = (
            f"the server, and {DATABASE}"
            if os.environ.get(DATABASE)
            else "the disk's space and .tidemill's permissions"
        )
        return f"Cannot use the state database: {str(error).splitlines()[0]}. Check {fix}."
    return None
