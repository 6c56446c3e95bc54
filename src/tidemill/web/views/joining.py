"""The pages behind an invitation, and behind a link that sets a new password."""

from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from tidemill.actions import invitations, passwords
from tidemill.core.errors import BadInput
from tidemill.store.models import User

form = require_http_methods(["GET", "HEAD", "POST"])


@form
def invitation(request: HttpRequest, token: str) -> HttpResponse:
    invited = invitations.find_invitation(token)
    user = request.user if isinstance(request.user, User) and request.user.email == invited.email else None
    if user is None and invitations.has_account(invited):
        return redirect_to_login(request.path)
    name, error = request.POST.get("name", ""), None
    if request.method == "POST":
        try:
            auth.login(request, invitations.accept_invitation(token, user, request.POST.get("password", ""), name))
            return redirect("pipeline", invited.workspace.name)
        except BadInput as mistake:
            error = str(mistake)
    return render(request, "account/invitation.html", {"invited": invited, "known": user, "name": name, "error": error})


@form
def forgotten(request: HttpRequest) -> HttpResponse:
    if asked := request.method == "POST":
        passwords.request_reset(request.POST.get("email", ""), request.META["REMOTE_ADDR"])
    return render(request, "account/forgotten.html", {"asked": asked})


@form
def reset(request: HttpRequest, token: str) -> HttpResponse:
    user, error = passwords.find_reset(token), None
    if request.method == "POST":
        try:
            auth.login(request, passwords.reset_password(token, request.POST.get("password", "")))
            return redirect("home")
        except BadInput as mistake:
            error = str(mistake)
    return render(request, "account/reset.html", {"email": user.email, "error": error})
