from pathlib import Path

# stack.sh copies this package beside the stack's data.
PASSWORD = (Path(__file__).parent.parent / "password").read_text().strip()

SECRET_KEY = PASSWORD
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "catalogue.urls"
STATIC_URL = "/static/"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_L10N = USE_THOUSAND_SEPARATOR = USE_TZ = True

INSTALLED_APPS = [
    "catalogue",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "django.template.context_processors.request",
            ]
        },
    }
]


def postgres(port):
    return {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": "127.0.0.1",
        "PORT": port,
        "NAME": "app",
        "USER": "app",
        "PASSWORD": PASSWORD,
        "CONN_MAX_AGE": None,
    }


DATABASES = {"default": postgres(28202), "replica": postgres(28203)}

VALKEY = "redis://127.0.0.1:28201"
CACHES = {
    name: {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": f"{VALKEY}/0", "TIMEOUT": 600}
    for name in ("default", "sessions")
}
SESSION_ENGINE = "django.contrib.sessions.backends.cache"
SESSION_CACHE_ALIAS = "sessions"

# The shop's own settings.
QUEUE_URL = f"{VALKEY}/0"
FILL_FROM = "replica"
PER_VIEW_CACHE = True
