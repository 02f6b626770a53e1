"""`status`."""

import click

from everypage.cli.output import show, show_json
from everypage.cli.shared import chosen_job, job_option, json_option, open_services, with_settings
from everypage.crawl.services import Services
from everypage.model.settings import Settings
from everypage.model.stored import StoredJob
from everypage.report.outlook import ClusterSample, job_outlook, sample_cluster
from everypage.report.problems import problems_json
from everypage.report.status import job_status
from everypage.report.summary import count_line, findings
from everypage.report.workers import process_line, process_records
from everypage.store.jobs import all_jobs


@click.command("status")
@json_option
@job_option
@with_settings
def status_command(settings: Settings, job_name: str | None, as_json: bool) -> None:
    """Show how far a job has come, and what limits it. Without --job, list every job."""
    with open_services(settings, create=False) as services:
        cluster = sample_cluster(services)
        workers = process_records(cluster.nodes if cluster else [])
        every_job = [] if job_name or as_json else services.database.read(all_jobs)
        if len(every_job) > 1:
            for stored in every_job:
                _show_job(services, stored, cluster, in_full=False)
        elif as_json:
            status = job_status(services, chosen_job(services, job_name).run.job_id)
            outlook = job_outlook(services, status.stored, cluster)
            problems = problems_json(services.database, status.stored.run, status.counters)
            more = {"processes": workers, "problems": problems}
            return show_json(status.as_json() | outlook.as_json() | more)
        else:
            _show_job(services, chosen_job(services, job_name), cluster, in_full=True)
    return show("Processes:", *map(process_line, workers)) if workers else None


def _show_job(
    services: Services, stored: StoredJob, cluster: ClusterSample | None, *, in_full: bool
) -> None:
    status = job_status(services, stored.run.job_id)
    show(f"Job {stored.name} is {status.stored.state}: {count_line(status)}.")
    if status.stored.state != "finished":
        outlook = job_outlook(services, status.stored, cluster)
        pace = f"{outlook.pace()}. " if outlook.pages_per_second else ""
        show(f"  {pace}{outlook.limit.sentence}")
    if in_full:
        show(*findings(services, status))
