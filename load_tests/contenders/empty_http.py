"""The floor for HTTP: aiohttp answering with nothing."""

import uvloop
from aiohttp import web

from streams.settings import Settings


async def nothing(_: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.get("/", nothing)])
    web.run_app(
        app,
        host="127.0.0.1",
        port=Settings().http_port,
        loop=uvloop.new_event_loop(),
        access_log=None,
        print=lambda _: print("INFO ready", flush=True),
    )
