"""The pages' addresses."""

from django.urls import include, path

from tidemill.web.views import account, actions, extract, joining, names, pipeline, run, runs, schedule, when

in_workspace = [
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
    path("jobs/<name>/run", actions.run_now, name="run_now"),
    path("jobs/<name>/pause", actions.pause, name="pause"),
    path("jobs/<name>/resume", actions.resume, name="resume"),
    path("jobs/<name>/when", when.save, name="save_when"),
    path("when", when.redraw, name="when"),
    path("sql/names", names.names, name="sql_names"),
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
