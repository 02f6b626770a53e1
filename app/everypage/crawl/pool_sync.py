"""Brings Redis's copy of a proxy pool up to date with SQL, which is the record."""

from everypage.crawl.services import Services
from everypage.frontier.proxies import ProxyPool
from everypage.store import proxy_pools


def sync_pool(services: Services, pool: ProxyPool) -> None:
    """Anyone may call it at any time. Proxies that stay keep their health."""
    database = services.database
    if database.read(lambda sql: proxy_pools.read_digest(sql, pool.name)) != pool.digest():
        pool.mirror(*database.read(lambda sql: proxy_pools.read_pool(sql, pool.name)))
