"""What the state database needs of Django."""

INSTALLED_APPS: list[str] = []
