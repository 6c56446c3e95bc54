"""Signing in and out."""

from django.contrib import auth
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from tidemill.actions import passwords, people
from tidemill.core.errors import BadInput
from tidemill.web.frame import tree_of
from tidemill.web.visit import actor_of, local_address


@login_required
def home(request: HttpRequest) -> HttpResponse:
    tops = [workspace for workspace, depth in tree_of(actor_of(request).workspaces()) if not depth]
    if not tops:
        return render(request, "account/nowhere.html")
    return redirect("pipeline", max(tops, key=lambda workspace: workspace.from_files).name)


@require_http_methods(["GET", "HEAD", "POST"])
def sign_in(request: HttpRequest) -> HttpResponse:
    email, error = request.POST.get("email", ""), None
    if request.method == "POST":
        try:
            user = passwords.sign_in(email, request.POST.get("password", ""), request.META["REMOTE_ADDR"])
        except passwords.Throttled as refusal:
            return render(request, "account/sign_in.html", {"email": email, "error": refusal, "new": False}, status=429)
        if user:
            auth.login(request, user)
            return redirect(local_address(request.GET.get("next")) or "home")
        error = "That email address and password do not match."
    return render(request, "account/sign_in.html", {"email": email, "error": error, "new": people.needs_owner()})


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign_in")


@require_http_methods(["GET", "POST"])
def link(request: HttpRequest, token: str) -> HttpResponse:
    if people.find_link(token).user:
        auth.login(request, people.use_link(token))
        return redirect("home")
    name, email, password = (request.POST.get(field, "") for field in ("name", "email", "password"))
    error = None
    if request.method == "POST":
        try:
            auth.login(request, people.make_first_owner(token, email, password, name))
            return redirect("home")
        except BadInput as mistake:
            error = str(mistake)
    return render(request, "account/first_owner.html", {"name": name, "email": email, "error": error})
