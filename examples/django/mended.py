
# stack.sh appends this file to catalogue/settings.py.

# The cache is filled from the primary, so it cannot be given a row that has been replaced.
FILL_FROM = "default"

# The site-wide cache comes after the session middleware has added "Vary: Cookie". cache_page comes before.
PER_VIEW_CACHE = False
MIDDLEWARE = [
    "django.middleware.cache.UpdateCacheMiddleware",
    *MIDDLEWARE,
    "django.middleware.cache.FetchFromCacheMiddleware",
]

# What cannot be made again does not share a database with the cache.
CACHES["sessions"]["LOCATION"] = QUEUE_URL = f"{VALKEY}/1"
