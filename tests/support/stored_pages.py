"""A job's rows made by the real reader and store, with no process and no request."""

from datetime import datetime, timedelta

from everypage.crawl.reading import read_page
from everypage.jobs.job_file import build_job
from everypage.jobs.ledgers import in_ledger
from everypage.jobs.submit import submit
from everypage.model.entry import Entry, Run
from everypage.model.event import Result
from everypage.model.exchange import Response
from everypage.model.reason import Reason, Status
from everypage.parse.extract import Extractor
from everypage.report.export import Export, exported
from everypage.store import jobs
from everypage.store.exports import Filter
from everypage.store.results import Fetched, close_rows

ORIGIN = "http://shop.test"
NOON = datetime(2024, 3, 5, 12)


class StoredPages:
    def __init__(self, services, name="shop", **options):
        self.services, self.database, self.name = services, services.database, name
        self.submit(**options)

    @property
    def stored(self):
        return self.database.read(lambda sql: jobs.job_by_name(sql, self.name))

    def submit(self, **options):
        request = build_job({"name": self.name, "seeds": [f"{ORIGIN}/"], **options})
        submit(self.services, request, named=True, on_bad_line=print)

    def change(self, work):
        return in_ledger(self.database, self.stored.run.job_id, work)

    def fetch(self, pages, *, minute=0, meta=None):
        """`pages` is by path: a body, or the status of a failure."""
        job, at = self.stored.job, NOON + timedelta(minutes=minute)
        extractor, fetched = Extractor(job), []
        for path, body in pages.items():
            entry = Entry(ORIGIN + path, meta=meta)
            if isinstance(body, int):
                result = Result(entry, Status.FAILED, Reason.HTTP_ERROR, http_status=body)
            else:
                response = Response(200, {"content-type": "text/html"}, body=body.encode())
                result = read_page(job, extractor, entry, response).result
            fetched.append(Fetched(result, at))
        self.change(lambda ledger: close_rows(ledger, fetched))

    def finish(self):
        self.change(lambda led: jobs.update_pass(led.connection, led.run, finished_at=NOON))

    def next_pass(self):
        def start(ledger):
            run = Run(ledger.run.job_id, ledger.run.pass_number + 1)
            jobs.update_pass(ledger.connection, ledger.run, finished_at=NOON)
            jobs.start_pass(ledger.connection, run, revision=ledger.stored.revision, seeding=False)

        self.change(start)

    def stream(self, kind="pages", wanted=None, **options):
        return exported(self.database, self.stored, Export(kind, Filter(**wanted or {}), **options))

    def export(self, *arguments, **options):
        return list(self.stream(*arguments, **options))


def paths(records):
    return [record["url"].removeprefix(ORIGIN) for record in records]
