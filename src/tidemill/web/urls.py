"""The pages' addresses."""

from django.urls import include, path

from tidemill.web.views import account, actions, pipeline, run

in_workspace = [
    path("", pipeline.pipeline, name="pipeline"),
    path("runs/<int:id>", run.run, name="run"),
    path("runs/<int:id>/log", run.download_log, name="download_log"),
    path("runs/<int:id>/report", run.download_report, name="download_report"),
    path("runs/<int:id>/cancel", actions.cancel, name="cancel"),
    path("runs/<int:id>/retry", actions.retry, name="retry"),
    path("jobs/<name>/run", actions.run_now, name="run_now"),
    path("jobs/<name>/pause", actions.pause, name="pause"),
    path("jobs/<name>/resume", actions.resume, name="resume"),
]

urlpatterns = [
    path("", account.home, name="home"),
    path("sign-in", account.sign_in, name="sign_in"),
    path("sign-out", account.sign_out, name="sign_out"),
    path("link/<token>", account.link, name="link"),
    path("w/<workspace>/", include(in_workspace)),
]
