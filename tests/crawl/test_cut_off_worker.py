from sqlalchemy.exc import OperationalError

from everypage.frontier.runs import run_state
from tests.support.inline_worker import inline_crawler
from tests.support.waiting import wait_until


def test_a_worker_that_cannot_read_sql_does_not_keep_others_from_the_job(
    tmp_path, redis_server, site, monkeypatch
):
    def cut_off(*_):
        raise OperationalError("SELECT", {}, OSError("no route to the database"))

    paths = site.tree(5)
    with inline_crawler(tmp_path, redis_server.url) as crawler:
        with monkeypatch.context() as patch:
            patch.setattr("everypage.crawl.context.job_by_id", cut_off)
            stored = crawler.submit("site", site.url())
            wait_until(lambda: crawler.outcomes)
            shard = crawler.services.shards[0]
            state = run_state(shard, stored.run)
            assert "no route to the database" in state.rest_reason
            assert state.rest_until_ms <= shard.state().now_ms + 1
        rows = crawler.finish(stored)
    assert {url: (row.status, row.attempts) for url, row in rows.items()} == {
        site.url(path): ("success", 1) for path in paths
    }
