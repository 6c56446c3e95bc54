"""What the pages need of Django. It is read before Django is set up, so it imports nothing of ours."""

MIDDLEWARE = ["django.middleware.security.SecurityMiddleware", "django.middleware.common.CommonMiddleware"]
