from datetime import timedelta

import pytest

from tests.support.board import Rehearsal, at
from tidemill.core.states import Cause, JobState, Trigger


def summary(day, name="job"):
    return [(f"{run.slot:%H:%M}" if run.slot else None, run.trigger, run.status) for run in day.history(name)]


def test_a_slot_starts_a_run_that_covers_the_time_since_the_last():
    day = Rehearsal()
    day.save("job", "0 * * * *")
    day.go_to("09:00")
    [run] = day.history("job")
    assert (run.started, run.interval_start, run.interval_end) == (at("09:00"), at("08:00"), at("09:00"))


@pytest.mark.parametrize("catch_up", ["none", "latest", "all"])
def test_a_slot_that_a_restart_just_misses_runs_once_and_late(catch_up):
    day = Rehearsal("15:59:59")
    day.save("job", "0 16 * * *", catch_up=catch_up)
    day.jump_to("16:00:16")
    assert summary(day) == [("16:00", "schedule", "running")]


def test_five_hours_down_give_one_catch_up_run_and_a_record_of_the_rest():
    day = Rehearsal("09:05")
    day.save("job", "*/10 * * * *")
    day.jump_to("14:05")
    missed, catch_up = day.history("job")
    assert missed.reason == (
        "Missed 29 slots, 2027-01-04 09:10 UTC to 2027-01-04 13:50 UTC: the scheduler was not running"
    )
    assert (missed.status, catch_up.trigger, catch_up.slot) == ("skipped", "catch_up", at("14:00"))
    assert (catch_up.interval_start, catch_up.interval_end) == (at("09:00"), at("14:00"))


def test_catch_up_none_only_records():
    day = Rehearsal("09:05")
    day.save("job", "0 * * * *", catch_up="none")
    day.jump_to("11:30")
    assert summary(day) == [("10:00", "schedule", "skipped")]
    assert day.slots[0].count == 2


def test_catch_up_all_runs_each_slot_in_order_and_never_collapses():
    day = Rehearsal("09:05")
    day.save("job", "0 * * * *", catch_up="all", timeout=timedelta(days=1))
    day.jump_to("11:30")
    day.go_to("12:00")
    assert [day.end("job").run.slot.hour for _ in range(3)] == [10, 11, 12]


def test_jobs_catch_up_in_dependency_order():
    day = Rehearsal("05:00")
    day.save("report", "0 6 * * *", upstream=("marts",))
    day.save("marts", "0 7 * * *", upstream=("shop",))
    day.save("shop", "0 8 * * *")
    day.jump_to("12:00")
    assert day.history("report")[0].reason == "Waiting for marts, which is catching up"
    for name in ("shop", "marts", "report"):
        assert day.busy == [name]
        day.end(name)


def test_slots_that_arrive_during_a_run_collapse_into_one_follow_up():
    day = Rehearsal()
    day.save("job", "* * * * *")
    day.go_to("09:03:30")
    assert summary(day) == [
        ("09:00", "schedule", "running"),
        ("09:01", "schedule", "pending"),
        ("09:02", "schedule", "skipped"),
        ("09:03", "schedule", "skipped"),
    ]
    _, follow_up, passed, _ = day.history("job")
    assert follow_up.reason == "Waiting for the job's earlier runs to end"
    assert f"run {follow_up.id} was still waiting" in passed.reason
    assert (follow_up.interval_start, follow_up.interval_end) == (at("09:00"), at("09:03"))
    assert day.request("job") is follow_up
    day.end("job")
    assert day.busy == ["job"]


@pytest.mark.parametrize("cron", ["0 9 * * *", "0 9,10 * * *"])
@pytest.mark.parametrize("saved", ["08:59:59", "09:00:00", "09:00:01"])
def test_saving_as_the_slot_is_queued_gives_exactly_one_run(cron, saved):
    day = Rehearsal()
    day.save("job", "0 9 * * *")
    day.now = at(saved)
    day.save("job", cron)
    day.go_to("09:30")
    assert summary(day) == [("09:00", "schedule", "running")]


def test_a_new_schedule_counts_from_when_it_was_saved():
    day = Rehearsal("09:30")
    day.save("job", "0 9 * * *")
    day.go_to("15:00")
    assert day.save("job", "0 14 * * *").next_slot == at("2027-01-05T14:00Z")
    assert summary(day) == []


def test_a_clock_set_back_fires_nothing_twice():
    day = Rehearsal()
    day.save("job", "0 * * * *")
    day.go_to("09:00")
    day.end("job")
    day.jump_to("08:30")
    day.go_to("09:30")
    assert len(day.history("job")) == 1


def test_a_paused_job_finishes_its_run_and_replays_nothing_when_resumed():
    day = Rehearsal()
    job = day.save("job", "*/10 * * * *")
    day.go_to("09:10")
    day.do("set_state", job, JobState.PAUSED)
    day.end("job")
    day.go_to("14:15")
    day.do("set_state", job, JobState.ACTIVE)
    assert [(run.status, run.reason.rpartition(": ")[2]) for run in day.history("job")] == [
        ("succeeded", ""),
        ("skipped", "the job was paused"),
        ("skipped", "the job was paused"),
    ]
    day.go_to("14:20")
    assert summary(day)[-1] == ("14:20", "schedule", "running")


def test_a_paused_job_can_be_run_by_hand():
    day = Rehearsal()
    day.do("set_state", day.save("job"), JobState.PAUSED)
    assert day.request("job").status == "running"


def test_backfills_queue_in_order():
    day = Rehearsal()
    day.save("job", "0 * * * *")
    for slot in ("01:00", "02:00", "03:00"):
        day.request("job", Trigger.BACKFILL, slot)
    assert [day.end("job").run.slot.hour for _ in range(3)] == [1, 2, 3]
    assert day.slots == []


def test_a_command_that_leads_fires_no_slot_and_starts_no_other_job():
    day = Rehearsal(only=[1])
    day.save("asked", "* * * * *")
    day.save("follower", after="asked")
    day.save("other")
    day.request("other")
    day.request("asked")
    day.go_to("09:05")
    day.end("asked")
    day.end("follower")
    assert (day.busy, day.slots, day.board.has_work) == ([], [], False)


class TestGrid:
    def day(self, now="09:01"):
        return Rehearsal(now, grid=timedelta(minutes=15))

    def test_every_kind_of_start_waits_for_a_tick(self):
        day = self.day()
        day.save("cron", "7 9 * * *")
        day.save("on_time", "15 9 * * *")
        day.save("by_hand")
        day.save("follower", after="cron")
        assert day.request("by_hand").reason == "Waiting for the grid's next tick, 2027-01-04 09:15 UTC"
        day.go_to("09:14:59")
        assert day.busy == []
        day.jump_to(at("09:15") + timedelta(milliseconds=3))
        for name in ("by_hand", "cron", "on_time"):
            day.end(name)
        day.go_to("09:31")
        assert day.history("follower")[0].started == at("09:30")

    def test_a_run_ends_a_minute_before_the_next_tick(self):
        day = self.day()
        day.save("job", "15 9 * * *")
        day.go_to("09:28:59")
        assert not day.stopped
        day.go_to("09:29")
        assert "within 14m of its tick" in day.fail("job", Cause.INTERRUPTED).run.error

    def test_a_tick_slept_through_is_not_made_up_between_ticks(self):
        day = self.day()
        day.save("job", "15 9 * * *")
        day.jump_to("09:20")
        day.go_to("09:30")
        assert day.history("job")[0].started == at("09:30")

    def test_a_follower_of_a_job_that_runs_on_every_tick_still_runs(self):
        day = self.day()
        day.save("shop", "*/15 * * * *")
        day.save("marts", after="shop")
        day.go_to("09:15")
        day.end("shop")
        day.go_to("09:30")
        assert day.busy == ["marts", "shop"]


class TestBudget:
    def spend(self, now="08:59"):
        day = Rehearsal(now, budget=timedelta(minutes=10))
        day.save("job", "0,30 * * * *")
        for took in ("8m", "2m"):
            day.go_to(day.jobs["job"].next_slot)
            day.wait(took)
            day.end("job")
        return day

    def test_it_warns_and_then_holds(self):
        day = self.spend()
        assert day.notices == ["budget_warning", "budget_spent"]
        assert "80% of its monthly budget of 10m" in day.history("job")[0].warnings[0]
        day.wait("5h")
        assert (day.jobs["job"].standing, len(day.history("job"))) == ("held", 2)

    def test_raising_it_replays_nothing(self):
        day = self.spend()
        day.go_to("14:40")
        day.limit(budget=timedelta(hours=1))
        assert day.busy == []
        assert day.history("job")[-1].reason.startswith("Missed 10 slots")
        day.go_to("15:00")
        assert day.busy == ["job"]

    def test_the_new_month_keeps_its_very_first_slot(self):
        day = self.spend("2027-01-31T20:59Z")
        day.jump_to("2027-02-01T00:00:00.004Z")
        assert summary(day)[-2:] == [("22:00", "schedule", "skipped"), ("00:00", "schedule", "running")]

    def test_waiting_costs_nothing(self):
        day = Rehearsal(budget=timedelta(minutes=10))
        day.save("job")
        day.request("job")
        day.end("job", wait=1800)
        day.wait("31m")
        day.end("job")
        assert day.workspace.used < timedelta(minutes=2)


def test_without_a_schedule_the_intervals_neither_overlap_nor_leave_a_gap():
    day = Rehearsal("09:00")
    day.save("job")
    day.request("job")
    for _ in range(3):
        day.wait("1m")
        day.request("job")
        day.wait("1m")
        day.end("job")
    runs = day.history("job")
    assert [run.interval_start for run in runs[1:]] == [run.interval_end for run in runs[:-1]]
    assert [run.interval_end for run in runs] == [run.started for run in runs]


def test_a_retry_of_an_old_run_does_not_wind_the_next_interval_back():
    day = Rehearsal("09:00")
    day.save("job")
    old = day.request("job")
    day.fail("job")
    day.go_to("10:00")
    day.request("job")
    day.end("job")
    day.do("retry", old, None, day.now)
    day.end("job")
    assert day.request("job").interval_start == at("10:00")
