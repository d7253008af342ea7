"""Listen, let in only those who may come in, and answer every fault as JSON."""

import asyncio
import base64
import contextlib
import hmac
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from scorers.events.inputs import MAX_EVENT_BYTES
from scorers.events.parsing import cause_of
from streams import metrics
from streams.errors import ServiceError, SettingsError
from streams.http.api import PROBES, Api
from streams.http.bodies import RefusalError, as_json
from streams.http.dashboard import FOR_ANY_PAGE, Dashboard
from streams.http.feeds import FeedApi
from streams.http.reviews import ReviewApi
from streams.process import cancel_all
from streams.redis_view.connection import FAILURES
from streams.redis_view.pages import CursorError
from streams.redis_view.reader import RedisReader
from streams.settings import USUAL_PORT, Settings
from streams.worker.health import Health

log = logging.getLogger("feedscore")

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextlib.asynccontextmanager
async def serving(health: Health) -> AsyncIterator[None]:
    settings = health.settings
    token = settings.http_token.get_secret_value() if settings.http_token else ""
    if not token and not _is_loopback(settings.http_host):
        raise SettingsError(f"to listen on {settings.http_host!r}, set FEEDSCORE_HTTP_TOKEN")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await _answer(request, handler, token)
        response.headers.update(HEADERS)
        resource = request.match_info.route.resource
        metrics.REQUESTS.labels(resource.canonical if resource else "other", response.status).inc()
        return response

    reader = RedisReader(settings)
    app = web.Application(middlewares=[guard], client_max_size=MAX_EVENT_BYTES)
    for routes in Api, FeedApi, ReviewApi:
        app.add_routes(routes(health, reader).routes())
    app.add_routes((dashboard := Dashboard(health, reader)).routes())
    # A cursor grows by six characters for each post that has been shown.
    line = 16_384 + 6 * settings.feed_size
    runner = web.AppRunner(
        app, max_line_size=line, access_log=None, shutdown_timeout=5, handler_cancellation=True
    )
    await runner.setup()
    posting = asyncio.create_task(dashboard.roster.post_forever())
    try:
        site = web.SockSite(runner, _listen(settings))
        await site.start()
        log.info("dashboard and API at %s", site.name)
        yield
    finally:
        await cancel_all([posting])
        await runner.cleanup()
        await reader.close()


def _listen(settings: Settings) -> socket.socket:
    host = settings.http_host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if settings.http_port is None:
        # A second worker on this machine should start without being told a port.
        with contextlib.suppress(OSError):
            return socket.create_server((host, USUAL_PORT), family=family)
    try:
        return socket.create_server((host, settings.http_port or 0), family=family)
    except OSError as error:
        raise ServiceError(
            f"cannot listen: {error.strerror}; set FEEDSCORE_HTTP_HOST or FEEDSCORE_HTTP_PORT"
        ) from error


async def _answer(request: web.Request, handler: Handler, token: str) -> web.StreamResponse:
    try:
        if request.path not in PROBES | FOR_ANY_PAGE:
            _admit(request, token)
        return await handler(request)
    except RefusalError as refusal:
        response = as_json({"error": str(refusal)}, refusal.status)
        response.headers.update(refusal.headers)
        return response
    except web.HTTPException as error:
        return as_json({"error": error.text}, error.status)
    except ValidationError as error:
        return as_json({"error": cause_of(error)}, 400)
    except CursorError as error:
        return as_json({"error": str(error)}, 400)
    except FAILURES as error:
        return as_json({"error": f"Redis is unavailable ({type(error).__name__})"}, 503)


def _admit(request: web.Request, token: str) -> None:
    if token:
        if not hmac.compare_digest(_presented(request), token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="feedscore"'}
            raise RefusalError(401, "send `Authorization: Bearer <token>`", challenge)
        return
    # Any web page can make a browser call loopback, or point its own name there.
    origin = request.headers.get("Origin", f"http://{request.host}")
    name = request.host.rsplit(":", 1)[0] if request.host[-1:] != "]" else request.host
    if not _is_loopback(name.strip("[]")) or origin != f"http://{request.host}":
        raise RefusalError(403, "to serve other host names or origins, set FEEDSCORE_HTTP_TOKEN")


def _presented(request: web.Request) -> bytes:
    """Return a bearer token, or the password that a browser asked its user for."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    with contextlib.suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[2]
        if scheme.lower() == "bearer":
            return credentials.encode()
    return b""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
