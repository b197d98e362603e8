from django.conf import settings
from django.contrib import admin
from django.http import Http404
from django.shortcuts import render
from django.urls import path
from django.views.decorators.cache import cache_page, never_cache

from .models import Bicycle

admin.site.register(Bicycle)


def page(request, pk):
    try:
        return render(request, "bicycle.html", {"bicycle": Bicycle.cached(pk)})
    except Bicycle.DoesNotExist:
        raise Http404


urlpatterns = [
    path("admin/", admin.site.urls),
    # The same page twice: rendered each time from a cached row, and cached whole.
    path("bicycles/<int:pk>/", never_cache(page)),
    path("offers/<int:pk>/", cache_page(600)(page) if settings.PER_VIEW_CACHE else page),
]
