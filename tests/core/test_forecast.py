from datetime import timedelta

import pytest

from tests.support.board import Rehearsal, at, steps
from tidemill.core.cron import Schedule
from tidemill.core.forecast.changes import effect_of, expected_runs
from tidemill.core.forecast.estimate import forecast
from tidemill.core.forecast.history import History, PastRun, Try
from tidemill.core.forecast.scene import Scene
from tidemill.core.states import JobState

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)


def history(*minutes, before=()):
    """Of daily runs that end yesterday."""
    runs = [
        PastRun(at("08:00") - (len(minutes) - n) * DAY, True, {"only": [*before, Try(m * 60)]})
        for n, m in enumerate(minutes)
    ]
    return History(runs, "UTC")


class Morning(Rehearsal):
    """A sync of 20 minutes at 08:00, marts of 10 after it, and a report of 2 at 08:00 that is due at 09:00."""

    def __init__(self, now="07:00", shop="0 8 * * *", report="0 8 * * *", **options):
        super().__init__(now, **options)
        self.past = {"shop": history(20, 20, 20), "marts": history(10, 10, 10), "report": history(2, 2, 2)}
        self.save("shop", shop, is_source=True, timeout=DAY)
        self.save("marts", after="shop")
        self.save("report", report, upstream=("marts",), stale="wait", due=60 * MINUTE)
        for job in self.jobs.values():
            job.succeeded = self.now - DAY
        self.workers = options.get("workers", 8)

    @property
    def scene(self):
        def failed_run(job):
            return self.runs[job.last_run] if job.last_status == "failed" else None

        return Scene(self.now, list(self.jobs.values()), self.workers, lambda job: self.past[job.name], failed_run)

    def forecast(self, name="report"):
        return forecast(self.scene, self.jobs[name])


def test_it_adds_up_the_chain_that_a_delivery_waits_for():
    answer = Morning().forecast()
    assert (answer.expected, answer.due, answer.at_risk) == (at("08:32"), at("09:00"), False)
    assert answer.reason == "Waits for shop, then marts."


def test_asking_changes_nothing():
    day = Morning()
    day.go_to("08:05")
    assert day.forecast() == day.forecast()
    for name in ("shop", "marts", "report"):
        day.end(name)
    assert [run.status for run in day.runs.values()] == ["succeeded"] * 3


@pytest.mark.parametrize("past", [[], [PastRun(at("08:00") - DAY, False, {"only": [Try(60, True)]})], history(20).runs])
def test_a_job_in_its_first_runs_has_no_estimate_and_breaks_nothing(past):
    day = Morning()
    day.past["shop"] = History(past, "UTC")
    day.go_to("08:05")
    assert (day.forecast().expected, day.forecast().reason[:18]) == (None, "shop has succeeded")
    expected_runs(day.scene, list(day.jobs.values()), day.now, day.now + DAY)


def with_failures(outcomes):
    runs = [
        PastRun(at("08:00") - (len(outcomes) - n) * DAY, outcome == "+", {"only": [Try(60, outcome != "+")]})
        for n, outcome in enumerate(outcomes)
    ]
    return History(runs, "UTC")


@pytest.mark.parametrize("outcomes", ["--+++", "+-++", "-+-++"])
def test_the_failures_of_setting_up_raise_no_alarm(outcomes):
    day = Morning()
    day.past = dict.fromkeys(day.past, with_failures(outcomes))
    answer = day.forecast()
    assert (answer.at_risk, answer.latest) == (False, at("08:03"))


def test_a_job_that_fails_often_is_not_called_slow():
    day = Morning(shop="0 8-15 * * *")
    day.past["shop"] = with_failures("+---+---+---+")
    answer = day.forecast()
    assert (answer.at_risk, answer.reason) == (True, "shop often fails.")
    assert answer.expected in (at("09:13"), at("10:13"))


def test_the_range_follows_the_spread():
    day = Morning()
    day.past["shop"] = history(*[10, 30, 14, 26, 18, 22] * 1)
    answer = day.forecast()
    assert at("08:22") <= answer.earliest <= at("08:26") < answer.expected < at("08:38") <= answer.latest <= at("08:42")


def test_running_work_ends_like_the_runs_that_had_not_ended_by_now():
    day = Morning()
    day.past["shop"] = history(10, 10, 10, 10, 55, 55)
    day.go_to("08:15")
    answer = day.forecast()
    assert (answer.expected, answer.at_risk, answer.cause) == (at("09:07"), True, "shop")


def test_work_that_has_outlasted_all_its_past_is_not_expected_to_end_at_once():
    day = Morning()
    day.go_to("08:45")
    answer = day.forecast()
    assert answer.expected > at("09:00")
    assert (answer.reason, answer.chain) == ("shop is running longer than usual.", ["shop", "marts", "report"])


def test_a_failure_names_its_chain_and_the_time_to_retry_by():
    day = Morning(shop="0 8,11 * * *")
    day.go_to("08:10")
    day.fail("shop")
    answer = day.forecast()
    assert (answer.at_risk, answer.reason, answer.chain) == (True, "shop failed.", ["shop", "marts", "report"])
    assert (answer.expected, answer.if_retried.replace(microsecond=0)) == (at("11:32"), at("08:42"))
    assert at("08:27:30") < answer.retry_by <= at("08:28")
    day.go_to("08:29")
    assert day.forecast().retry_by is None


def test_with_no_start_left_there_is_no_estimate():
    day = Morning()
    day.go_to("08:10")
    day.fail("shop")
    answer = day.forecast()
    assert (answer.expected, answer.at_risk, answer.due) == (None, True, at("09:00"))
    assert answer.reason == "shop failed. It has no start left before this delivery gives up."


def test_a_failure_that_a_later_slot_mends_in_time_is_no_risk():
    day = Morning(shop="0 * * * *", report="0 8 * * fri")
    day.go_to("08:10")
    day.fail("shop")
    answer = day.forecast()
    assert (answer.expected, answer.at_risk) == (at("2027-01-08T08:32Z"), False)


def test_a_job_that_keeps_failing_is_not_expected_to_mend_itself():
    day = Morning(shop="0 * * * *", report="0 8 * * fri")
    for hour in ("08:10", "09:10"):
        day.go_to(hour)
        day.fail("shop")
    answer = day.forecast()
    assert (answer.expected, answer.at_risk, answer.reason) == (None, True, "shop has failed 2 times in a row.")
    assert answer.retry_by.date() == answer.due.date()


@pytest.mark.parametrize(("name", "state"), [("shop", "paused"), ("marts", "suspended"), ("report", "suspended")])
def test_a_job_that_is_not_active_puts_it_at_risk(name, state):
    day = Morning()
    day.do("set_state", day.jobs[name], JobState(state))
    answer = day.forecast()
    assert (answer.expected, answer.at_risk, answer.cause) == (None, True, name)
    assert f"{name} is {state}" in answer.reason


def test_too_little_history_and_no_schedule_are_said():
    day = Morning()
    day.past["marts"] = history(10)
    assert (day.forecast().expected, day.forecast().reason) == (
        None,
        "marts has succeeded 1 of the 3 times that an estimate needs.",
    )
    assert Morning(report=None).forecast().reason == "Nothing is scheduled to start it."


def test_the_grid_retries_and_too_few_workers_all_count():
    day = Morning(grid=30 * MINUTE)
    assert day.forecast().expected == at("09:02")
    day = Morning()
    day.save("marts", after="shop", steps=steps(only={"retries": 1}), retry_delay=5 * MINUTE)
    day.past["marts"] = history(10, 10, 10, before=[Try(60, failed=True)])
    assert day.forecast().expected == at("08:38")
    day = Morning(workers=1)
    day.past["other"] = history(40, 40, 40)
    day.save("other", "50 7 * * *")
    assert day.forecast().expected == at("09:02")


def test_weekdays_and_growth_are_learned():
    day = Morning()
    day.past["shop"] = history(*[40, 20, 20, 20, 20, 20, 20] * 4)
    assert abs(day.forecast().expected - at("08:52")) < MINUTE / 2
    day.past["shop"] = history(*(10 * 1.02**n for n in range(40)))
    assert abs(day.forecast().expected - (at("08:12") + 10 * 1.02**40 * MINUTE)) < MINUTE / 2


def test_what_a_new_schedule_would_do():
    day = Morning()
    [(before, after)] = effect_of(day.scene, day.jobs["shop"], Schedule("0 7,9 * * *", "UTC"), ()).deliveries
    assert (before.expected, after.expected) == (at("08:32"), at("08:02"))
    day.save("marts", "30 8 * * *", upstream=("shop",))
    assert effect_of(day.scene, day.jobs["marts"], Schedule("30 8 * * *", "UTC"), ()).warnings == []
    assert effect_of(day.scene, day.jobs["marts"], Schedule("5 8 * * *", "UTC"), ()).warnings == [
        "marts starts at 2027-01-04 08:05 UTC, but shop is usually not done until 15m 00s later. "
        "Start it later, or run it after shop."
    ]


def test_the_day_ahead():
    day = Morning()
    runs = expected_runs(day.scene, [day.jobs["marts"], day.jobs["report"]], at("07:00"), at("23:00"))
    assert [(run.job, run.start, run.end, run.due) for run in runs] == [
        ("marts", at("08:20"), at("08:30"), None),
        ("report", at("08:30"), at("08:32"), at("09:00")),
    ]


def test_a_step_far_slower_or_emptier_than_usual_is_flagged():
    past = History([PastRun(at("08:00"), True, {"s": [Try(n)]}, {"s": 100 * n}) for n in (9, 10, 11)], "UTC")
    paces = [past.pace("s", at("09:00"), *now) for now in ((12, 800), (40, None), (5, 20))]
    assert [(pace.usual_seconds, pace.slow, pace.few_rows) for pace in paces] == [
        (10, False, False),
        (10, True, False),
        (10, False, True),
    ]


def test_a_long_ladder_of_diamonds_has_a_next_start():
    day = Morning()
    for rung in range(40):
        for side in "ab":
            day.save(f"{side}{rung}", after=f"a{rung - 1} b{rung - 1}" if rung else "shop")
    assert day.scene.next_start(day.jobs["a39"]) == at("08:00")
