"""What a job's past runs say about its next one."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from random import Random
from statistics import fmean, median, pvariance
from typing import NamedTuple
from zoneinfo import ZoneInfo

LEAST_RUNS = 3
RECENT = 20
DAY = 86400
# Keeps the logarithm of a very short run from counting for much.
FLOOR = 0.001


class Try(NamedTuple):
    seconds: float
    failed: bool = False


@dataclass(frozen=True)
class PastRun:
    started: datetime
    succeeded: bool
    # The attempts of each step that ran, without those made by hand.
    tries: dict[str, list[Try]]
    rows: dict[str, int] = field(default_factory=dict)

    @cached_property
    def size(self) -> float:
        """The logarithm of its work, leaving out failed attempts."""
        return math.log(max(sum(tries[-1].seconds for tries in self.tries.values()), FLOOR))


class Script(NamedTuple):
    """A past run to play again, and by how much to stretch it for the day on which it is played."""

    run: PastRun
    stretch: float

    def seconds(self, step: str) -> float:
        return self.run.tries[step][-1].seconds * self.stretch

    @property
    def work(self) -> float:
        return sum(each.seconds for tries in self.run.tries.values() for each in tries) * self.stretch


@dataclass(frozen=True)
class Pace:
    """How a step compares with its past."""

    usual_seconds: float | None = None
    usual_rows: int | None = None
    slow: bool = False
    few_rows: bool = False

    @property
    def usual(self) -> timedelta:
        return timedelta(seconds=self.usual_seconds or 0)


class History:
    """Whole runs are drawn, not single steps, since a slow day is slow for all of a run's steps."""

    def __init__(self, runs: list[PastRun], timezone: str) -> None:
        """Oldest first."""
        self.runs = runs
        self.good = [run for run in runs if run.succeeded]
        self._drawn = _telling(runs)
        self._zone = ZoneInfo(timezone)
        self._growth, self._weekdays = 0.0, dict[int, float]()
        if self.enough:
            for _ in range(2):  # each is fitted to what the other leaves
                self._growth = self._fit_growth()
                self._weekdays = self._fit_weekdays()
        self._lasting: dict[str, tuple[object, list[Script]]] = {}
        self._levels = [self._level(run.started) for run in runs]
        self._ranked = sorted(
            (run.size - self._level(run.started), index) for index, run in enumerate(runs) if run.succeeded
        )

    @property
    def enough(self) -> bool:
        return len(self.good) >= LEAST_RUNS

    @property
    def failure_rate(self) -> float:
        return fmean(not self.runs[index].succeeded for index in self._drawn) if self.runs else 0

    def draw(self, at: datetime, random: Random, *, succeeds: bool = False) -> Script:
        index = random.choice(self._ranked)[1] if succeeds else random.choice(self._drawn)
        return self._script(index, self._level(at))

    def quantile(self, at: datetime, share: float) -> Script:
        """Among the runs that succeeded."""
        return self._script(
            self._ranked[min(int(share * len(self._ranked)), len(self._ranked) - 1)][1], self._level(at)
        )

    def lasting(self, step: str, seconds: float, at: datetime) -> list[Script]:
        """The successful runs in which a step took longer than this, shortest first."""
        if not self.good:
            return []
        if self._lasting.get(step, (None,))[0] != (seconds, at):  # every sample asks the same
            level = self._level(at)
            scripts = [self._script(index, level) for _, index in self._ranked if step in self.runs[index].tries]
            self._lasting[step] = (seconds, at), [each for each in scripts if each.seconds(step) > seconds]
        return self._lasting[step][1]

    def usual(self, step: str) -> float | None:
        seconds = [run.tries[step][-1].seconds for run in self.good[-RECENT:] if step in run.tries]
        return median(seconds) if len(seconds) >= LEAST_RUNS else None

    def pace(self, step: str, started: datetime, seconds: float | None, rows: int | None) -> Pace:
        """For a step of the run that started then: it has run so long and, if it has ended, gave so many rows."""
        recent = [run for run in self.good if run.started < started and step in run.tries][-RECENT:]
        if len(recent) < LEAST_RUNS:
            return Pace()
        # Both far from the usual and beyond nearly all of late, so that a step which varies much is left in peace.
        times = sorted(run.tries[step][-1].seconds for run in recent)
        usual = median(times)
        slow = seconds is not None and seconds > max(3 * usual, usual + 5, times[int(0.9 * len(times))])
        counts = sorted(run.rows[step] for run in recent if step in run.rows)
        usual_rows = int(median(counts)) if len(counts) >= LEAST_RUNS else None
        few = (
            rows is not None
            and usual_rows is not None
            and 3 * rows < usual_rows
            and 2 * rows < counts[len(counts) // 10]
        )
        return Pace(usual, usual_rows, slow, few)

    def _script(self, index: int, level: float) -> Script:
        return Script(self.runs[index], math.exp(level - self._levels[index]))

    def _level(self, at: datetime) -> float:
        # Growth is not carried more than a fortnight beyond what has been seen.
        days = min((at - self.runs[-1].started).total_seconds() / DAY, 14)
        return self._growth * days + self._weekdays.get(at.astimezone(self._zone).weekday(), 0)

    def _fit_growth(self) -> float:
        """From the older half's median to the newer half's, which a few odd runs cannot sway."""
        if (self.good[-1].started - self.good[0].started).days < 7 or len(self.good) < 10:
            return 0.0
        points = [
            (
                run.started.timestamp() / DAY,
                run.size - self._weekdays.get(run.started.astimezone(self._zone).weekday(), 0),
            )
            for run in self.good
        ]
        older, newer = (
            [median(each) for each in zip(*half, strict=True)]
            for half in (points[: len(points) // 2], points[len(points) // 2 :])
        )
        return float(newer[1] - older[1]) / max(float(newer[0] - older[0]), 3.5)

    def _fit_weekdays(self) -> dict[int, float]:
        """Each weekday's difference counts as far as it stands out from the noise."""
        by_day = defaultdict(list)
        for run in self.good:
            by_day[run.started.astimezone(self._zone).weekday()].append(
                run.size - self._growth * run.started.timestamp() / DAY
            )
        if len(by_day) < 2 or len(self.good) < 2 * len(by_day):
            return {}
        means = {day: fmean(sizes) for day, sizes in by_day.items()}
        noise = sum(len(sizes) * pvariance(sizes) for sizes in by_day.values()) / (len(self.good) - len(by_day))
        signal = max(pvariance(means.values()) - noise * fmean(1 / len(sizes) for sizes in by_day.values()), 0)
        middle = fmean(means.values())
        return {day: (means[day] - middle) * signal / (signal + noise / len(by_day[day]) or 1) for day in by_day}


def _telling(runs: list[PastRun]) -> list[int]:
    """Which runs to draw from. Failures before the first success were its setting up, and one more is no pattern."""
    first = next((index for index, run in enumerate(runs) if run.succeeded), 0)
    forgiven = next((index for index in range(first + 1, len(runs)) if not runs[index].succeeded), None)
    return [index for index in range(first, len(runs)) if index != forgiven]
