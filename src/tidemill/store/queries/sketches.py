"""What jobs' current versions say, without their steps. A version never changes, so each is read only once."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import batched

from tidemill.core.cron import Schedule
from tidemill.core.outline import Outline
from tidemill.store.models import Job, JobVersion

BATCH = 500


@dataclass(frozen=True, slots=True)
class Sketch:
    id: int
    name: str
    title: str
    stage: str
    ad_hoc: bool
    version_id: int
    version: int
    # All its triggers, in words.
    when: str
    schedule: Schedule | None
    timezone: str
    after: tuple[str, ...]
    upstream: tuple[str, ...]
    timeout: timedelta
    # Its arrival is forecast.
    awaited: bool
    outline: Outline

    def is_named(self, text: str) -> bool:
        return text.casefold() in f"{self.name}\n{self.title}".casefold()

    def matches(self, text: str) -> bool:
        return self.is_named(text) or any(text.casefold() in name.casefold() for name in self.outline.connections)


# By job.
_known: dict[int, Sketch] = {}


def sketches_of(versions: dict[int, int]) -> dict[int, Sketch]:
    """`versions` and the answer are both by job."""
    found = {
        job: known for job, version in versions.items() if (known := _known.get(job)) and known.version_id == version
    }
    missing = [version for job, version in versions.items() if job not in found]
    for batch in batched(missing, BATCH, strict=False):
        for version in JobVersion.objects.filter(id__in=batch).select_related("job"):
            found[version.job_id] = _known[version.job_id] = _sketch(version.job, version)
    return found


def _sketch(job: Job, version: JobVersion) -> Sketch:
    plan = version.plan
    return Sketch(
        id=job.id,
        name=job.name,
        title=job.title,
        stage=job.stage,
        ad_hoc=job.ad_hoc,
        version_id=version.id,
        version=version.number,
        when=_when(version),
        schedule=plan.schedule,
        timezone=plan.timezone,
        after=plan.after,
        upstream=plan.upstream,
        timeout=plan.timeout,
        awaited=plan.awaited,
        outline=version.outline,
    )


def _when(version: JobVersion) -> str:
    plan, definition = version.plan, version.definition
    triggers = [
        plan.schedule and plan.schedule.words,
        plan.after and f"after {', '.join(plan.after)}",
        definition.get("on_files") and "on new files",
        definition.get("webhook") and "by webhook",
    ]
    words = "; ".join(trigger for trigger in triggers if isinstance(trigger, str)) or "manual only"
    return words[0].upper() + words[1:]
