"""What the state database needs of Django. `store.database` adds what depends on the project."""

INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "django.contrib.sessions", "tidemill.store"]
# Only the code of these two is used; roles are our own.
MIGRATION_MODULES = {"contenttypes": None, "auth": None}
AUTH_USER_MODEL = "store.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 8}},
]
TIME_ZONE = "UTC"
USE_I18N = False
LOGGING_CONFIG = None
# For Django's own tools. `open_state` puts the project's in its place.
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
