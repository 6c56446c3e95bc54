"""The addresses of a workspace's pages for data and settings."""

from django.urls import path

from tidemill.web.views import connections, models, search, settings, sql, team

urlpatterns = [
    path("models", models.models, name="models"),
    path("models/new", models.edit, name="new_model"),
    path("models/<name>/edit", models.edit, name="edit_model"),
    path("models/<name>/cache", models.change_cache, name="change_cache"),
    path("models/<name>/remove", models.remove, name="remove_model"),
    path("connections", connections.connections, name="connections"),
    path("connections/new", connections.edit, name="new_connection"),
    path("connections/<name>/edit", connections.edit, name="edit_connection"),
    path("connections/<name>/test", connections.test, name="test_connection"),
    path("connections/<name>/remove", connections.remove, name="remove_connection"),
    path("uploads", connections.upload, name="upload"),
    path("uploads/remove", connections.remove_upload, name="remove_upload"),
    path("sql", sql.sql, name="sql"),
    path("sql/queries", sql.run, name="run_sql"),
    path("sql/queries/<id>/cancel", sql.cancel, name="cancel_sql"),
    path("sql/queries/<id>/file", sql.download, name="download_sql"),
    path("search", search.search, name="search"),
    path("guide/hide", settings.hide_guide, name="hide_guide"),
    path("settings", settings.settings, name="settings"),
    path("settings/children", settings.add_child, name="add_child"),
    path("settings/delete", settings.delete, name="delete_workspace"),
    path("settings/budget", settings.budget, name="budget"),
    path("settings/workers", settings.workers, name="workers"),
    path("settings/members", team.team, name="members"),
    path("settings/members/role", team.set_role, name="set_role"),
    path("settings/members/remove", team.remove_member, name="remove_member"),
    path("settings/invitations", team.invite, name="invite"),
    path("settings/invitations/revoke", team.uninvite, name="uninvite"),
    path("settings/tokens", team.tokens, name="tokens"),
    path("settings/tokens/new", team.create_token, name="create_token"),
    path("settings/tokens/<int:id>/revoke", team.revoke_token, name="revoke_token"),
    path("settings/audit", team.audit, name="audit"),
    path("settings/account", team.account, name="account"),
    path("settings/account/profile", team.change_profile, name="change_profile"),
    path("settings/account/password", team.change_password, name="change_password"),
]
