"""Running a job to its end on the local stack, for `crawl` and the commands like it."""

import time

import click

from everypage.audit.report import audit_lines
from everypage.audit.verify import verify
from everypage.cli.output import say, show, show_json
from everypage.cli.progress import Progress
from everypage.cli.shared import Command, job_flag, log_format_option
from everypage.export.export import Export, Kind, exported
from everypage.export.formats import Writer
from everypage.export.queries import has_items
from everypage.ledger.jobs import unfinished_jobs
from everypage.ledger.reports import latest_report
from everypage.local.crawling import (
    DEFAULT_THREADS,
    WorkerConfig,
    await_sinks,
    follow_to_end,
    running_stack,
)
from everypage.local.stack import Stack
from everypage.local.writing import writing
from everypage.model.job import StoredJob
from everypage.monitor.status import JobStatus, job_status, sinks_of
from everypage.monitor.summary import count_line, findings, pages_got
from everypage.services import TRANSIENT_ERRORS, Services, describe_outage
from everypage.terminal import counted, spoken_duration

_WEBHOOK_SECONDS = 8

threads_option = click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    metavar="N",
    default=DEFAULT_THREADS,
    help=f"Requests in flight in each worker.  [default: {DEFAULT_THREADS}]",
)
batch_option = click.option(
    "--batch",
    type=click.IntRange(1),
    metavar="N",
    help="URLs in each Celery message.  [default: 1]",
)
output_option = click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write .jsonl, .csv, .parquet or .warc, Markdown into DIR/, or to kafka://HOST:PORT/TOPIC.",
)


def worker_options(command: Command) -> Command:
    workers_option = click.option(
        "--workers",
        type=click.IntRange(0, 256),
        metavar="N",
        default=1,
        help="Worker processes.  [default: 1]",
    )
    return workers_option(threads_option(batch_option(log_format_option(command))))


def run_to_end(services: Services, stored: StoredJob, config: WorkerConfig) -> JobStatus:
    job_id = stored.run.job_id
    others = [
        other.name
        for other in services.database.read(unfinished_jobs)
        if other.run != stored.run and other.open_urls and other.control == "running"
    ]
    if others:
        say(f"These unfinished jobs run too, unless you pause them: {', '.join(others)}")
    started_at = time.monotonic()
    # With more workers the writer needs a core of its own, and sinks have a log to keep.
    own_writer = writing(services) if config.workers == 1 and not stored.job.sinks else None
    try:
        with (
            running_stack(services, config, own_writer=own_writer) as stack,
            Progress(services) as progress,
        ):
            status = follow_to_end(services, stack, job_id, progress.on_status, progress.on_trouble)
            await_sinks(services, stack, status.stored)
            _audit(services, stack, stored, progress)
            await_webhook(services, status.stored)
    except KeyboardInterrupt:
        status = job_status(services, job_id)
        say(f"Stopped at {count_line(status)}. Run the same command to resume.")
        if pages_got(status):
            say(f"To get the pages so far: {_export(services, stored)} -o pages.jsonl")
        raise
    say(f"The crawl took {spoken_duration(time.monotonic() - started_at)}.")
    return status


def _export(services: Services, stored: StoredJob) -> str:
    return f"everypage export{job_flag(services, stored)}"


def await_webhook(services: Services, stored: StoredJob) -> None:
    """A few tries before the command exits. What is still owed stays stored for a later one."""
    if not stored.job.webhook:
        return
    from everypage.scheduler.webhooks import deliver_webhook, has_undelivered

    give_up_at = time.monotonic() + _WEBHOOK_SECONDS
    while time.monotonic() < give_up_at:
        deliver_webhook(services, stored)
        if not has_undelivered(services, stored):
            return
        time.sleep(0.25)
    say("The webhook has not been told yet. It is tried again whenever the stack runs.")


def _audit(services: Services, stack: Stack, stored: StoredJob, progress: Progress) -> None:
    """Waits through an outage, as the crawl did."""
    while True:
        try:
            verify(services, stored)
            return
        except TRANSIENT_ERRORS as error:
            progress.on_trouble(describe_outage(services.settings, error))
            stack.check()
            time.sleep(0.5)


def conclude(
    services: Services,
    status: JobStatus,
    writer: Writer | None,
    as_json: bool,
    kind: Kind = "pages",
) -> None:
    """Print the summary and latest audit, export, and exit with the status that they deserve."""
    stored = status.stored
    to_standard_output = writer is not None and writer.destination is None
    tell = say if as_json or to_standard_output else show
    tell(f"Job {stored.name} is {stored.state}: {count_line(status)}.")
    tell(*findings(services, status))
    lags = sinks_of(services, stored)
    tell(*(line for lag in lags for line in lag.lines()))
    audit = services.database.read(lambda sql: latest_report(sql, stored.run.job_id))
    if audit:
        tell(*audit_lines(audit.report))
    if writer:
        from everypage.export.folder import Omissions

        records = exported(services.database, stored, Export(kind, bodies=writer.needs_body))
        omitted = Omissions(writer)
        written = writer.write(omitted.watch(records))
        say(f"Wrote {counted(written, 'record')} to {writer.destination or 'standard output'}.")
        say(*omitted.lines())
    elif pages_got(status):
        say(f"To get the pages: {_export(services, stored)} -o pages.jsonl")
    may_list = kind == "pages" and bool(stored.job.extract or stored.job.hook)
    if may_list and services.database.read(lambda sql: has_items(sql, stored.run)):
        say(f"To get the extracted items: {_export(services, stored)} --items -o items.csv")
    if as_json and not to_standard_output:
        show_json(
            status.as_json()
            | {"audit": audit and audit.report, "sinks": [lag.as_json() for lag in lags]}
        )
    if not (audit and audit.ok and pages_got(status)):
        raise SystemExit(1)
