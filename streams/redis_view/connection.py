"""Reach a Redis server, a cluster or a group of Sentinels, and say what to do when that fails."""

import contextlib
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar
from weakref import WeakSet

import hiredis
import redis
import redis.asyncio
import redis.asyncio.cluster
import redis.asyncio.retry
import redis.cluster
import redis.retry
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import RedisClusterException

from streams.errors import ServiceError, SettingsError
from streams.redis_view.keys import Shard, shard_number, shards_for
from streams.settings import Settings

FAILURES = redis.RedisError, RedisClusterException
TIMEOUT_SECONDS = 2.0
"""A hung Redis holds up one batch for this long. Later batches do not wait for it."""
TIMEOUTS = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
URL = re.compile(
    r"(?P<scheme>rediss?)(?P<sentinel>\+sentinel)?://(?P<login>[^/?#]*@)?(?P<hosts>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)"
)
URL_ADVICE = (
    "write FEEDSCORE_REDIS as redis://, rediss://, redis+sentinel://HOSTS/NAME or unix://, "
    "with a password %-encoded"
)
"""It replaces the parser's message, which might quote part of a password."""


class PacksScriptsAtOnce:
    """redis-py checks each argument in Python, and a batch's script has thousands of keys."""

    def pack_command(self, *arguments: Any) -> Any:
        if arguments[0] == "EVALSHA":
            return [hiredis.pack_command(arguments)]
        return super().pack_command(*arguments)  # type: ignore[misc]


def _client(url: str, library: Any, cluster: bool, connections: int = 64) -> Any:
    """`library` is `redis` or `redis.asyncio`, which have the same classes."""
    # One more try on a new connection covers a server that has closed an idle one.
    options = TIMEOUTS | {"retry": library.retry.Retry(NoBackoff(), 1, (redis.ConnectionError,))}
    parts = URL.fullmatch(url)
    if not parts or not (cluster or parts["sentinel"]):
        pool = library.BlockingConnectionPool.from_url(url, max_connections=connections, **options)
        return library.Redis.from_pool(pool)
    name, _, database = parts["path"].strip("/").partition("/")
    path = database if parts["sentinel"] else name
    servers = [
        parse_url(f"redis://{parts['login'] or ''}{host}/{path}{parts['query']}")
        for host in parts["hosts"].split(",")
    ]
    addresses = [
        (each.pop("host"), each.pop("port", 26379 if parts["sentinel"] else 6379))
        for each in servers
    ]
    own: dict[str, Any] = dict(servers[0]) | ({"ssl": True} if parts["scheme"] == "rediss" else {})
    if not parts["sentinel"]:
        nodes = [library.cluster.ClusterNode(*address) for address in addresses]
        options["retry"] = library.retry.Retry(NoBackoff(), 2)
        return library.RedisCluster(
            startup_nodes=nodes,
            require_full_coverage=False,
            dynamic_startup_nodes=False,
            **options | own,
        )
    login = {key: own.pop(f"sentinel_{key}", None) for key in ("username", "password")}
    tls = {key: value for key, value in own.items() if key.startswith("ssl")}
    sentinels = library.Sentinel(addresses, sentinel_kwargs=options | tls | login)
    return sentinels.master_for(name, max_connections=2**16, **options | own)


@cache
def is_cluster(url: str) -> bool:
    """Ask the server, which also shows that it can be reached."""
    try:
        parts = URL.fullmatch(url)
        several = bool(parts and not parts["sentinel"] and "," in parts["hosts"])
        with _client(url, redis, cluster=several) as client:
            client.ping()
            with contextlib.suppress(redis.ResponseError):
                return several or bool(client.info("cluster").get("cluster_enabled"))
            return False
    except redis.AuthenticationError:
        advice = "it refused the login; check the user and password in FEEDSCORE_REDIS"
    except (ValueError, TypeError, KeyError):
        advice = URL_ADVICE
    except FAILURES as error:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        advice = f"{str(error).partition(' : ')[0]} " + (
            "Add ?ssl_ca_certs=FILE to FEEDSCORE_REDIS"
            if untrusted
            else "Set FEEDSCORE_REDIS (rediss:// for TLS), or run `feedscore services`"
        )
    raise ServiceError(f"cannot use Redis: {advice}")


def connect(settings: Settings) -> Any:
    """Return a blocking client."""
    url = settings.redis.get_secret_value()
    return _client(url, redis, is_cluster(url))


class Store:
    """An asyncio client, and the shards that the keys are spread over."""

    _open: ClassVar[WeakSet["Store"]] = WeakSet()

    def __init__(self, settings: Settings) -> None:
        url, prefix = settings.redis.get_secret_value(), settings.redis_prefix
        self.is_cluster = is_cluster(url)
        if self.is_cluster and "{" in prefix:
            raise SettingsError(
                "redis_prefix: a brace would put every key on one master; leave it out"
            )
        self.client = _client(url, redis.asyncio, self.is_cluster)
        if not self.is_cluster:
            pool = self.client.connection_pool
            pool.connection_class = type(
                "Connection", (PacksScriptsAtOnce, pool.connection_class), {}
            )
        self.shards = shards_for(prefix, self.is_cluster)
        self._open.add(self)

    def shard(self, id_: str) -> Shard:
        return self.shards[shard_number(id_, len(self.shards))]

    async def get_all(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        return await (self.client.mget_nonatomic if self.is_cluster else self.client.mget)(keys)

    async def evicted_keys(self) -> int:
        """Return 0 if the server does not say."""
        with contextlib.suppress(redis.ResponseError):
            if not self.is_cluster:
                return int((await self.client.info("stats")).get("evicted_keys", 0))
            found = await self.client.info("stats", target_nodes=redis.RedisCluster.PRIMARIES)
            each = [found] if "evicted_keys" in found else found.values()
            return sum(stats["evicted_keys"] for stats in each)
        return 0

    @classmethod
    async def reconnect_all(cls) -> None:
        """A demoted primary keeps its connections, though its address has moved on."""
        for store in list(cls._open):
            if not store.is_cluster:
                await store.client.connection_pool.disconnect(inuse_connections=False)

    async def close(self) -> None:
        await self.client.aclose()
