"""`verify`, and the audit that ends `crawl`, as a user meets them."""

import json

from everypage.local.crawling import with_redis
from everypage.model.url import fingerprint
from tests.support.project import FAST
from tests.support.scene import Scene


def test_damage_to_a_stopped_stack_fails_verify_and_crawl_until_it_is_repaired(project, site):
    site.tree(15)
    crawl = ("crawl", site.url(), *FAST, "--max-depth", 1)
    audit = project.json(*crawl)["audit"]
    assert (audit["ok"], audit["urls"], audit["cut_short_by"]) == (True, 11, ["max_depth"])

    services, deleted, changed = project.services, site.url("/page/3"), site.url("/page/4")
    delete = f"DELETE FROM everypage_urls WHERE url = '{deleted}'"
    services.database.write(lambda sql: sql.exec_driver_sql(delete))
    with with_redis(services):
        services.redis.hset("everypage:{0}:run:1.1:status", fingerprint(changed), "failed")

    report = project.json("verify", status=1)
    assert (report["ok"], report["urls"]) == (False, 10)
    assert {(problem["kind"], problem["url"]) for problem in report["problems"]} == {
        ("missing_row", deleted),
        ("status_mismatch", changed),
        ("totals_mismatch", None),
    }
    assert f"missing_row: {deleted}" in project.run(*crawl, status=1).stdout

    repaired = project.run("verify", "--repair").stdout
    assert "Repaired 3 problems" in repaired
    assert "1 URL still to fetch. No worker is running" in repaired
    assert "--max-depth cut the crawl short" in repaired
    assert json.loads(project.run("verify", "--deep", "--json").stdout)["notes"] == []
    site.clear_log()
    assert "Audit passed: nothing lost, nothing doubled. Checked 11" in project.run(*crawl).stdout
    assert [visit.path for visit in site.visits] == ["/page/3"]


def test_an_unreachable_redis_is_an_error_and_no_pass(project, redis_server):
    Scene(project.configure(redis_url=redis_server.url).services)
    redis_server.kill()
    done = project.run("verify", status=1)
    assert done.stdout == ""
    assert f"Error: Redis at {redis_server.url} failed" in done.stderr
