"""`export`."""

import click

from everypage.cli.output import say
from everypage.cli.running import output_option
from everypage.cli.shared import with_job
from everypage.crawl.services import Services
from everypage.model.stored import StoredJob
from everypage.report.export import exported_pages
from everypage.report.formats import writer_for
from everypage.report.terminal import counted


@click.command("export")
@output_option
@with_job
def export_command(services: Services, stored: StoredJob, output: str | None) -> None:
    """Write a job's pages, as JSON Lines on standard output unless -o names a file."""
    writer = writer_for(output)
    written = writer.write(exported_pages(services.database, stored))
    if writer.path:
        say(f"Wrote {counted(written, 'record')} to {writer.path}.")
