"""One run: start or resume everything, strike as the plan says, wait for the end, and judge."""

import json
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass

from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.flight import excused
from benchmarks.chaos.flows import Flows
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.judge import Verdict, judge, memory_by_fifth, memory_growth
from benchmarks.chaos.plan import Fault, plan_faults
from benchmarks.chaos.relay import Relay
from benchmarks.chaos.rendered import JOB, RenderedJob
from benchmarks.chaos.web import DELAY_SECONDS, HOST_CONCURRENCY, Web
from everypage.ledger.jobs import all_jobs
from everypage.services import TRANSIENT_ERRORS
from tests.support.project import Project
from tests.support.servers import RedisServer, free_port

_STUCK_SECONDS = 300
_SAMPLE_SECONDS = 2
_COMMAND_SECONDS = 1800  # to export or verify a million pages
_MOST_FLOW_PAGES = 1000  # each tenth invoice costs a login, which reads a link to every one
_FLAT_FROM_PAGES = 100_000  # a shorter run ends before the caches are full


@dataclass(frozen=True)
class Options:
    pages: int = 20_000
    hosts: int = 20
    workers: int = 10
    threads: int = 8
    faults: int = 50
    browser_kills: int = 6
    batch: int = 1
    seed: int = 1
    outage_seconds: float = 30
    lease_seconds: float = 10
    max_waiting_urls: int = 10_000_000


@dataclass
class Outcome:
    verdict: Verdict
    finished: bool  # by itself
    verified: bool
    struck: dict
    exits: list  # the last words of processes that ended by themselves
    seconds: float
    resumed: int
    memory: dict  # by role: the peak bytes in each fifth of the pages

    @property
    def ok(self):
        return self.verdict.ok and self.finished and self.verified


def run(options, directory, sql, tell=lambda _: None):
    """A `directory` that holds a stopped run resumes it, given the same data in `sql`."""
    with ExitStack() as stack:
        journal = stack.enter_context(Journal(directory / "journal.jsonl"))
        begun = next(journal.read("start"), None)
        asked, ports, url = begun or (asdict(options), _free_ports(), _new_database(sql))
        if asked != asdict(options):
            raise SystemExit(f"{directory} holds a run with other options: {asked}")
        web = stack.enter_context(Web(options.pages, options.hosts, options.seed, ports[0]))
        flow_pages = min(max(10, options.pages // options.hosts // 2), _MOST_FLOW_PAGES)
        flows = Flows(stack, flow_pages, ports[1:4])
        rendered = RenderedJob(stack, options.browser_kills, ports[4], journal)
        stack.callback(web.save_visits, journal, unanswered_too=True)
        redis = stack.enter_context(RedisServer())
        relay = stack.enter_context(Relay(redis.port))
        logs = directory / f"part-{len(list(directory.glob('part-*'))) + 1}"
        logs.mkdir()
        project = stack.enter_context(Project(logs))
        project.configure(
            redis_url=redis.url,
            broker_url=f"redis://127.0.0.1:{relay.port}/1",
            database_url=url.format(port=sql.port),
            batch=options.batch,
            lease_seconds=options.lease_seconds,
            max_waiting_urls=options.max_waiting_urls,
        )
        if begun:
            _resume(project, web, journal)
            rendered.resume(project)
        else:
            pace = ("--delay", DELAY_SECONDS, "--host-concurrency", HOST_CONCURRENCY)
            project.run("submit", *web.seeds, "--job", "chaos", *pace)
            flows.submit(project)
            rendered.submit(project, options.pages / options.hosts * DELAY_SECONDS)
            journal.add("start", asked, ports, url)
        cluster = Cluster(project, redis, sql, relay, journal, options)
        finished = _crawl(options, project, web, cluster, journal, tell)
        verdict = _judge(project, web, journal)
        verdict.wrong_items = flows.wrong_items(project)
        verdict.wrong_rendered = rendered.faults(project)
        verdict.orphans = [pid for (pid,) in journal.read("orphan")]
        memory = memory_by_fifth(journal.read("sample"), options.pages)
        if options.pages >= _FLAT_FROM_PAGES:
            verdict.memory_growth = memory_growth(memory)
        verified = True
        for job in ("chaos", *flows.sites, *[JOB] * bool(options.browser_kills)):
            audit = project.run("verify", "--job", job, status=None, timeout=_COMMAND_SECONDS)
            tell(audit.stdout + audit.stderr)
            verified &= audit.returncode == 0
        struck = Counter(kind for kind, *_ in journal.read("fault"))
        struck.update("kill_browser" for _ in journal.read("browser kill"))
        return Outcome(
            verdict,
            finished,
            verified,
            struck=struck,
            exits=[words for (words,) in journal.read("exit")],
            seconds=sum(seconds for _, _, seconds in journal.read("sample")),
            resumed=sum(1 for _ in journal.read("resume")),
            memory=memory,
        )


def _free_ports():
    return [free_port() for _ in range(5)]


def _new_database(sql):
    return sql.new_database().replace(f":{sql.port}/", ":{port}/")


def _resume(project, web, journal):
    """The stop was one more fault: what was requested and is not in SQL was in flight."""
    web.resume(journal)
    stored = {page["url"] for page in _export(project) if page["status"] == "success"}
    journal.add("in flight", list({web.urls[number] for number in web.requested} - stored))
    journal.add("resume", len(web.requested))


def _crawl(options, project, web, cluster, journal, tell):
    """Says whether the jobs ended by themselves."""
    struck = {Fault(*values) for values in journal.read("fault")}
    planned = [fault for fault in plan_faults(options.faults, options.seed) if fault not in struck]
    strikes, requested, due_at = [], 0, None
    moved_at = sampled_at = time.monotonic()
    with ThreadPoolExecutor(max(1, options.faults), "fault") as pool:
        while (now := time.monotonic()) < moved_at + _STUCK_SECONDS:
            cluster.supervise()
            web.save_visits(journal)
            if len(web.requested) > requested:
                requested, moved_at = len(web.requested), now
            if now >= sampled_at + _SAMPLE_SECONDS:
                journal.add("sample", requested, cluster.memory(), now - sampled_at)
                sampled_at = now
            if planned and requested >= planned[0].progress * options.pages:
                due_at = due_at or now + planned[0].wait_seconds
                if now >= due_at:
                    tell(f"{time.strftime('%X')} {requested:>9,} pages  {planned[0].kind}")
                    strikes.append(pool.submit(cluster.strike, planned.pop(0)))
                    due_at = None
            # A fault that could not be struck raises here.
            strikes = [strike for strike in strikes if not strike.done() or strike.result()]
            if not strikes and not planned and _has_finished(project.services):
                return True
            time.sleep(0.1 if planned else 0.5)
    return False


def _judge(project, web, journal):
    web.save_visits(journal, unanswered_too=True)
    web.load_visits(journal)
    frozen = defaultdict(list)
    for urls, frozen_at, thawed_at in journal.read("frozen"):
        for url in urls:
            frozen[url].append((frozen_at, thawed_at))
    try:
        return judge(web, _export(project), excused(journal), frozen)
    finally:
        for site in web.sites:
            site.clear_log()  # or they would be saved again


def _export(project):
    path = project.path / "pages.jsonl"
    project.run("export", "--job", "chaos", "-o", path, timeout=_COMMAND_SECONDS)
    with path.open() as lines:
        pages = [
            {key: page[key] for key in ("url", "status", "title")}
            for page in map(json.loads, lines)
        ]
    path.unlink()
    return pages


def _has_finished(services):
    try:
        return all(stored.finished_at for stored in services.database.read(all_jobs))
    except TRANSIENT_ERRORS:
        return False
