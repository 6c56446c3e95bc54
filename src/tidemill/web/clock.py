"""Times as the viewer reads them: in their own zone, with UTC on hover."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cache, cached_property
from zoneinfo import ZoneInfo, available_timezones

from django.utils import timezone
from markupsafe import Markup, escape

from tidemill.core.durations import format_elapsed

zones = cache(available_timezones)


@dataclass
class Clock:
    zone: str
    now: datetime = field(default_factory=timezone.now)

    def local(self, instant: datetime) -> datetime:
        return instant.astimezone(ZoneInfo(self.zone))

    @cached_property
    def today(self) -> date:
        return self.local(self.now).date()

    def day(self, day: date) -> str:
        return f"{day.day} {day:%b}" + ("" if day.year == self.today.year else f" {day.year}")

    def text(self, instant: datetime, *, seconds: bool = False) -> str:
        """With the day, unless that is today."""
        local = self.local(instant)
        time = local.time().isoformat("seconds" if seconds else "minutes")
        return time if local.date() == self.today else f"{self.day(local)} {time}"

    def time(self, instant: datetime | None, text: str = "", *, seconds: bool = False) -> Markup:
        if instant is None:
            return Markup("–")
        utc = instant.astimezone(UTC).isoformat()[:19]
        shown = escape(text or self.text(instant, seconds=seconds))
        return Markup(f'<time datetime="{utc}Z" title="{utc[:10]} {utc[11:]} UTC">{shown}</time>')

    def phrase(self, instant: datetime) -> Markup:
        """Such as 'today at 09:30' or 'on Mon 22 Mar at 09:30'."""
        local = self.local(instant)
        near = {-1: "yesterday", 0: "today", 1: "tomorrow"}.get((local.date() - self.today).days)
        return self.time(instant, f"{near or f'on {local:%a} {self.day(local)}'} at {local:%H:%M}")

    def took(self, started: datetime | None, ended: datetime | None) -> str:
        """So far, if it has not ended."""
        return format_elapsed((ended or self.now) - started) if started else "–"

    def heading(self) -> Markup:
        local = self.local(self.now)
        return self.time(self.now.replace(second=0), f"{local:%a} {self.day(local)}, {local:%H:%M %Z}")
