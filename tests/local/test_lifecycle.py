"""Starting, sharing, stopping and resuming the embedded stack, as a user does."""

import signal

import psutil

from everypage.ledger.shards import read_position
from everypage.local.site import Site
from everypage.local.stack import running_pids
from tests.support.holding import HeldPage
from tests.support.project import FAST
from tests.support.waiting import wait_until


def epoch(project):
    return project.services.database.read(lambda sql: read_position(sql, 0)).epoch


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ctrl_c_stops_cleanly_and_the_same_command_resumes_without_a_rebuild(project, site):
    paths = site.tree(150, delay=0.02)
    crawl = project.start("crawl", site.url(), "--delay", 0.2, "--host-concurrency", 8)
    wait_until(lambda: len(site.visits) > 5, 90)
    stack = crawl.children(recursive=True)
    crawl.send_signal(signal.SIGINT)

    said = project.finish(crawl, status=130)
    assert "Run the same command to resume.\nTo get the pages so far: everypage export -o" in said
    wait_until(lambda: all(map(is_gone, stack)))
    counts = project.json("status")["counts"]
    assert counts["waiting"] > 0
    assert counts["success"] == len(site.visits) - 1, "all that was fetched is in SQL"

    first_epoch = epoch(project)
    assert "resuming" in project.run("crawl", site.url(), *FAST).stderr
    assert epoch(project) == first_epoch
    assert sorted(visit.path for visit in site.visits) == sorted(["/robots.txt", *paths])


def test_no_process_outlives_a_killed_supervisor(project, site):
    held = HeldPage(site, "/")
    crawl = project.start("crawl", site.url(), *FAST, "--workers", 2)
    held.wait_for_request()
    stack = crawl.children(recursive=True)
    assert {project.pid(role) for role in ("redis", "writer", "worker-2")} <= {p.pid for p in stack}
    if psutil.LINUX:  # these two are forks of the command, and worker-2 a new interpreter
        assert sorted(p.name() for p in stack if p.cmdline() == crawl.cmdline()) == [
            "worker",
            "writer",
        ]

    crawl.kill()

    wait_until(lambda: all(map(is_gone, stack)), 60)
    assert not running_pids(project.settings)
    held.release()


def test_a_crawl_with_one_worker_is_its_own_writer_and_resumes_after_a_kill(project, site):
    paths = site.tree(40)
    held = HeldPage(site, paths[-1])
    crawl = project.start("crawl", site.url(), *FAST, "--timeout", 200)
    wait_until(lambda: site.visits and project.json("status")["counts"]["success"] == 39, 90)
    assert {"worker-1", "writer"} & set(running_pids(project.settings)) == {"worker-1"}
    stack = crawl.children(recursive=True)

    crawl.kill()
    held.release()
    wait_until(lambda: all(map(is_gone, stack)), 60)

    assert "Audit passed" in project.run("crawl", site.url(), *FAST).stdout
    assert sorted(project.pages()) == sorted(map(site.url, paths))
    assert [site.hits(path) for path in paths[:-1]] == [1] * 39


def test_two_commands_share_one_stack_and_the_last_to_leave_stops_it(project, site):
    with Site() as other:
        first_page, second_page = HeldPage(site, "/"), HeldPage(other, "/", ["/next"])
        other.page("/next")
        patient = (*FAST, "--timeout", 200)
        first = project.start("crawl", site.url(), *patient, "--job", "first")
        first_page.wait_for_request()
        pids = running_pids(project.settings)
        second = project.start("crawl", other.url(), *patient, "--job", "second")
        second_page.wait_for_request()
        assert running_pids(project.settings) == pids

        first_page.release()
        wait_until(lambda: project.json("status", "--job", "first")["state"] == "finished", 60)
        second_page.release()
        project.finish(first)
        project.finish(second)
    assert project.json("status", "--job", "second")["counts"]["success"] == 2
    assert [other.hits("/"), other.hits("/next")] == [1, 1]
    wait_until(lambda: not running_pids(project.settings))


def test_up_runs_what_is_submitted_before_and_after_it_starts(project, site):
    early, late = site.tree(5, root="/early/"), site.tree(5, root="/late/")
    submitted = project.run("submit", site.url("/early/"), *FAST, "--job", "early")
    assert submitted.stdout == "early\n"
    assert "everypage up" in submitted.stderr
    assert not site.visits

    up = project.start("up")
    wait_until(lambda: all(map(site.hits, early)), 90)
    project.run("submit", site.url("/late/"), *FAST, "--job", "late")
    wait_until(lambda: all(map(site.hits, late)), 90)
    wait_until(lambda: project.json("status", "--job", "late")["state"] == "finished", 60)
    up.terminate()

    project.finish(up)
    assert len(site.visits) == 11
    wait_until(lambda: not running_pids(project.settings))
