"""A shell step."""

import os
import re
import select
import shutil
import signal
import subprocess
from collections import deque
from contextlib import suppress

from tidemill.core.errors import Interrupted, TidemillError
from tidemill.spec.steps import ShellStep
from tidemill.steps.context import Context
from tidemill.steps.log import Lines
from tidemill.steps.order import Result

HINTS = {
    126: " Make the file executable, with chmod +x.",
    127: " Check the command's name and the PATH.",
    128 + signal.SIGPIPE: " A command in a pipeline stopped reading. If it is meant to, start with: set +o pipefail;",
}
PIPE = re.compile(r"(?<!\|)\|(?!\|)")
# These leave once they have seen enough, and the command before them then fails.
STOPS_READING = re.compile(r"(?<!\|)\|\s*(head\b|grep\s+(-\w+\s+)*-\w*[qm])")
PIPE_BYTES = 1 << 16


def run(step: ShellStep, context: Context) -> Result:
    order = context.order
    variables = {name: value.isoformat() for name, value in context.parameters.items()}
    variables |= {"job": order.job, "run": str(order.run), "step": order.step, "attempt": str(order.attempt)}
    last: deque[str] = deque(maxlen=1)

    def emit(text: str) -> None:
        context.log(text, "OUT")
        last.extend(filter(None, [text.rstrip().rpartition("\n")[2].strip()]))

    process = subprocess.Popen(
        # In a script of several lines, each must succeed.
        [*_shell(step.shell), "-ec" if "\n" in step.shell.strip() else "-c", step.shell],
        cwd=context.workspace.project,
        env=os.environ | {f"TIDEMILL_{name.upper()}": value for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    with process, context.on_stop(process.wait):
        _relay(process, Lines(emit, context.workspace.mask))
    if process.returncode == -signal.SIGKILL:
        raise Interrupted("The step was interrupted: its command was killed, or ran out of memory.")
    if status := process.returncode:
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        said = f": {context.workspace.mask(last[0])[-500:]}" if last else "."
        raise TidemillError(f"The command {how}{said}{HINTS.get(status, '')}")
    return Result()


def _shell(script: str) -> list[str]:
    """Or `pg_dump | gzip` would succeed with half a dump."""
    if not PIPE.search(script) or STOPS_READING.search(script):
        return ["/bin/sh"]
    # Debian's sh has no pipefail. The other option makes bash's echo read backslashes as that one's does.
    return [*([bash, "-O", "xpg_echo"] if (bash := shutil.which("bash")) else ["/bin/sh"]), "-o", "pipefail"]


def _relay(process: subprocess.Popen[bytes], lines: Lines) -> None:
    """Until the shell ends. What it left in the background may hold the pipe open for ever."""
    assert process.stdout
    pipe = process.stdout.fileno()
    while process.poll() is None:
        if select.select([pipe], [], [], 0.05)[0]:
            if not (data := os.read(pipe, PIPE_BYTES)):
                break
            lines.feed(data)
    os.set_blocking(pipe, False)
    with suppress(BlockingIOError):
        lines.feed(os.read(pipe, PIPE_BYTES))
    lines.flush()
