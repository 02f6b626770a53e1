"""The real servers that tests start. Run this module to fetch them all ahead of the tests."""

from everypage.local.conda import conda_prefix
from tests.support.mysql_server import MySqlServer, mysql_binary
from tests.support.rabbitmq_server import RabbitMqServer
from tests.support.redis_servers import ClusterSet, RedisServer, SentinelSet, redis_binary
from tests.support.server_process import free_port

__all__ = ["ClusterSet", "MySqlServer", "RabbitMqServer", "RedisServer", "SentinelSet", "free_port"]

if __name__ == "__main__":
    redis_binary()
    mysql_binary()
    conda_prefix("rabbitmq-server")
