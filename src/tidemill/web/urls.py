"""The pages' addresses."""

from django.urls import URLPattern, URLResolver, include, path

from tidemill.web.views import account, actions, extract, joining, names, pipeline, run, runs, schedule, when
from tidemill.web.views.jobs import listing, new, page, steps, tabs

in_workspace: list[URLPattern | URLResolver] = [
    path("", pipeline.pipeline, name="pipeline"),
    path("schedule", schedule.schedule, name="schedule"),
    path("runs", runs.runs, name="runs"),
    path("runs/ack", runs.acknowledge_many, name="acknowledge_many"),
    path("runs/children", runs.include_children, name="include_children"),
    path("runs/<int:id>", run.run, name="run"),
    path("runs/<int:id>/log", run.download_log, name="download_log"),
    path("runs/<int:id>/report", run.download_report, name="download_report"),
    path("runs/<int:id>/cancel", actions.cancel, name="cancel"),
    path("runs/<int:id>/retry", actions.retry, name="retry"),
    path("runs/<int:id>/ack", actions.acknowledge, name="acknowledge"),
    path("runs/<int:id>/refetch", extract.refetch, name="refetch"),
    path("extracts/<int:id>", extract.extract, name="extract"),
    path("extracts/<int:id>/file", extract.download, name="download_extract"),
    path("jobs", listing.jobs, name="jobs"),
    path("jobs/new", new.new_job, name="new_job"),
    path("jobs/selected", listing.change_selected, name="change_jobs"),
    # The slash lets a job be named "new".
    path("jobs/<name>/", page.job, name="job"),
    path("jobs/<name>/link", steps.link, name="link_steps"),
    path("jobs/<name>/remove-step", steps.remove_step, name="remove_step"),
    path("jobs/<name>/edit", tabs.edit, name="edit_job"),
    path("jobs/<name>/history", tabs.history, name="job_history"),
    path("jobs/<name>/settings", tabs.settings, name="job_settings"),
    path("jobs/<name>/cursor", tabs.move_cursor, name="move_cursor"),
    path("jobs/<name>/versions", tabs.versions, name="job_versions"),
    path("jobs/<name>/yaml", tabs.yaml, name="job_yaml"),
    path("jobs/<name>/remove", listing.remove, name="remove_job"),
    path("jobs/<name>/run", actions.run_now, name="run_now"),
    path("jobs/<name>/pause", actions.pause, name="pause"),
    path("jobs/<name>/resume", actions.resume, name="resume"),
    path("jobs/<name>/when", when.save, name="save_when"),
    path("when", when.redraw, name="when"),
    path("sql/names", names.names, name="sql_names"),
    path("", include("tidemill.web.data_urls")),
]

urlpatterns = [
    path("", account.home, name="home"),
    path("sign-in", account.sign_in, name="sign_in"),
    path("sign-out", account.sign_out, name="sign_out"),
    path("link/<token>", account.link, name="link"),
    path("invitation/<token>", joining.invitation, name="invitation"),
    path("reset", joining.forgotten, name="forgotten"),
    path("reset/<token>", joining.reset, name="reset"),
    path("w/<workspace>/", include(in_workspace)),
]
