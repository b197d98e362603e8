from decimal import Decimal

from django.conf import settings
from django.contrib.auth.models import User
from redis import Redis
from rq import Queue

from .models import Bicycle


def database():
    Bicycle.objects.bulk_create(
        Bicycle(
            name=f"Randonneur № {n}",
            notes=f'Rack & mudguards, 28" wheels, <{9 + n % 5} kg.',
            frame="sac"[n % 3],
            in_stock=n % 2 == 1,
            price=Decimal("2149.95") + 11 * n,
        )
        for n in range(1, 201)
    )
    User.objects.create_superuser("manager", password=settings.PASSWORD)
    # Customers use the admin's login page, which is only for staff.
    for name in ("first", "second"):
        User.objects.create_user(name, f"{name}@customers.example", settings.PASSWORD, is_staff=True)


def queue():
    """Leaves jobs waiting. No worker takes them, so any that go missing were lost."""
    invoices = Queue("invoices", connection=Redis.from_url(settings.QUEUE_URL))
    for order in range(12):
        invoices.enqueue("billing.send_invoice", order)
