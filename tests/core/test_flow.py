from datetime import timedelta

import pytest

from tests.support.board import Rehearsal, steps
from tidemill.core.states import Cause, JobState


def start(plan, workers=8, **options):
    day = Rehearsal(workers=workers)
    day.save("job", steps=plan, **options)
    return day, day.request("job")


def statuses(run):
    return {step.name: step.status for step in run.steps}


def test_a_failure_blocks_its_dependants_and_other_branches_finish():
    day, run = start(steps(a="", b="a", c="b", x="", y="x"))
    assert day.busy == ["job.a", "job.x"]
    day.fail("job.a")
    day.end("job.x")
    day.end("job.y")
    assert statuses(run) == {"a": "failed", "b": "blocked", "c": "blocked", "x": "succeeded", "y": "succeeded"}
    assert (run.status, run.error, run.steps[2].reason) == ("failed", "a: it broke", "a failed")


def test_a_dependant_waits_through_a_retry_and_both_attempts_are_kept():
    day, run = start(steps(a={"retries": 1}, b="a"))
    day.fail("job.a")
    assert (day.busy, run.steps[0].reason) == ([], "Waiting 2s before attempt 2")
    day.wait("2s")
    day.end("job.a")
    day.end("job.b")
    assert (run.status, run.error, run.steps[0].error) == ("succeeded", None, None)
    assert [(a.status, a.error) for a in run.steps[0].attempts] == [("failed", "it broke"), ("succeeded", None)]


def test_the_wait_between_retries_doubles_up_to_ten_minutes():
    day, run = start(steps(a={"retries": 4}), retry_delay=timedelta(minutes=2))
    waits = []
    while (step := day.fail("job.a")).not_before:
        waits.append((step.not_before - day.now) / timedelta(minutes=1))
        day.go_to(step.not_before)
    assert (waits, run.status) == ([2, 4, 8, 10], "failed")


def test_a_clean_up_that_passes_does_not_hide_a_failure():
    day, run = start(steps(a="", b="a", tidy={"needs": "b", "when": "always"}))
    day.save("follower", after="job")
    day.fail("job.a")
    day.end("job.tidy")
    assert (run.status, day.notices, day.jobs["job"].failures, day.busy) == ("failed", ["failed"], 1, [])


@pytest.mark.parametrize(("cause", "handled"), [(None, "skipped"), (Cause.ERROR, "succeeded")])
def test_a_failure_handler_and_what_follows_it_run_only_after_a_failure(cause, handled):
    day, run = start(steps(a="", undo={"needs": "a", "when": "failure"}, tell="undo"))
    day.end("job.a", cause)
    while day.busy:
        day.end("job")
    assert [step.status for step in run.steps[1:]] == [handled, handled]
    assert run.status == ("failed" if cause else "succeeded")


def test_cancel_ends_with_the_last_worker_and_starts_nothing():
    day, run = start(steps(a="", b="a", tidy={"needs": "b", "when": "always"}))
    day.do("cancel", run, day.now)
    assert (run.status, day.stopped) == ("running", day.working)
    day.fail("job.a", Cause.INTERRUPTED)
    assert (run.status, set(statuses(run).values()), day.busy) == ("cancelled", {"cancelled"}, [])


def test_a_step_that_times_out_is_retried_but_a_run_is_not():
    day, run = start(steps(a={"timeout": timedelta(seconds=5), "retries": 9}, b="a"), timeout=timedelta(seconds=10))
    day.wait("5s")
    assert day.fail("job.a", Cause.INTERRUPTED).error.startswith("The step timed out after 5s")
    day.wait("5s")
    day.fail("job.a", Cause.INTERRUPTED)
    assert (run.status, run.cause, statuses(run)) == ("failed", "timed_out", {"a": "failed", "b": "blocked"})
    assert run.error.startswith("a: The run timed out after 10s")


@pytest.mark.parametrize(
    ("if_interrupted", "retries", "attempts"), [("repeat", 0, 6), ("retry", 0, 1), ("retry", 2, 3), ("ask", 2, 1)]
)
def test_what_follows_an_interruption(if_interrupted, retries, attempts):
    day, run = start(steps(a={"if_interrupted": if_interrupted, "retries": retries}))
    while not run.ended:
        day.fail("job.a", Cause.INTERRUPTED)
        day.wait("1m")
    assert (len(run.steps[0].attempts), run.cause) == (attempts, "interrupted")


def test_an_unknown_outcome_is_left_to_a_person():
    day, run = start(steps(a={"retries": 3}))
    day.fail("job.a", Cause.OUTCOME_UNKNOWN)
    assert run.status == "failed"


def test_retry_by_hand_runs_what_failed_or_was_blocked():
    day, run = start(steps(a="", b="a", c="b"))
    day.save("follower", after="job")
    day.end("job.a")
    day.fail("job.b")
    day.do("retry", run, None, day.now)
    day.end("job.b")
    day.end("job.c")
    assert (run.status, [len(step.attempts) for step in run.steps], day.busy) == ("succeeded", [1, 2, 1], ["follower"])


def test_retry_of_one_step_takes_its_dependants_along():
    day, run = start(steps(a="", b="a", other=""))
    for name in ("a", "b", "other"):
        day.end(f"job.{name}")
    day.do("retry", run, "a", day.now)
    day.end("job.a")
    day.end("job.b")
    assert (run.status, [len(step.attempts) for step in run.steps]) == ("succeeded", [2, 2, 1])


def test_a_polling_step_holds_no_worker_and_is_abandoned_on_cancel():
    day, run = start(steps(poll="", other=""), workers=1)
    step = day.end("job.poll", wait=30, output={"id": 7})
    assert (step.status, day.busy) == ("running", ["job.other"])
    day.end("job.other")
    day.wait("30s")
    day.end("job.poll", wait=30, output={"id": 7})
    day.do("cancel", run, day.now)
    assert (run.status, day.abandoned, len(step.attempts), step.output) == ("cancelled", [step], 1, {"id": 7})


def test_a_run_in_flight_keeps_its_version_and_a_waiting_one_takes_the_newest():
    day, first = start(steps(old="", older="old"))
    second = day.request("job")
    day.save("job", steps=steps(new=""))
    for name in ("old", "older", "new"):
        day.end(f"job.{name}")
    assert (first.status, second.status) == ("succeeded", "succeeded")


def test_removing_a_job_cancels_its_runs():
    day, first = start(steps(a=""))
    second = day.request("job")
    first.job.removed = True
    day.do("define", [])
    day.fail("job", Cause.INTERRUPTED)
    assert (first.status, second.status) == ("cancelled", "cancelled")


class TestLimits:
    def test_a_wide_job_leaves_a_worker_for_the_others(self):
        day = Rehearsal(workers=4)
        day.save("wide", steps=steps(**{f"s{n}": "" for n in range(50)}))
        day.save("small")
        day.request("wide")
        assert day.request("small").status == "running"

    def test_the_next_free_worker_goes_to_the_run_with_fewest(self):
        day = Rehearsal(workers=2)
        day.save("wide", steps=steps(**{f"s{n}": "" for n in range(50)}))
        day.save("small")
        day.request("wide")
        assert day.request("small").reason == "Waiting for a free worker"
        day.end("wide")
        assert day.busy == ["small", "wide.s1"]

    def test_a_connection_is_shared_in_turns_up_to_its_limit(self):
        day = Rehearsal(connections={"db": 1})
        uses = {"connections": ("db",)}
        day.save("wide", steps=steps(a=uses, b=uses, c=uses, free=""))
        day.save("small", steps=steps(a=uses))
        wide, small = day.request("wide"), day.request("small")
        assert day.busy == ["wide.a", "wide.free"]
        assert small.reason == wide.steps[1].reason == "Waiting for the connection db, which is at its limit of 1"
        day.end("wide.a")
        assert day.busy == ["small.a", "wide.free"]


class TestSuspension:
    def fail_often(self, cause, times=5, **options):
        day = Rehearsal()
        job = day.save("job", "* * * * *", **options)
        for _ in range(times):
            day.go_to(job.next_slot)
            day.fail("job", cause)
        return day, job

    def test_five_failures_in_a_row_suspend_until_someone_resumes(self):
        day, job = self.fail_often(Cause.ERROR)
        day.wait("1h")
        assert (job.state, day.busy, day.notices.count("suspended")) == ("suspended", [], 1)
        day.do("set_state", job, JobState.ACTIVE)
        day.wait("1m")
        day.fail("job")
        assert job.state == "active"

    def test_a_success_starts_the_count_again(self):
        day, job = self.fail_often(Cause.ERROR, 4)
        day.wait("1m")
        day.end("job")
        assert (job.failures, day.notices[-1]) == (0, "recovered")

    def test_a_full_disk_does_not_count(self):
        assert self.fail_often(Cause.DISK_FULL)[1].state == "active"

    def test_a_sync_probes_an_unreachable_source_and_resumes_by_itself(self):
        day, job = self.fail_often(Cause.UNREACHABLE, is_source=True)
        waits = []
        for _ in range(12):
            waits.append((job.probe_at - day.now).total_seconds())
            day.go_to(job.probe_at)
            assert day.fail("job", Cause.UNREACHABLE).run.trigger == "probe"
        assert waits == [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 1800, 1800]
        day.go_to(job.probe_at)
        day.end("job")
        assert (job.state, job.behind) == ("active", False)

    def test_probing_ends_when_the_source_answers_with_another_error(self):
        day, job = self.fail_often(Cause.UNREACHABLE, is_source=True)
        day.go_to(job.probe_at)
        day.fail("job")
        assert (job.state, job.probe_at) == ("suspended", None)

    def test_a_sync_that_still_loads_a_table_fails_but_is_not_suspended(self):
        day = Rehearsal()
        job = day.save("job", "* * * * *", is_source=True, steps=steps(bad="", good=""))
        for _ in range(7):
            day.go_to(job.next_slot)
            day.fail("job.bad")
            day.end("job.good")
        assert (job.state, day.notices) == ("active", ["failed"] * 7)
