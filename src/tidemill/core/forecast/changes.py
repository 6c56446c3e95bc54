"""What the day holds, and what a change of schedule would do to it."""

from dataclasses import dataclass, replace
from datetime import datetime

from tidemill.core.clock import wall_time
from tidemill.core.cron import Schedule
from tidemill.core.durations import format_elapsed
from tidemill.core.forecast.estimate import Forecast, Trial, forecast
from tidemill.core.forecast.playback import Playback
from tidemill.core.forecast.scene import Scene, clone, clone_run
from tidemill.core.graph import reach
from tidemill.core.records import Job
from tidemill.core.states import Trigger

MOST_COMPARED = 4
MOST_STEPS = 1500


@dataclass(frozen=True)
class Expected:
    job: str
    trigger: Trigger
    # The job whose success sets it off.
    after: str
    slot: datetime | None
    start: datetime
    # None with too little history.
    end: datetime | None
    due: datetime | None


def expected_runs(scene: Scene, jobs: list[Job], begin: datetime, until: datetime) -> list[Expected]:
    """The runs of these jobs if each takes its usual time. A very busy day is played only in part."""
    cast = reach(scene.family.upstream, jobs)
    lead = max(map(scene.lead, jobs), default=None)
    playback = Playback(
        scene, sorted(cast, key=lambda job: job.id), max(scene.now, begin - lead) if lead else scene.now, 0.5
    )
    playback.play(until, most_steps=MOST_STEPS)
    wanted = {playback.jobs[job]: scene.history(job).enough for job in jobs}
    # What follows a job without a history would be placed by a guess.
    unsure = {playback.jobs[j] for j in jobs if not all(scene.history(o).enough for o in scene.family.all_upstream(j))}
    return [
        Expected(
            *(run.job.name, run.trigger, run.after, run.slot, run.started),
            end=run.ended if wanted[run.job] else None,
            due=None if run.job.plan.due is None else (run.slot or run.requested) + run.job.plan.due,
        )
        for run in (*playback.ended, *playback.board.runs.values())
        if run.job in wanted and run.started and run.job not in unsure and (run.ended or until) >= begin
    ]


@dataclass(frozen=True)
class Effect:
    # For the deliveries downstream: each as it stands, and as it would be.
    deliveries: list[tuple[Forecast, Forecast]]
    warnings: list[str]


def effect_of(scene: Scene, job: Job, schedule: Schedule | None, after: tuple[str, ...]) -> Effect:
    """`after` must make no cycle."""
    twins = clone(scene.jobs)
    for original, twin in twins.items():
        twin.runs.extend(clone_run(run, twin) for run in original.runs)
    edited, originals = twins[job], {twin: original for original, twin in twins.items()}
    lineage = tuple(name for name in job.plan.upstream if name not in job.plan.after)
    edited.version = replace(job.version, plan=replace(job.plan, schedule=schedule, after=after, upstream=lineage))
    edited.schedule, edited.slots_after, edited.next_slot = (
        schedule,
        scene.now,
        schedule.next(scene.now) if schedule else None,
    )
    changed = Scene(
        scene.now, list(twins.values()), scene.workers, lambda twin: scene.history(originals[twin]), pause=scene.pause
    )

    targets = [other for other in (edited, *changed.family.all_downstream(edited)) if other.plan.awaited]
    pairs = [(forecast(scene, originals[twin]), forecast(changed, twin)) for twin in targets[:MOST_COMPARED]]
    # What would start too early may be this job, or one that reads it.
    timed = [
        other for other in (edited, *changed.family.all_downstream(edited)) if other.schedule and not other.plan.stale
    ]
    return Effect(pairs, [warning for other in timed[:MOST_COMPARED] if (warning := too_early(changed, other))])


def too_early(scene: Scene, job: Job) -> str | None:
    """Whether its next slot usually finds an input still being made, or about to be."""
    if not (job.next_slot and scene.family.all_upstream(job)) or job.runs or job.plan.after:
        return None
    playback = Trial(scene, job, job.next_slot).sample(0.5).playback
    playback.play(job.next_slot + scene.lead(job), most_steps=MOST_STEPS)
    inputs = {playback.jobs[other] for other in scene.family.all_upstream(job) if scene.history(other).enough}
    late = [
        run for run in playback.ended if run.job in inputs and run.ended and run.requested <= job.next_slot < run.ended
    ]
    if not late or not (ready := late[-1].ended):
        return None
    name = late[-1].job.name
    return (
        f"{job.name} starts at {wall_time(job.next_slot, job.plan.timezone)}, but {name} is usually not done until "
        f"{format_elapsed(ready - job.next_slot)} later. Start it later, or run it after {name}."
    )
