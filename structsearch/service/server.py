"""The HTTP server: its socket, its token and its URLs."""

import os
import secrets
import socket
from urllib.parse import quote

import uvicorn
from threadpoolctl import threadpool_limits

from structsearch.api.studies import check_storage
from structsearch.errors import InputError
from structsearch.service.app import create_app
from structsearch.service.auth import is_loopback
from structsearch.service.settings import TOKEN_VARIABLE, ServiceSettings

SHUTDOWN_TIMEOUT_SECONDS = 5  # for the requests that are in progress
KEEP_ALIVE_TIMEOUT_SECONDS = 75  # exceeds the clients' own, so that none reuses a connection that is being closed


class Server(uvicorn.Server):
    """Binds its socket on construction, so that its URL is known before `serve_forever` is called."""

    def __init__(self, storage: str | None, settings: ServiceSettings) -> None:
        check_storage(storage)
        self.token = os.environ.get(TOKEN_VARIABLE, "").strip() or secrets.token_urlsafe(24)
        self._socket = _bind_socket(settings.host, settings.port)
        self.host, self.port = self._socket.getsockname()[:2]
        self.is_local = is_loopback(self.host)
        config = uvicorn.Config(
            create_app(storage, settings, self.token, is_local=self.is_local),
            http="httptools",
            ws="none",
            lifespan="on",
            log_level="warning",
            access_log=False,  # the page's URL contains the token
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_TIMEOUT_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)

    @property
    def base_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def page_url(self) -> str:
        return f"{self.base_url}/?token={quote(self.token, safe='')}"

    def serve_forever(self) -> None:
        with self._socket, threadpool_limits(1):  # the cores are reserved for the searches
            self.run([self._socket])


def _bind_socket(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # avoids a 40 ms delayed ACK on each response
    return listener
