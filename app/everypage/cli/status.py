"""`status`."""

import click

from everypage.cli.output import show, show_json
from everypage.cli.shared import json_option, with_job
from everypage.crawl.services import Services
from everypage.model.stored import StoredJob
from everypage.report.status import job_status
from everypage.report.summary import count_line, findings


@click.command("status")
@json_option
@with_job
def status_command(services: Services, stored: StoredJob, as_json: bool) -> None:
    """Show how far a job has come."""
    status = job_status(services, stored.run.job_id)
    if as_json:
        return show_json(status.as_json())
    show(f"Job {stored.name} is {status.stored.state}: {count_line(status)}.")
    return show(*findings(services, status))
