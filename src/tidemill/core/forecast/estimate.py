"""From many possible futures of a job's next run to one answer."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from tidemill.core import gates
from tidemill.core.forecast.history import LEAST_RUNS
from tidemill.core.forecast.playback import Playback
from tidemill.core.forecast.scene import Scene
from tidemill.core.graph import reach
from tidemill.core.records import Job, Run
from tidemill.core.states import GOOD, JobState, Status, Trigger

SAMPLES, LEAST_SAMPLES = 39, 9
# Sampling stops early after so many steps, which only a very large pipeline takes.
STEP_BUDGET = 6000
# The likely range should hold 80% of arrivals. That takes more of the samples, as the past understates surprises.
RANGE = 0.85
# The time to retry by leaves room for runs as slow as this share of past ones.
CAUTION = 0.8
HORIZON = timedelta(days=8)


@dataclass
class Forecast:
    job: str
    expected: datetime | None = None
    earliest: datetime | None = None
    latest: datetime | None = None
    due: datetime | None = None
    # It will probably miss `due`, or not arrive at all.
    at_risk: bool = False
    # The job at the root of the risk, and the jobs that lead from it to this one.
    cause: str | None = None
    chain: list[str] = field(default_factory=list)
    # In words: why it is at risk, why there is no estimate, or else what comes first.
    reason: str = ""
    # If the cause is a failed run: the latest time at which retrying it still delivers on time.
    retry_by: datetime | None = None
    # And when it is expected if that is done at once.
    if_retried: datetime | None = None


class Sample(NamedTuple):
    run: Run | None
    playback: Playback

    @property
    def arrival(self) -> datetime | None:
        return self.run.ended if self.run and self.run.status in GOOD else None


def forecast(scene: Scene, job: Job) -> Forecast:
    answer, family = Forecast(job.name), scene.family
    broken = [(other, what) for other in (*family.all_upstream(job), job) if (what := _trouble(other, job))]
    if (start := scene.next_start(job)) is None:
        answer.reason = "Nothing is scheduled to start it."
        if stopped := next(((o, what) for o, what in broken if o is job or o in family.ancestors(job)), None):
            answer.reason = f"{stopped[0].name} {stopped[1]}, so nothing will start it."
            answer.at_risk = stopped[0].standing is not JobState.PAUSED or stopped[0] is not job
            _blame(answer, scene, job, stopped[0])
        return answer

    trial = Trial(scene, job, start)
    typical = trial.sample(0.5)
    if typical.run and job.plan.due is not None:
        answer.due = (typical.run.slot or typical.run.requested) + job.plan.due
    played = {run.job.id for run in typical.playback.ended if run.started}
    unknown = [o for o in trial.own if (o is job or o.id in played) and not scene.history(o).enough]
    samples = [typical] if unknown else trial.samples()
    arrivals = sorted(sample.arrival for sample in samples if sample.arrival)
    arrives = 2 * len(arrivals) > len(samples)
    if arrives and not unknown:
        answer.earliest, answer.latest = (_quantile(arrivals, (1 + side * RANGE) / 2) for side in (-1, 1))
        answer.expected = arrivals[(len(arrivals) - 1) // 2]  # not between two, which may be a whole slot apart
    answer.at_risk = not arrives or 2 * sum(_is_late(sample, job) for sample in samples) > len(samples)

    if answer.at_risk:
        culprit, what = next(iter(broken), None) or _slowest(scene, job, typical, arrives)
        _blame(answer, scene, job, culprit)
        answer.reason = f"{culprit.name} {what}."
        if not arrives and broken and culprit.standing is JobState.ACTIVE and not scene.is_stuck(culprit):
            answer.reason += " It has no start left before this delivery gives up."
        if all(scene.history(other).enough for other in (culprit, job, *unknown)) and (
            failed := scene.failed_run(culprit)
        ):
            answer.if_retried, answer.retry_by = trial.rescue(culprit, failed, answer.due)
    elif unknown:
        runs = len(scene.history(unknown[0]).good)
        answer.reason = f"{unknown[0].name} has succeeded {runs} of the {LEAST_RUNS} times that an estimate needs."
    elif ahead := _path(scene, job, typical)[:-1]:
        answer.reason = f"Waits for {', then '.join(other.name for other in ahead)}."
    return answer


class Trial:
    """The futures of one job's next run."""

    def __init__(self, scene: Scene, job: Job, start: datetime) -> None:
        self._scene, self._job, self._start = scene, job, start
        self._lead = scene.lead(job)
        self._begin = max(scene.now, start - self._lead)
        self.own = [*scene.family.all_upstream(job), job]
        self._cast = self.own + scene.rivals(self.own, self._begin, start + self._lead + scene.span(job))

    def samples(self) -> list[Sample]:
        # The same state gives the same answer, so that a page does not flicker.
        random, samples, steps = Random(self._job.id), list[Sample](), 0
        while len(samples) < (SAMPLES if steps < STEP_BUDGET else LEAST_SAMPLES):
            samples.append(self.sample(random))
            steps += samples[-1].playback.steps_played
        return samples

    def sample(self, chance: Random | float, retry: tuple[Job, Run, datetime] | None = None) -> Sample:
        playback = Playback(self._scene, self._cast, min(self._begin, retry[2]) if retry else self._begin, chance)
        twin, found = playback.jobs[self._job], list[Run]()

        def done() -> bool:
            if not found:
                runs = (*twin.runs, *(run for run in playback.ended[-len(self._cast) :] if run.job is twin))
                found.extend(
                    run
                    for run in runs
                    if run.trigger is not Trigger.BACKFILL and (run.started or not run.ended or run.error)
                )
            elif found[0].stalled and not retry:
                self._rest(playback, found[0])
            return bool(found and found[0].ended)

        if retry:
            playback.play(retry[2], done)
            if playback.jobs[retry[0]].last_status is Status.FAILED and not playback.jobs[retry[0]].runs:
                playback.retry(*retry[:2])
                retry = None
        playback.play(self._start + HORIZON, done)
        return Sample(next(iter(found), None), playback)

    def rescue(self, culprit: Job, failed: Run, due: datetime | None) -> tuple[datetime | None, datetime | None]:
        """The arrival if the failed run is retried now, and the latest time for that which still meets `due`."""

        def in_time(at: datetime) -> bool:
            arrival = self.sample(CAUTION, (culprit, failed, at)).arrival
            return arrival is not None and due is not None and arrival <= due

        early = max(self._scene.now, self._begin)
        if_retried = self.sample(0.5, (culprit, failed, early)).arrival
        if due is None or not in_time(early):
            return if_retried, None
        late = due
        while late - early > max((due - self._scene.now) / 200, timedelta(seconds=1)):
            middle = early + (late - early) / 2
            early, late = (middle, late) if in_time(middle) else (early, middle)
        return if_retried, early

    def _rest(self, playback: Playback, run: Run) -> None:
        family = playback.board.family
        ailing = [job for job in family.all_upstream(run.job) if job not in run.cleared]
        starters = reach(family.listed, [job for job in ailing if _trouble(job, run.job) or job.plan.max_age])
        help_comes = min([gates.stale_at(run), *(job.next_slot for job in starters if job.next_slot and not job.idle)])
        playback.rest([*starters, run.job], help_comes - self._lead)


def _trouble(job: Job, target: Job) -> str | None:
    if job.standing is not JobState.ACTIVE:
        return f"is {job.standing}"
    if job.failures > 1:
        return f"has failed {job.failures} times in a row"
    if job is not target and not job.runs and job.last_status in (Status.FAILED, Status.CANCELLED):
        return "failed" if job.last_status is Status.FAILED else "was cancelled"
    return "has missed a start" if job.behind and job is not target else None


def _is_late(sample: Sample, job: Job) -> bool:
    if sample.run is None or sample.arrival is None:
        return True
    return job.plan.due is not None and sample.arrival > (sample.run.slot or sample.run.requested) + job.plan.due


def _quantile(ordered: list[datetime], share: float) -> datetime:
    """At the position below which that share of new values falls, however few the samples."""
    position = min(max(share * (len(ordered) + 1) - 1, 0), len(ordered) - 1)
    below = int(position)
    return ordered[below] + (ordered[min(below + 1, len(ordered) - 1)] - ordered[below]) * (position - below)


def _path(scene: Scene, job: Job, sample: Sample) -> list[Job]:
    """The jobs that kept each other waiting, from the first to this one."""
    twins, path, run = sample.playback.jobs, [job], sample.run
    while run and run.started:
        inputs = {twins[other]: other for other in scene.family.all_upstream(path[0])}
        before = [
            r for r in sample.playback.ended if r.job in inputs and r.ended and run.requested <= r.ended <= run.started
        ]
        if run := next(reversed(before), None):
            path.insert(0, inputs[run.job])
    return path


def _slowest(scene: Scene, job: Job, typical: Sample, arrives: bool) -> tuple[Job, str]:
    """The cause of a risk when nothing is broken."""
    if not arrives and typical.run and (stale := typical.run.arguments.get("stale")):
        name, _, what = stale[0].partition(" ")
        return next(other for other in scene.family.all_upstream(job) if other.name == name), what
    frailest = max((job, *scene.family.all_upstream(job)), key=lambda other: scene.history(other).failure_rate)
    # Nothing fails in the typical future.
    if not arrives or (scene.history(frailest).failure_rate and not _is_late(typical, job)):
        return frailest, "often fails"
    path = _path(scene, job, typical)
    for other in path:
        if other.runs and (run := other.runs[0]).started:
            if any(step.attempts[1:] for step in run.steps):
                return other, "has had to try again"
            usual = scene.history(other).quantile(scene.now, 0.8) if scene.history(other).enough else None
            if usual and (scene.now - run.started).total_seconds() > usual.work:
                return other, "is running longer than usual"
    return max(path, key=scene.span), "usually ends too late for it"


def _blame(answer: Forecast, scene: Scene, job: Job, culprit: Job) -> None:
    chain = [job]
    while chain[0] is not culprit:
        inputs = scene.family.upstream[chain[0]]
        leading = [other for other in inputs if other is culprit or culprit in scene.family.all_upstream(other)]
        chain.insert(0, max(leading, key=scene.family.rank.__getitem__))
    answer.cause, answer.chain = culprit.name, [other.name for other in chain]
