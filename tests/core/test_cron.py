import json
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidemill.core.cron import Schedule, normalize
from tidemill.core.errors import BadInput

CASES = json.loads(Path(__file__).with_name("cron_cases.json").read_text())


@pytest.mark.parametrize("case", [c for c in CASES if "next" in c], ids=lambda case: case["note"])
def test_starts(case):
    schedule = Schedule(case["cron"], case["timezone"])
    expected = [datetime.fromisoformat(start) for start in case["next"]]
    assert list(islice(schedule.starts(datetime.fromisoformat(case["after"])), len(expected))) == expected
    for earlier, later in pairwise(expected):
        assert schedule.next(earlier) == later
        assert schedule.previous(later) == earlier
    assert schedule.words


@pytest.mark.parametrize("cron", [c["cron"] for c in CASES if "error" in c] + ["0 0 * * * *", "0 0 */31 * 1#2"])
def test_refused(cron):
    with pytest.raises(BadInput, match=r"cron expression|Unknown schedule"):
        normalize(cron)


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 0 * * 0", "Sundays at 00:00"),
        ("0 0 * * 7", "Sundays at 00:00"),
        ("0 0 * * SUN", "Sundays at 00:00"),
        ("15 7 * * mon-fri", "Weekdays at 07:15"),
        ("@daily", "Daily at 00:00"),
        ("*/5 * * * *", "Every 5 minutes"),
        ("30 */3 * * *", "Every 3 hours at :30"),
        ("0 17 * * friL", "At 17:00 on the last Friday of the month"),
    ],
)
def test_words(cron, words):
    assert Schedule(cron, "UTC").words == words


def test_a_range_of_names_may_end_on_sunday():
    starts = Schedule("0 0 * * fri-sun", "UTC").starts(datetime(2027, 1, 4, tzinfo=UTC))
    assert [start.day for start in islice(starts, 4)] == [8, 9, 10, 15]


@given(
    cron=st.sampled_from(["*/20 * * * *", "30 2 * * *", "0 1-3 * * *", "15 */2 * * *", "0 0 * * *"]),
    zone=st.sampled_from(["Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Pacific/Chatham"]),
    day=st.sampled_from(["2027-03-13", "2027-03-27", "2027-04-03", "2027-10-02", "2027-10-30", "2027-11-06"]),
    seconds=st.integers(0, 2 * 86400),
)
def test_the_starts_do_not_depend_on_when_they_are_asked_for(cron, zone, day, seconds):
    schedule, origin = Schedule(cron, zone), datetime.fromisoformat(f"{day}T00:00Z")
    asked = origin + timedelta(seconds=seconds)
    assert schedule.next(asked) == next(start for start in schedule.starts(origin) if start > asked)
