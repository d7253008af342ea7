"""Reach Redis, and say what to do when that fails."""

import redis
import redis.asyncio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

from streams.errors import ServiceError
from streams.settings import Settings

TIMEOUT_SECONDS = 2.0
"""The longest that a hung Redis holds up a batch. Later batches do not wait for it."""
TIMEOUTS = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
# Once more on a new connection, in case the server has closed an idle one.
RETRIED = (redis.ConnectionError,)
URL_ADVICE = "write FEEDSCORE_REDIS as redis://, rediss:// or unix://, with a password %-encoded"
"""In place of the parser's message, which might quote part of a password."""


def connect(settings: Settings) -> redis.Redis:
    url = settings.redis.get_secret_value()
    try:
        client = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 1, RETRIED), **TIMEOUTS)
        client.ping()
    except redis.AuthenticationError:
        advice = "it refused the login; check the user and password in FEEDSCORE_REDIS"
    except (ValueError, TypeError):
        advice = URL_ADVICE
    except redis.RedisError as error:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        advice = f"{error} " + (
            "Add ?ssl_ca_certs=FILE to FEEDSCORE_REDIS"
            if untrusted
            else "Set FEEDSCORE_REDIS (rediss:// for TLS), or run `feedscore services`"
        )
    else:
        return client
    raise ServiceError(f"cannot use Redis: {advice}")


def connect_async(settings: Settings, connections: int = 4) -> redis.asyncio.Redis:
    pool = redis.asyncio.BlockingConnectionPool.from_url(
        settings.redis.get_secret_value(),
        max_connections=connections,
        retry=AsyncRetry(NoBackoff(), 1, RETRIED),
        **TIMEOUTS,
    )
    return redis.asyncio.Redis.from_pool(pool)
