"""The series that belong to no one job."""

import time
from collections import defaultdict

from everypage.crawl.services import Services
from everypage.frontier.outbox import oldest_event_ms
from everypage.frontier.shard import Shard
from everypage.model.proxy_pool import ProxyState
from everypage.report.metrics.series import Series
from everypage.report.outlook import ClusterSample
from everypage.report.proxies import PoolProxy, proxy_records
from everypage.store.proxy_pools import pool_names

_ROLES = ("worker", "writer", "scheduler")
_MAX_POOLS = 50


def add_cluster(series: Series, services: Services, cluster: ClusterSample) -> None:
    for role in _ROLES:
        alive = [node.alive for node in cluster.nodes if node.details.role == role]
        series.add("processes", alive.count(True), role=role, state="alive")
        series.add("processes", alive.count(False), role=role, state="dead")
    series.add("worker_threads", sum(node.details.threads for node in cluster.nodes if node.alive))
    series.add("leases", sum(state.leases for state in cluster.shards))
    series.add("outbox_events", sum(state.sequence - state.written for state in cluster.shards))
    series.add("outbox_bytes", sum(state.outbox_bytes for state in cluster.shards))
    now_ms = cluster.shards[0].now_ms
    oldest_ms = min(now_ms, *(oldest_event_ms(shard) or now_ms for shard in services.shards))
    series.add("outbox_lag_seconds", (now_ms - oldest_ms) / 1000)
    memories = (shard.memory() for shard in services.shards)
    fullest = max(memories, key=lambda memory: (memory.share, memory.used_bytes))
    series.add("redis_memory_bytes", fullest.used_bytes)
    series.add("redis_memory_limit_bytes", fullest.limit_bytes)
    series.add("redis_latency_seconds", max(map(_round_trip_seconds, services.shards)))


def add_proxies(series: Series, services: Services) -> None:
    for pool in services.database.read(pool_names)[:_MAX_POOLS]:
        by_state: dict[str, list[PoolProxy]] = defaultdict(list)
        for record in (records := proxy_records(services, pool)):
            by_state[record.state].append(record)
        for state in ProxyState:
            series.add("proxies", len(by_state[state]), pool=pool, state=state.value)
        good, bad = sum(each.successes for each in records), sum(each.failures for each in records)
        series.add("proxy_requests", good, pool=pool, outcome="good")
        series.add("proxy_requests", bad, pool=pool, outcome="failed")
        if good + bad:
            series.add("proxy_success_ratio", good / (good + bad), pool=pool)


def _round_trip_seconds(shard: Shard) -> float:
    started_at = time.perf_counter()
    shard.client.ping(**shard.on_own_node())
    return time.perf_counter() - started_at
