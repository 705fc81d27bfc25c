"""The API on uvicorn."""

import asyncio
import gc
import socket

import uvicorn

from partpose.api.app import create_app
from partpose.db.store import Store
from partpose.logs import log
from partpose.settings import Settings

GRACE_S = 3  # at shutdown, for the jobs that callers are waiting for
KEEP_ALIVE_S = 75  # longer than a robot's cycle and than a proxy's usual minute, so that we never close first


class Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # or every full collection walks all that was imported, in the middle of some request
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        log(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(GRACE_S, self.config.app.state.desk.waiting.close)  # type: ignore[union-attr]
        await super().shutdown(sockets)


def serve(settings: Settings, store: Store, host: str, port: int) -> None:
    config = uvicorn.Config(
        create_app(settings, store),
        host=host,
        port=port,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=GRACE_S + 7,
    )
    Server(config).run()
