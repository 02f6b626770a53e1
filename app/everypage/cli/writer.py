"""`writer`, apart from the other roles so that its process loads no export or audit."""

import threading
from contextlib import suppress

import click

from everypage.cli.shared import log_format_option, with_settings
from everypage.local.crawling import as_a_role
from everypage.local.writing import writing
from everypage.logs import configure_logging
from everypage.settings import Settings


@click.command("writer")
@log_format_option
@with_settings
def writer_role(settings: Settings) -> None:
    """Move results from Redis into SQL, and seeds the other way. Further writers stand by."""
    configure_logging(settings)
    with suppress(KeyboardInterrupt), as_a_role(settings) as services, writing(services):
        threading.Event().wait()
