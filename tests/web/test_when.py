"""The When picker's choices as cron, and cron as its choices."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils.datastructures import MultiValueDict

from tidemill.core.errors import BadInput
from tidemill.core.plan import Limits
from tidemill.web.when import When

GRID = Limits(grid=timedelta(minutes=15))


def chosen(limits=None, **fields):
    lists = {name: value if isinstance(value, list) else [value] for name, value in fields.items()}
    form = {"starts": ["schedule"]} | {name: list(map(str, values)) for name, values in lists.items()}
    return When.of_form(MultiValueDict(form), limits or Limits())


@pytest.mark.parametrize(
    ("repeat", "fields", "cron"),
    [
        ("hourly", {"minutes": [5]}, "5 * * * *"),
        ("daily", {"minutes": [30], "hours": [0]}, "30 0 * * *"),
        ("weekly", {"minutes": [0], "hours": [7], "weekdays": [0, 2, 3, 4]}, "0 7 * * 0,2-4"),
        ("monthly", {"minutes": [0], "hours": [7], "days": [31]}, "0 7 31 * *"),
        ("yearly", {"minutes": [0], "hours": [7], "days": [24], "months": [12]}, "0 7 24 12 *"),
        ("custom", {"minutes": [0, 20, 40], "hours": [9, 10, 11, 17]}, "*/20 9-11,17 * * *"),
        ("custom", {"minutes": [0], "days": [1, 16, 31], "weekdays": [1]}, "0 * 1,16,31 * 1"),
        ("custom", {}, "* * * * *"),
    ],
)
def test_choices_and_cron_give_each_other(repeat, fields, cron):
    assert chosen(repeat=repeat, **fields).cron == cron
    typed = chosen(source="cron", cron=cron)
    assert (typed.repeat, {name: values for name, values in typed.chosen.items() if values}) == (repeat, fields)


@pytest.mark.parametrize("cron", ["0 8 L * *", "0 8 * * 1#2", "@weekly", "0 8 * * MON"])
def test_a_typed_cron_is_saved_as_typed(cron):
    assert chosen(source="cron", repeat="daily", cron=cron).applied_to({}) == {"cron": cron}


def test_a_grid_limits_the_minutes_and_moves_the_starts():
    assert list(chosen(GRID).minutes) == [0, 15, 30, 45]
    assert chosen(GRID, repeat="custom").cron == "*/15 * * * *"
    starts = chosen(GRID, source="cron", cron="5,10 * * * *").next_starts(datetime(2027, 1, 1, tzinfo=UTC))
    assert [f"{start:%H:%M}" for start in starts[:2]] == ["00:15", "01:15"]


def test_only_the_triggers_change():
    job = {"title": "A", "cron": "0 8 * * *", "after": ["b"], "timezone": "Asia/Tokyo", "retries": 0}
    assert When.of_job(job, Limits()).applied_to(job) == job
    assert chosen(starts="manual", after="b").applied_to(job) == {"title": "A", "timezone": "Asia/Tokyo", "retries": 0}
    with pytest.raises(BadInput, match="Choose the jobs"):
        chosen(starts="after").applied_to(job)
