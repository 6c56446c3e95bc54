"""The When picker: a job's triggers as choices, and the choices as cron."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby, islice
from typing import Any, Self

from cronsim import CronSim
from django.http import QueryDict

from tidemill.core.clock import next_tick
from tidemill.core.cron import Schedule, normalize
from tidemill.core.errors import BadInput
from tidemill.core.plan import Limits
from tidemill.web.clock import zones

# In cron's order.
RANGES = {"minutes": range(60), "hours": range(24), "days": range(1, 32), "months": range(1, 13), "weekdays": range(7)}
DEFAULTS = {"minutes": [0], "hours": [8], "days": [1], "months": [1], "weekdays": [1]}
# The fields that each way of repeating asks for. The others are `*`.
REPEATS = {
    "hourly": ("minutes",),
    "daily": ("minutes", "hours"),
    "weekly": ("minutes", "hours", "weekdays"),
    "monthly": ("minutes", "hours", "days"),
    "yearly": ("minutes", "hours", "days", "months"),
    "custom": tuple(RANGES),
}
STARTS = {"manual": "Manual only", "schedule": "On a schedule", "after": "After other jobs"}
PREVIEWED = 5


@dataclass
class When:
    limits: Limits
    starts: str = "manual"
    cron: str = "0 8 * * *"
    # Empty for the workspace's.
    timezone: str = ""
    after: list[str] = field(default_factory=list)
    repeat: str = "daily"
    # An empty list is every value.
    chosen: dict[str, list[int]] = field(default_factory=lambda: dict(DEFAULTS))
    # The cron was typed or stored, and the pickers only follow it.
    typed: bool = True

    @classmethod
    def of_job(cls, definition: dict[str, Any], limits: Limits) -> Self:
        cron, after = definition.get("cron"), definition.get("after") or []
        when = cls(limits, "schedule" if cron else "after" if after else "manual", cron or cls.cron)
        when.timezone, when.after = definition.get("timezone") or "", [after] if isinstance(after, str) else after
        when._follow_cron()
        return when

    @classmethod
    def of_form(cls, form: QueryDict, limits: Limits) -> Self:
        when = cls(limits, form.get("starts", ""), form.get("cron", cls.cron), form.get("timezone", ""))
        when.after = list(dict.fromkeys(filter(None, form.getlist("after"))))
        when.typed = form.get("source") == "cron" or form.get("repeat") not in REPEATS
        if when.typed:
            when._follow_cron()
            return when
        when.repeat = form.get("repeat", "")
        for name, values in RANGES.items():
            picked = [value for value in values if str(value) in form.getlist(name) and name in REPEATS[when.repeat]]
            if when.repeat != "custom" and name in REPEATS[when.repeat]:
                picked = (picked if name == "weekdays" else picked[:1]) or DEFAULTS[name]
            when.chosen[name] = picked
        if not when.chosen["minutes"] and limits.grid:
            when.chosen["minutes"] = list(when.minutes)
        when.cron = " ".join(_write(name, when.chosen[name]) for name in RANGES)
        return when

    @property
    def minutes(self) -> range:
        """Those that the pickers offer."""
        return range(0, 60, self.limits.grid // timedelta(minutes=1) or 1 if self.limits.grid else 1)

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.cron.strip(), self.timezone or self.limits.timezone)

    @property
    def error(self) -> str | None:
        if self.starts not in STARTS:
            return "Choose how it starts."
        if self.starts == "after" and not self.after:
            return "Choose the jobs that it runs after."
        if self.starts == "schedule":
            if self.timezone and self.timezone not in zones():
                return f"'{self.timezone}' is not a timezone. Choose one such as Europe/Berlin."
            try:
                normalize(self.cron.strip())
            except BadInput as mistake:
                return str(mistake)
        return None

    def next_starts(self, now: datetime) -> list[datetime]:
        ticks = groupby(next_tick(slot, self.limits) for slot in self.schedule.starts(now))
        return [tick for tick, _ in islice(ticks, PREVIEWED)]

    def applied_to(self, definition: dict[str, Any]) -> dict[str, Any]:
        if self.error:
            raise BadInput(self.error)
        scheduled = self.starts == "schedule"
        own = {
            "cron": scheduled and self.schedule.cron,
            "after": self.starts != "manual" and self.after,
            # It also says where a job's days begin, so it outlasts the cron.
            "timezone": self.timezone if scheduled else definition.get("timezone"),
        }
        return {key: value for key, value in (definition | own).items() if value or key not in own}

    def _follow_cron(self) -> None:
        self.repeat, self.chosen = "custom", {name: [] for name in RANGES}
        with suppress(BadInput):
            expression = normalize(self.cron.strip())
            parsed = CronSim(expression, datetime(2000, 1, 1))
            for (name, values), text in zip(RANGES.items(), expression.split(), strict=True):
                found = {0 if name == "weekdays" and value == 7 else value for value in getattr(parsed, name)}
                self.chosen[name] = [] if text == "*" else [value for value in values if value in found]
            given = tuple(name for name in RANGES if self.chosen[name])
            if not set(expression) & set("l#") and all(
                name == "weekdays" or not self.chosen[name][1:] for name in given
            ):
                self.repeat = next((repeat for repeat, fields in REPEATS.items() if fields == given), "custom")


def _write(name: str, values: list[int]) -> str:
    every = RANGES[name]
    if not values or len(values) == len(every):
        return "*"
    # In the fields for days, a step would change how cron combines them.
    if name in ("minutes", "hours") and values[2:] and values == list(every[:: values[1]]):
        return f"*/{values[1]}"
    return ",".join(_ranges(values))


def _ranges(values: list[int]) -> Iterable[str]:
    for _, pairs in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        run = [str(value) for _, value in pairs]
        yield f"{run[0]}-{run[-1]}" if run[2:] else ",".join(run)
