"""Tokens for SASL OAUTHBEARER. aiokafka asks for one at each new connection."""

import asyncio
import base64
import http.client
import re
import threading
import time
import urllib.request
from collections.abc import Callable
from functools import cache, partial
from urllib.parse import quote_plus, urlencode

import orjson
from aiokafka.abc import AbstractTokenProvider

from scorers.errors import MissingExtraError
from streams.errors import SettingsError
from streams.settings import Settings

RENEWAL_SHARE = 0.8
TIMEOUT_SECONDS = 10
MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class TokenError(ConnectionError):
    """As a kind of `OSError`, it makes aiokafka try the connection again."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, fetch: Callable[[], tuple[str, float]]) -> None:
        """`fetch` returns a token, and the seconds that it lasts."""
        self._fetch, self._lock = fetch, threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    async def token(self) -> str:
        return await asyncio.to_thread(self._current)

    def _current(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token, seconds = self._fetch()
                    self._renew_at, self._expires_at = now + RENEWAL_SHARE * seconds, now + seconds
                except TokenError:
                    if now >= self._expires_at:
                        raise
            return self._token


@cache
def tokens(settings: Settings) -> Tokens:
    if settings.kafka_sasl_mechanism == "aws-msk-iam":
        return Tokens(_msk_signer(settings))
    if not (settings.kafka_oauth_url and settings.kafka_username and settings.kafka_password):
        raise SettingsError(
            "OAUTHBEARER needs FEEDSCORE_KAFKA_OAUTH_URL, with the client's id and secret in "
            "FEEDSCORE_KAFKA_USERNAME and FEEDSCORE_KAFKA_PASSWORD"
        )
    login = settings.kafka_username, settings.kafka_password.get_secret_value()
    return Tokens(
        partial(_client_credentials, settings.kafka_oauth_url, login, settings.kafka_oauth_scope)
    )


def _client_credentials(url: str, login: tuple[str, str], scope: str | None) -> tuple[str, float]:
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    basic = base64.b64encode(":".join(map(quote_plus, login)).encode()).decode()
    try:
        request = urllib.request.Request(
            url, urlencode(form).encode(), {"Authorization": f"Basic {basic}"}
        )
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            answer = orjson.loads(response.read())
        return answer["access_token"], float(answer.get("expires_in", 60))
    except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError) as error:
        raise TokenError(f"FEEDSCORE_KAFKA_OAUTH_URL gave no token ({error})") from error


def _msk_signer(settings: Settings) -> Callable[[], tuple[str, float]]:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ModuleNotFoundError as missing:
        raise MissingExtraError("aws", missing) from missing
    host = MSK_HOST.search(settings.kafka)
    if not (region := settings.kafka_aws_region or (host and host[1])):
        raise SettingsError("the broker's name shows no region: set FEEDSCORE_KAFKA_AWS_REGION")

    def sign() -> tuple[str, float]:
        try:
            token, expires_ms = MSKAuthTokenProvider.generate_auth_token(region)
        except Exception as error:  # With no credentials, the signer raises an AttributeError.
            raise TokenError(f"found no AWS credentials to sign with ({error})") from error
        # Temporary credentials may end before the token does, and signing costs nothing.
        return token, min(expires_ms / 1000 - time.time(), 60)

    return sign
