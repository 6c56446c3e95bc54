"""The buttons. Each action checks the user's role itself."""

from django.http import HttpResponse

from tidemill.actions import jobs, runs
from tidemill.actions.acknowledge import acknowledge_run
from tidemill.web.visit import Visit, action


@action
def run_now(visit: Visit, name: str) -> HttpResponse:
    runs.run_job(visit.actor, visit.workspace, name)
    return visit.back()


@action
def pause(visit: Visit, name: str) -> HttpResponse:
    jobs.pause_job(visit.actor, visit.workspace, name)
    return visit.back()


@action
def resume(visit: Visit, name: str) -> HttpResponse:
    jobs.resume_job(visit.actor, visit.workspace, name)
    return visit.back()


@action
def cancel(visit: Visit, id: int) -> HttpResponse:
    runs.cancel_run(visit.actor, visit.workspace, id)
    return visit.back()


@action
def retry(visit: Visit, id: int) -> HttpResponse:
    runs.retry_run(visit.actor, visit.workspace, id, visit.text("step") or None)
    return visit.back()


@action
def acknowledge(visit: Visit, id: int) -> HttpResponse:
    acknowledge_run(visit.actor, visit.workspace, id)
    return visit.back()
