"""everypage as Celery tasks: `fetch.delay(url)`. Importing this connects to nothing."""

from everypage_tasks import checks  # noqa: F401  (registers its tasks)
from everypage_tasks.celery_app import app
from everypage_tasks.errors import FetchFailed
from everypage_tasks.fetching import fetch

__all__ = ["FetchFailed", "app", "fetch"]
