from datetime import timedelta

import pytest

from tests.support.board import Rehearsal, at
from tidemill.core.board import Board
from tidemill.core.states import Cause, JobState, Trigger


def diamond():
    day = Rehearsal()
    day.save("bottom", after="top left right")
    day.save("left", after="top")
    day.save("right", after="top")
    day.save("top")
    day.request("top")
    day.end("top")
    return day


def test_a_diamond_fires_once():
    day = diamond()
    day.end("left")
    assert day.jobs["bottom"].waiting == "Waiting for right, which has yet to finish"
    day.end("right")
    day.end("bottom")
    assert [run.after for run in day.history("bottom")] == ["right"]


def test_a_job_that_is_never_idle_says_what_it_keeps_from_starting():
    day = Rehearsal()
    day.save("sync", cron="* * * * *")
    day.save("marts", after="sync")
    for _ in range(4):
        day.wait("3m")
        day.end("sync")
    warned = [run.warnings for run in day.history("sync") if run.started and run.ended]
    assert ([len(each) for each in warned], day.notices) == ([0, 0, 1, 1], ["overrun"])
    assert "what follows it cannot start: marts." in warned[-1][0]
    assert day.end("sync").run.warnings == []
    assert day.busy == ["marts"]


def test_nothing_is_built_on_half_its_inputs():
    day = diamond()
    failed = day.fail("left").run
    day.end("right")
    assert (day.busy, day.jobs["bottom"].waiting) == ([], "Waiting for left, which failed")
    day.do("retry", failed, None, day.now)
    day.end("left")
    assert day.busy == ["bottom"]


def test_a_run_cancelled_half_way_holds_its_followers_back_too():
    day = diamond()
    day.do("cancel", day.history("left")[0], day.now)
    day.fail("left", Cause.INTERRUPTED)
    day.end("right")
    assert day.busy == []


def test_a_far_ancestor_that_is_running_is_waited_for():
    day = Rehearsal()
    day.save("a")
    day.save("b", after="a")
    day.save("c", after="b")
    day.request("b")
    day.request("a")
    day.end("b")
    assert day.busy == ["a"]
    for name in "abc":
        day.end(name)
    assert len(day.history("c")) == 1


def test_a_build_skipped_as_unchanged_counts_as_a_success():
    day = diamond()
    assert day.end("left", skipped="Nothing has changed").run.status == "skipped"
    day.end("right")
    assert day.busy == ["bottom"]


def test_only_sets_off_nothing():
    day = Rehearsal()
    day.save("a")
    day.save("b", after="a")
    day.request("a", sets_off=False)
    day.end("a")
    assert day.history("b") == []


def test_a_success_during_the_follower_s_run_gives_one_more():
    day = Rehearsal()
    day.save("a")
    day.save("b", after="a")
    for _ in range(3):
        day.request("a")
        day.end("a")
    day.end("b")
    day.end("b")
    assert (len(day.history("b")), day.busy) == (2, [])


class TestDelivery:
    def morning(self, stale="wait", shop="0 9 * * *", **options):
        day = Rehearsal()
        day.save("report", "0 9 * * *", stale=stale, upstream=("marts",))
        day.save("marts", after="shop")
        day.save("shop", shop, is_source=True, **options)
        return day

    def test_it_waits_for_work_that_is_due_at_the_same_slot_and_knows_the_data_s_age(self):
        day = self.morning()
        day.go_to("09:10")
        [report] = day.history("report")
        assert report.reason == "Waiting for shop, which has yet to finish"
        day.end("shop")
        day.end("marts")
        assert (day.busy, report.as_of, report.arguments) == (["report"], {"shop": at("09:00")}, {"stale": []})

    def test_it_waits_out_a_failure_and_the_wait_counts_toward_no_limit(self):
        day = self.morning()
        day.go_to("09:00")
        day.fail("shop")
        day.go_to("15:00")
        day.request("shop")
        for name in ("shop", "marts", "report"):
            day.end(name)
        assert day.history("report")[0].status == "succeeded"

    def test_a_command_that_mends_its_source_also_sends_it(self):
        day = self.morning()
        day.go_to("09:00")
        day.fail("shop")
        [report] = day.history("report")
        day.board = Board(8, day.ids.__next__, only=[day.jobs["shop"].id])
        report.job.runs.clear()
        day.board.define(day.jobs.values())
        day.board.add(report)
        day.request("shop")
        for name in ("shop", "marts", "report"):
            day.end(name)
        assert report.status == "succeeded"

    def test_it_fails_as_stale_at_its_next_slot_which_then_runs(self):
        day = self.morning()
        day.go_to("09:00")
        day.fail("shop")
        day.go_to("2027-01-05T09:00Z")
        stale, waiting = day.history("report")
        assert (stale.status, stale.cause, waiting.status) == ("failed", "stale", "pending")
        assert (day.notices, day.jobs["report"].failures) == (["failed"], 0)

    def test_without_a_schedule_it_gives_up_after_a_day(self):
        day = self.morning()
        day.save("other")
        day.save("report", stale="wait", after="other", upstream=("marts",))
        day.go_to("09:00")
        day.fail("shop")
        day.save("shop", is_source=True)
        day.request("other")
        day.end("other")
        day.wait("24h")
        assert [run.error for run in day.history("report")] == [
            "The data is stale: shop failed. Nothing was sent. Put that right, then retry this run."
        ]

    @pytest.mark.parametrize(("stale", "status"), [("send", "running"), ("skip", "skipped")])
    def test_other_policies_wait_only_for_work_under_way(self, stale, status):
        day = self.morning(stale)
        day.go_to("09:00")
        assert day.busy == ["shop"]
        day.fail("shop")
        [report] = day.history("report")
        assert (report.status, report.arguments["stale"]) == (status, ["shop failed"])

    def test_run_now_sends_and_says_so(self):
        day = self.morning()
        day.go_to("09:00")
        day.fail("shop")
        report = day.request("report")
        assert (day.history("report"), report.status, report.arguments["stale"]) == (
            [report],
            "running",
            ["shop failed"],
        )

    @pytest.mark.parametrize(("shop", "waits"), [("0 9 * * *", True), ("0 10 * * *", False)])
    def test_a_paused_ancestor_matters_once_it_has_missed_a_start(self, shop, waits):
        day = self.morning(shop=shop)
        day.do("set_state", day.jobs["shop"], JobState.PAUSED)
        day.go_to("09:01")
        day.do("set_state", day.jobs["shop"], JobState.ACTIVE)
        assert day.busy == ([] if waits else ["report"])

    def test_it_waits_for_a_source_past_its_max_age(self):
        day = self.morning(shop=None, max_age=timedelta(hours=2))
        day.now = at("06:00")
        for _ in range(2):
            day.request("shop")
            day.end("shop")
            day.end("marts")
            if day.now < at("09:00"):
                day.go_to("09:00")
                assert day.history("report")[0].reason == "Waiting for shop, which has data older than 2h"
        assert day.busy == ["report"]

    def test_a_source_that_is_always_running_does_not_hold_it_for_ever(self):
        day = Rehearsal()
        day.save("report", "0 9 * * *", stale="wait", upstream=("shop",))
        day.save("shop", "* * * * *", is_source=True)
        day.go_to("09:02:30")
        day.end("shop")
        assert day.busy == ["report", "shop"]

    def test_a_backfill_of_the_past_does_not_make_up_for_today_s_failure(self):
        day = self.morning()
        day.go_to("09:00")
        day.fail("shop")
        for slot, status in (("2026-12-01T09:00Z", "pending"), ("09:00", "running")):
            day.request("shop", Trigger.BACKFILL, slot)
            day.end("shop")
            day.end("marts")
            assert day.history("report")[0].status == status

    def test_nor_does_a_retry_of_an_earlier_day(self):
        day = self.morning()
        for morning in ("09:00", "2027-01-05T09:00Z"):
            day.go_to(morning)
            day.fail("shop")
        for run, status in zip(day.history("shop"), ("pending", "running"), strict=True):
            day.do("retry", run, None, day.now)
            day.end("shop")
            day.end("marts")
            assert day.history("report")[-1].status == status

    def test_a_source_that_is_read_on_a_retry_is_as_old_as_the_retry(self):
        day = self.morning(max_age=timedelta(hours=2))
        day.go_to("09:00")
        failed = day.fail("shop").run
        day.go_to("13:00")
        day.do("retry", failed, None, day.now)
        day.end("shop")
        day.end("marts")
        assert (day.busy, day.history("report")[0].as_of) == (["report"], {"shop": at("13:00")})

    def test_what_is_asked_for_by_hand_does_not_queue_behind_a_run_that_waits_out_a_failure(self):
        day = self.morning()
        day.go_to("09:00")
        asked = day.request("report", sets_off=False, open=False)
        day.fail("shop")
        assert (asked.status, asked.arguments["stale"]) == ("running", ["shop failed"])
        day.end("report")
        assert (day.busy, day.history("report")[0].reason) == ([], "Waiting for shop, which failed")

    def test_a_stale_run_can_be_retried_while_its_job_is_paused(self):
        day = self.morning()
        day.go_to("09:00")
        day.fail("shop")
        day.go_to("2027-01-05T09:00Z")
        day.fail("shop")
        day.do("set_state", day.jobs["report"], JobState.PAUSED)
        day.do("retry", stale := day.history("report")[0], None, day.now)
        assert stale.status == "running"

    def test_it_waits_for_the_last_of_the_slots_that_a_source_catches_up_on(self):
        day = Rehearsal()
        day.save("report", "0 9 * * *", stale="wait", upstream=("shop",))
        day.save("shop", "0 9 * * *", is_source=True, catch_up="all")
        day.jump_to("2027-01-06T09:00Z")
        for _ in range(3):
            assert day.busy == ["shop"]
            day.end("shop")
        assert day.busy == ["report"]


def test_an_old_run_that_fails_again_does_not_undo_a_later_success():
    day = Rehearsal()
    job = day.save("load")
    old = day.request("load")
    day.fail("load")
    new = day.request("load")
    day.end("load")
    day.do("retry", old, None, day.now)
    day.fail("load")
    assert (old.status, job.last_status, job.last_run, job.failures) == ("failed", "succeeded", new.id, 0)
