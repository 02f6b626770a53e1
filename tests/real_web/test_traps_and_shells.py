from hashlib import md5

from everypage.local.site import Reply, html_page
from tests.support.project import FAST


def number_in(visit):
    return int(visit.path.rpartition("=")[2])


def test_traps_are_cut_and_named_while_real_families_are_whole(project, site):
    def month(visit):
        year, number = map(int, visit.path.rpartition("=")[2].split("-"))
        following = f"?month={year + number // 12}-{number % 12 + 1:02}"
        return Reply(body=html_page("Events", [following], "No events"))

    def archive(visit):
        page = number_in(visit)
        story = md5(str(page).encode()).hexdigest()
        return Reply(body=html_page("Archive", [f"?page={min(page + 1, 60)}"], story))

    site.page("/", ["/events?month=2026-01", "/maze/", "/archive?page=1"])
    site.route("/events", month)
    site.route("/archive", archive)
    site.fallback = Reply(body=html_page("Maze", ["left/", "right/"], "Keep going"))
    arguments = ("crawl", site.url(), *FAST, "--trap-budget", 10)

    done = project.run(*arguments)

    pages = project.pages()
    rules = {page["detail"].split(":")[0] for page in pages.values() if page["reason"] == "trap"}
    assert rules == {"calendar", "repeating_segments"}
    assert "--allow-trap" in done.stdout
    assert pages[site.url("/archive?page=60")]["status"] == "success"
    assert len(site.visits) < 200

    project.run(*arguments, "--allow-trap", "calendar", "--exclude", "=2030", timeout=40)

    assert site.hits("/events?month=2029-12") == site.hits("/events?month=2026-01") == 1


def test_a_site_that_is_all_script_is_said_to_need_javascript(project, site):
    site.route("/", Reply(body='<div id="app"></div><script src="/app.js"></script>'))

    assert "needs JavaScript" in project.run("crawl", site.url(), *FAST).stdout
