"""Shows runs as they go, on standard error: live on a terminal, a line for each change in a pipe."""

import sys
import time
from collections.abc import Iterable

lazy from rich.console import Console, Group
lazy from rich.live import Live
lazy from rich.spinner import Spinner
lazy from rich.text import Text

from tidemill.cli.output import COLOURS, elapsed, first_line, plain, say
from tidemill.core.states import ACTIVE, Status
from tidemill.core.words import counted
from tidemill.store.models import Run
from tidemill.store.queries.runs import RunInfo, StepInfo, describe_runs

# In a pipe, a long step reports this often.
REMIND_EVERY = 15
MOST_SHOWN = 12


class Progress:
    def __init__(self, total: int = 1) -> None:
        """With a total over one, as in a backfill, it counts runs and leaves their steps out."""
        self._total, self._slots = total, 0
        self._ended: set[int] = set()
        self._told: dict[tuple[int, str], tuple[object, float]] = {}
        self._live: Live | None = None

    def show(self, runs: Iterable[Run]) -> None:
        fresh = [run for run in runs if run.id not in self._ended]
        ahead = [run for run in fresh if not run.ended][: 1 if self._total > 1 else MOST_SHOWN]
        under_way: list[str] = []
        for run in describe_runs([run for run in fresh if run.ended] + ahead):
            name = f"{run.job} for {run.slot:%Y-%m-%d %H:%M} UTC" if self._total > 1 and run.slot else run.name
            if run.status is Status.PENDING:
                under_way += self._update(run, "", run.reason, f"{name}: {run.reason}", lasting=False)
            for step in run.steps if run.started else ():
                if step.status not in ACTIVE and self._total == 1:
                    self._update(run, step.name, step.status, f"  {name}: {_step_line(step)}", lasting=True)
                elif step.status in ACTIVE and step.attempts:
                    state = (step.status, step.attempts)
                    under_way += self._update(run, step.name, state, f"  {name}: {_step_line(step)}", lasting=False)
            if run.ended:
                self._ended.add(run.id)
                self._slots += (counted := self._total > 1 and run.slot is not None)
                done = f"[{self._slots}/{self._total}] " if counted else ""
                self._print(f"{done}{name}: {_run_line(run)}", COLOURS.get(run.status))
        if sys.stderr.isatty():
            self._draw(under_way)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _update(self, run: RunInfo, step: str, state: object, line: str, *, lasting: bool) -> list[str]:
        told, when = self._told.get((run.id, step), (None, 0))
        due = told != state or (not lasting and step and time.monotonic() - when > REMIND_EVERY)
        if due and (lasting or not sys.stderr.isatty()):
            self._told[run.id, step] = state, time.monotonic()
            self._print(line)
        return [line]

    def _print(self, line: str, colour: str | None = None) -> None:
        if self._live:
            self._live.console.print(
                plain(line), style=colour, markup=False, highlight=False, emoji=False, soft_wrap=True
            )
        else:
            say(line, aside=True, colour=colour)

    def _draw(self, lines: list[str]) -> None:
        if self._live is None:
            self._live = Live(
                console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start()
        spinners = [Spinner("dots", Text(first_line(plain(line).strip(), 200))) for line in lines[:MOST_SHOWN]]
        for spinner in spinners:
            spinner.start_time = 0  # or each redraw would start it again
        self._live.update(Group(*spinners))


def _step_line(step: StepInfo) -> str:
    facts = [
        elapsed(step.timed_from, step.ended),
        step.progress is not None and f"{step.progress:.0%}",
        step.rows is not None and counted(step.rows, "row"),
        step.attempts > 1 and f"attempt {step.attempts}",
        step.reason or first_line(step.detail),
    ]
    return " · ".join([f"{step.name} {step.status}", *(fact for fact in facts if isinstance(fact, str) and fact)])


def _run_line(run: RunInfo) -> str:
    took = f" in {elapsed(run.timed_from, run.ended)}" if run.started else ""
    rows = f", {counted(run.rows, 'row')}" if run.rows is not None else ""
    notes = [run.error or run.reason, *_other_errors(run), *(f"Warning: {warning}" for warning in run.warnings)]
    if run.status is Status.FAILED:
        notes.append(_way_on(run))
    return "\n".join([f"run {run.id} {run.status}{took}{rows}", *filter(None, notes)])


def _other_errors(run: RunInfo) -> list[str]:
    """Of the steps that failed for a cause of their own, so that all can be mended at once."""
    causes: dict[str, str] = {}
    for step in run.steps:
        if step.status is Status.FAILED and step.error and step.error[:200] not in (run.error or ""):
            causes.setdefault(step.error, step.name)
    return [f"{name}: {error}" for error, name in causes.items()][:MOST_SHOWN]


def _way_on(run: RunInfo) -> str:
    if run.outdated:
        return f"The job has changed since, and a run keeps its version. `tidemill run {run.job}` runs it as it is now."
    afresh = f"; after a change to the job, use `tidemill run {run.job}`" if run.job else ""
    return f"See `tidemill logs {run.id}`. `tidemill retry {run.id}` runs what failed again{afresh}."
