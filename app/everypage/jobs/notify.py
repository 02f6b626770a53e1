"""Tells Redis that SQL has changed. Only a short cut: each shard's writer also looks by itself."""

from everypage.crawl.services import Services
from everypage.frontier import outbox, runs
from everypage.store.jobs import job_by_id


def notify(services: Services, job_id: int) -> None:
    def tell_every_shard() -> None:
        stored = services.database.read(lambda sql: job_by_id(sql, job_id))
        for shard in services.shards:
            if stored:
                runs.update_run(shard, stored, services.settings)
            outbox.nudge(shard)

    services.if_redis_is_up(tell_every_shard)
