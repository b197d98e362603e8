from django.conf import settings
from django.core.cache import cache
from django.db import models, transaction


class Bicycle(models.Model):
    name = models.CharField(max_length=80)
    notes = models.TextField(blank=True)
    frame = models.CharField(max_length=1, choices=[("s", "Steel"), ("a", "Aluminium"), ("c", "Carbon")])
    in_stock = models.BooleanField()
    price = models.DecimalField(max_digits=9, decimal_places=2)

    @classmethod
    def cached(cls, pk):
        return cache.get_or_set(f"bicycle:{pk}", lambda: cls.objects.using(settings.FILL_FROM).get(pk=pk))

    def save(self, *args, **kwargs):
        super().save(*args, **kwargs)
        transaction.on_commit(lambda: cache.delete(f"bicycle:{self.pk}"))
