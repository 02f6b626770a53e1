import json
from collections import Counter

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

import everypage
from everypage.links.step import anchors_in
from everypage.local.site import Reply, Site
from everypage.model.job import Job
from everypage.parse.document import read_document
from tests.support.members_site import PASSWORD, MembersSite
from tests.support.project import FAST
from tests.support.shop import page

COLUMNS = "from_url, to_url, text, rel, kind, status, http_status, final_url, redirects, reason"


def links(cli, *flags):
    return [json.loads(line) for line in cli("export", "--links", *flags).stdout.splitlines()]


def assert_the_view_agrees(project, records):
    query = text(f"SELECT {COLUMNS} FROM everypage_links")
    rows = project.services.database.read(lambda sql: sql.execute(query).all())
    assert Counter(map(tuple, rows)) == Counter(tuple(each.values()) for each in records)


def test_each_dead_link_is_listed_with_every_page_that_holds_it(project, site, cli, database_url):
    project.configure(database_url=database_url)
    with Site() as other:
        alive = other.page("/alive", ["/further"])
        dead, secret = other.url("/dead"), other.url("/secret")
        hop = other.route("/hop", Reply.redirect("/dead", 301))
        other.route("/robots.txt", Reply(body="User-agent: *\nDisallow: /secret"))
        shared = (
            f'<a href="{dead}" rel="nofollow"> Old\n friend </a><img src="/lost.png" alt="Logo">'
        )
        loads = '<script src="/app.js"></script><link rel="stylesheet" href="/lost.css">'
        page(site, "/", ["/a", "/out", alive, secret, other.url("/logout")], shared + loads)
        page(site, "/a", ["/missing"], shared + '<img src="/">')
        site.route("/out", Reply.redirect(hop))
        site.route("/app.js", Reply(body="1"))
        options = *FAST, "--allow-private", "127.0.0.0/8", "--exclude", "logout"
        project.run("crawl", site.url(), *options)

        plain = {each["to"]: each for each in links(cli)}
        assert not other.visits and not site.hits("/app.js")
        assert plain[alive]["status"] is plain[site.url("/out")]["status"] is None
        assert [each["to"] for each in links(cli, "--broken")] == [site.url("/missing")]
        assert "Not requested" in cli("export", "--links", "--broken").stderr
        with (
            project.services.database.engine.connect() as connection,
            pytest.raises(DBAPIError, match="everypage_links"),  # empty, it would mislead
        ):
            connection.execute(text("SELECT * FROM everypage_links"))
        cli("export", "--views")
        assert_the_view_agrees(project, links(cli))

        project.run("recrawl", "--check-links", "--max-pages", "4")  # its pages answer 304
        requested = Counter(visit.path for visit in other.visits)
        assert requested == {"/robots.txt": 1, "/alive": 1, "/hop": 1, "/dead": 1}
        assert (site.hits("/lost.png"), site.hits("/app.js"), site.hits("/")) == (1, 1, 2)

    home, a = site.url(), site.url("/a")
    broken = {(each["from"], each["to"]): each for each in links(cli, "--broken")}
    assert broken.keys() == {
        *((source, to) for source in (home, a) for to in (dead, site.url("/lost.png"))),
        *((home, site.url("/out")), (home, site.url("/lost.css")), (a, site.url("/missing"))),
    }
    said = [broken[a, dead][name] for name in ("text", "rel", "kind", "status", "http_status")]
    assert said == ["Old friend", "nofollow", "link", "failed", 404]
    out = broken[home, site.url("/out")]
    assert (out["final_url"], out["redirects"], out["http_status"]) == (dead, 2, 404)
    assert_the_view_agrees(project, links(cli))
    assert json.loads(cli("why", site.url("/lost.png"), "--json").stdout)["referrers"] == [home, a]
    pages = [json.loads(line) for line in cli("export").stdout.splitlines()]
    assert {each["url"] for each in pages if each["content_hash"]} == {home, a}
    assert cli("changes", "--json").stdout == ""


def test_wider_limits_make_a_page_of_a_url_that_was_only_checked(project, site):
    site.page("/", ["/a"])
    site.page("/a", ["/b"])
    site.page("/b")
    project.run("crawl", site.url(), *FAST, "--check-links", "--max-depth", "0")
    assert (site.hits("/a"), site.hits("/b")) == (1, 0)
    project.run("crawl", site.url(), *FAST)
    assert [each["reason"] for each in project.export()] == ["ok"] * 3


def test_anchors_name_each_url_once_by_its_first_text():
    html = b"""<base href="/shop/"><a href="p"><img src="p" srcset="a,1.png 1x,b.png, c.png 2x"></a>
    <a href="p#top">Buy\x00</a><a href="mailto:x@a.test">Mail</a><img src="data:,">
    <a href="q"><img alt="Cart" src="" data-src="lazy.png"></a>
    <link rel="preconnect" href="//cdn.test">"""
    headers = {"content-type": "text/html"}
    document = read_document("http://a.test/", html, headers, Job(name="a"), sitemap=False)
    found = {each.url.removeprefix("http://a.test/shop/"): each for each in anchors_in(document)}
    assert found.keys() == {"p", "a,1.png", "b.png", "c.png", "q", "lazy.png"}
    assert (found["p"].kind, found["p"].text[:3], found["q"].text) == ("link", "Buy", "Cart")


def test_a_view_that_was_asked_for_follows_later_passes(project, site, cli):
    site.page("/", ["/a"])
    project.run("crawl", site.url(), *FAST)
    cli("export", "--views")
    site.page("/", ["/b"])
    project.run("recrawl")
    assert [each["to"] for each in links(cli)] == [site.url("/b")]
    assert_the_view_agrees(project, links(cli))


def test_a_check_takes_no_secret_to_another_host_and_never_logs_in_for_it(site, tmp_path):
    with Site() as external, Site() as sibling:
        there = external.url().replace("127.0.0.1", "localhost")
        external.fallback = lambda _: Reply(401)
        closed = sibling.route("/closed", Reply(401))  # on the login's domain, and no seed's host
        site.route("/out", Reply.redirect(f"{there}redirected"))
        members = MembersSite(site, pages=0, links=[f"{there}linked", "/out", closed])
        secrets = {"headers": {"X-Key": "secret"}, "cookies": {"a": "secret"}, "auth": "me:pw"}
        options = {"delay": 0, "check_links": True, "allow_private": ["127.0.0.0/8", "::1"]}
        results = everypage.run(site.url(), dir=tmp_path, login=members.login, **secrets, **options)

    assert {visit.path for visit in external.visits} == {"/robots.txt", "/linked", "/redirected"}
    for visit in external.visits:
        assert visit.headers.keys().isdisjoint({"cookie", "authorization", "x-key", "referer"})
        assert "secret" not in str(visit) and PASSWORD not in str(visit)
    assert all(
        each.headers.keys().isdisjoint({"authorization", "x-key"}) for each in sibling.visits
    )
    assert members.posts == 1
    assert [each["http_status"] for each in results.links(broken=True)] == [401] * 3
