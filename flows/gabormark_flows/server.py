"""A Prefect server for the length of one run.

Prefect's own temporary server has no password, and outlives a process that is killed. This one has a
password, and stops when the pipe from its parent closes, however the parent ended.
"""

import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from gabormark.engine.start_up import quicken_imports
from gabormark.errors import GabormarkError


@contextmanager
def prefect_server() -> Iterator[None]:
    """Flows in the block use the server that is configured or in use, or else one that is started here."""
    settings = get_current_settings()
    if settings.api.url or FlowRunContext.get():
        yield
        return
    password = secrets.token_hex(16)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | {"PREFECT_SERVER_API_AUTH_STRING": password},
            start_new_session=True,  # After Ctrl-C, it must still record how the run ended.
        )
    with server:
        try:
            httpx.get(
                f"{url}/health", timeout=settings.server.ephemeral.startup_timeout_seconds, trust_env=False
            )
        except httpx.HTTPError:
            server.kill()
            raise GabormarkError(f"Prefect's server did not start. Its data is in {settings.home}.") from None
        with temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: password}):
            try:
                yield
            finally:
                APILogWorker.drain_all()
                EventsWorker.drain_all()


def _serve(descriptor: int) -> None:
    quicken_imports()
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error"))

    def end_with_parent() -> None:
        os.read(0, 1)
        server.should_exit = True

    threading.Thread(target=end_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)  # The run waits for this, and Python would take a second to tidy up.


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
