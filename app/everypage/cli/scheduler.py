"""`scheduler`."""

import logging
import threading
from contextlib import suppress

import click

from everypage.audit.scheduler import scheduling
from everypage.cli.shared import log_format_option, with_services
from everypage.crawl.services import Services
from everypage.local.crawling import as_a_role
from everypage.report.logs import configure_logging

log = logging.getLogger("everypage")


@click.command("scheduler")
@log_format_option
@with_services
def scheduler_role(services: Services) -> None:
    """Run the periodic checks. Further schedulers, and Celery beat, take turns with it."""
    configure_logging(services.settings)
    with suppress(KeyboardInterrupt), as_a_role(services):
        services.check_redis()
        with scheduling(services):
            log.info("The scheduler is ready")
            threading.Event().wait()
