"""A relay on loopback that holds back what a client sends, as distance would."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tests import servers


@contextmanager
def slow_link(endpoint: str, seconds: float) -> Iterator[str]:
    """Yield an endpoint that reaches the loopback server at `endpoint`, each request `seconds` later."""
    port, target = servers.free_port(), endpoint.rpartition(":")[2]
    with servers.running([sys.executable, "-m", __name__, port, target, seconds], cwd=servers.ROOT):
        servers.wait_until(lambda: servers.is_listening(port), "the relay")
        yield f"http://127.0.0.1:{port}"


async def _pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await reader.read(1 << 20):
            loop.call_later(seconds, writer.write, data)
    loop.call_later(seconds, writer.close)


async def _serve(port: int, target: int, seconds: float) -> None:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", target, limit=1 << 20)
        await asyncio.gather(_pass_on(reader, requests, seconds), _pass_on(replies, writer, 0))

    await (await asyncio.start_server(relay, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
