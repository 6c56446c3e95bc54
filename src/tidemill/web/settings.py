"""What the pages need of Django. It is read before Django is set up, so it imports nothing of ours."""

from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "tidemill.web.middleware.Guard",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.jinja2.Jinja2",
        "DIRS": [Path(__file__).with_name("templates")],
        "OPTIONS": {"environment": "tidemill.web.templating.environment"},
    }
]
LOGIN_URL = "sign_in"
CSRF_COOKIE_HTTPONLY = True

# Served from where they are installed, so there is nothing to collect.
STATIC_URL = "/static/"
STATICFILES_DIRS = [str(files(package) / "static") for package in ("tidemill.web", "django_htmx")]
# Found without importing it, since only its files are used.
STATICFILES_DIRS += [str(distribution("django-ace").locate_file("django_ace/static"))]
STATICFILES_FINDERS = ["django.contrib.staticfiles.finders.FileSystemFinder"]
WHITENOISE_USE_FINDERS = True
